#include "instance/kernel_checks.h"

#include <algorithm>
#include <utility>

namespace mublasltrt {
namespace {

void addOnce(std::vector<int32_t> &kernels, int32_t kernel) {
  if (std::find(kernels.begin(), kernels.end(), kernel) == kernels.end())
    kernels.push_back(kernel);
}

} // namespace

void failCheck(const Kernel &kernel, int32_t verdict) {
  if (verdict > 0 && size_t(verdict) <= kernel.checks.size())
    fail(MUBLASLTRT_CHECK_FAILED, kernel.checks[verdict - 1]);
  fail(MUBLASLTRT_CHECK_FAILED, "a check failed in kernel ", kernel.name);
}

void KernelChecks::prepare(Gpu &gpu, size_t kernelCount) {
  if (verdicts)
    return;
  done = gpu.createEvent(/*timed=*/false);
  verdicts = gpu.allocateShared(kernelCount * sizeof(int32_t), onDevice);
  std::fill_n(static_cast<int32_t *>(verdicts.get()), kernelCount, 0);
}

void KernelChecks::launched(int32_t kernel) { addOnce(pending, kernel); }

void KernelChecks::captured(int32_t kernel) {
  addOnce(inGraph, kernel);
  awaitsEvent = true;
}

void KernelChecks::recordInGraph(Gpu &gpu, void *stream) {
  Handle event = gpu.createEvent(/*timed=*/false);
  if (!gpu.recordInGraph(event.get(), stream))
    return;
  graphEvents.push_back(std::move(event));
  awaitsEvent = false;
}

bool KernelChecks::addEventsTo(std::vector<Handle> &events) const {
  events.insert(events.end(), graphEvents.begin(), graphEvents.end());
  return !lacksEvent;
}

void KernelChecks::collect(Gpu &gpu, const std::vector<Kernel> &kernels) {
  if (pending.empty())
    return;
  gpu.wait(done.get());
  takeVerdicts(std::exchange(pending, {}), kernels);
}

void KernelChecks::collectCaptured(const std::vector<Kernel> &kernels) {
  takeVerdicts(inGraph, kernels);
}

void KernelChecks::takeVerdicts(const std::vector<int32_t> &launched,
                                const std::vector<Kernel> &kernels) {
  volatile int32_t *slots = static_cast<int32_t *>(verdicts.get());
  int32_t failed = 0, verdict = 0;
  for (const int32_t kernel : launched) {
    if (verdict == 0) {
      failed = kernel;
      verdict = slots[kernel];
    }
    slots[kernel] = 0;
  }
  if (verdict)
    failCheck(kernels[failed], verdict);
}

} // namespace mublasltrt
