#include "instance/launch.h"

#include "instance/call.h"

namespace mublasltrt {
namespace {

constexpr int mostWords = 64;

void launchOnHost(mublasltrt_call &call, const Kernel &kernel,
                  const Launch &launch) {
  struct Context {
    mublasltrt_host_kernel body;
    const int64_t *words;
    std::atomic<int32_t> verdict{0};
  } context{kernel.body, launch.words};
  const RangeFunction range = [](void *opaque, int64_t begin, int64_t end) {
    auto &context = *static_cast<Context *>(opaque);
    if (const int32_t verdict = context.body(context.words, begin, end))
      context.verdict = verdict;
  };
  if (launch.items <= launch.group)
    range(&context, 0, launch.items);
  else
    call.device.parallelFor(launch.items, std::max<int64_t>(launch.group, 1),
                            range, &context);
  if (context.verdict)
    failCheck(kernel, context.verdict);
}

// The caller's graph runs when no call is there to take an error.
void captureChecks(mublasltrt_call &call, int32_t kernel) {
  call.checks.captured(kernel);
  const mublasltrt_instance &instance = call.instance;
  // If the guess at the last launch is wrong, the owner only waits longer.
  if (call.checkingLaunches >= instance.checkingLaunches &&
      instance.userCaptures.watchesChecks(call.gpu->captureId(call.stream),
                                          call.stream))
    call.checks.recordInGraph(*call.gpu, call.stream);
}

void watchChecks(mublasltrt_call &call, int32_t kernel) {
  ++call.checkingLaunches;
  if (call.mode == CallMode::UserCapture) {
    captureChecks(call, kernel);
  } else if (call.mode != CallMode::OwnCapture) {
    call.gpu->record(call.checks.event(), call.stream);
    call.checks.launched(kernel);
  } else if (call.checkingLaunches == call.lastCheckingLaunch) {
    call.graphRecordsChecks =
        call.gpu->recordInGraph(call.checks.event(), call.stream);
  }
}

void launchOnGpu(mublasltrt_call &call, const Kernel &kernel,
                 const Launch &launch) {
  void *parameters[mostWords + 1];
  for (int word = 0; word < launch.wordCount; ++word)
    parameters[word] = const_cast<int64_t *>(launch.words + word);
  call.checks.prepare(*call.gpu, call.instance.kernels.size());
  void *verdict = call.checks.slot(launch.kernel);
  parameters[launch.wordCount] = &verdict;
  try {
    const auto start = kernel.overlaps ? &Gpu::launchOverlapping : &Gpu::launch;
    (call.gpu->*start)(kernel.function, launch.items, launch.group, parameters,
                       call.stream);
  } catch (const Error &error) {
    fail(error.status, "kernel ", kernel.name, " with ", launch.items,
         " blocks of ", launch.group, " threads: ", error.what());
  }
  ++call.launches;
  if (!kernel.checks.empty())
    watchChecks(call, launch.kernel);
}

} // namespace

void launchKernel(mublasltrt_call &call, const Launch &launch) {
  const std::vector<Kernel> &kernels = call.instance.kernels;
  require(size_t(launch.kernel) < kernels.size() &&
              !kernels[launch.kernel].name.empty(),
          "there is no kernel ", launch.kernel);
  const Kernel &kernel = kernels[launch.kernel];
  require(launch.wordCount >= 0 && launch.wordCount <= mostWords, "kernel ",
          kernel.name, " has ", launch.wordCount, " words; the most is 64");
  require(launch.items >= 0, "kernel ", kernel.name, " cannot run ",
          launch.items, " items");
  if (launch.items == 0)
    return;
  ++call.counters.kernelLaunches;
  call.timed(
      [&] { (call.gpu ? launchOnGpu : launchOnHost)(call, kernel, launch); },
      [&] { return ProfileEntry{"kernel", kernel.name, "", 0, launch.bytes}; });
}

} // namespace mublasltrt
