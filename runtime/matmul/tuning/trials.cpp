#include "matmul/tuning/trials.h"

#include "device/profile.h"
#include "matmul/kernels/pointer_tables.h"
#include "support/status.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace mublasltrt {
namespace {

// A timing lasts about this long, so that the clock's grain does not count.
constexpr double microsecondsPerTiming = 500;
constexpr int64_t mostRuns = 50;

// Relative to the largest value: a few units in the type's last place.
double toleranceOf(int32_t type, const GemmSpec &spec) {
  const int64_t compute = spec.attributes[MUBLASLTRT_ATTR_COMPUTE_TYPE];
  const bool roundsInputs = compute <= MUBLASLTRT_COMPUTE_F16_PEDANTIC ||
                            (compute >= MUBLASLTRT_COMPUTE_F32_FAST_F16 &&
                             compute <= MUBLASLTRT_COMPUTE_F32_FAST_TF32);
  if (isFloat8(type))
    return 0.25;
  if (roundsInputs || type == MUBLASLTRT_BF16 || type == MUBLASLTRT_I8)
    return 0x1p-6;
  if (type == MUBLASLTRT_F16 || isFloat8(spec.operands[role::a].type))
    return 0x1p-8;
  if (type == MUBLASLTRT_I32)
    return 0;
  return type == MUBLASLTRT_F64 || type == MUBLASLTRT_C128 ? 1e-12 : 1e-4;
}

bool close(int32_t type, double tolerance, const std::vector<char> &expected,
           const std::vector<char> &found) {
  const int64_t step = elementBytes(type);
  const auto sizeOf = [](std::complex<double> value) {
    return std::fabs(value.real()) + std::fabs(value.imag());
  };
  double largest = 0, worst = 0;
  for (size_t at = 0; at < expected.size(); at += step) {
    const auto wanted = decodeScalar(type, &expected[at]);
    if (std::isfinite(sizeOf(wanted)))
      largest = std::max(largest, sizeOf(wanted));
    if (std::memcmp(&expected[at], &found[at], step) == 0)
      continue;
    const auto value = decodeScalar(type, &found[at]);
    if (std::isnan(sizeOf(wanted)) && std::isnan(sizeOf(value)))
      continue;
    if (!std::isfinite(sizeOf(wanted - value)))
      return false;
    worst = std::max(worst, sizeOf(wanted - value));
  }
  return worst <= tolerance * largest;
}

} // namespace

bool agree(const GemmSpec &spec, const Outputs &expected,
           const Outputs &found) {
  for (int which = 0; which < operandCount; ++which) {
    // A rounding may flip a bit of a mask, or the choice of a scale. Either
    // shows in D if it matters.
    const bool discrete = which == role::scaleDOut ||
                          (which == role::aux && auxIsMask(spec.attributes));
    const int32_t type = spec.operands[which].type;
    if (!discrete && expected[which] != found[which] &&
        !close(type, toleranceOf(type, spec), expected[which], found[which]))
      return false;
  }
  return true;
}

Trials::Trials(Target &target, const PlannedGemm &planned,
               const GemmArguments &real, bool mayCapture)
    : device(target.device), gemm(*planned.algorithms->gemm), arguments(real),
      mayCapture(mayCapture), graphs(gemm.candidateCount()) {
  const GemmSpec &spec = planned.spec;
  for (int which = 0; which < operandCount; ++which) {
    if (!spec.has(which) || !isOutput(which, spec.attributes))
      continue;
    outputBytes[which] =
        spec.operands[which].span * elementBytes(spec.operands[which].type);
    arguments.pointers[which] = outputData[which] =
        allocate(outputBytes[which]);
  }
  arguments.workspace = allocate(*std::max_element(gemm.workspaceBytes.begin(),
                                                   gemm.workspaceBytes.end()));
  if (Gpu *gpu = device.gpu) {
    stream = gpu->createStream();
    begun = gpu->createEvent(/*timed=*/true);
    ended = gpu->createEvent(/*timed=*/true);
  }
  arguments.stream = stream.get();
  arguments.inUse = &inUse;
  if (spec.pointerTables)
    fillTables(target, planned, allocate(tableBytes(planned)), stream.get(),
               arguments);
}

// After a failure, work that reads the members may still be queued.
Trials::~Trials() {
  guarded([&] { device.synchronize(stream.get()); });
}

void *Trials::allocate(int64_t bytes) {
  return memory.emplace_back(allocateOwned(device, bytes)).get();
}

bool Trials::runRepeatedly(int candidate, int64_t count) {
  arguments.workspaceBytes = gemm.workspaceBytes[candidate];
  for (int64_t run = 0; run < count; ++run)
    if (gemm.run(candidate, arguments) != 0)
      return false;
  return true;
}

std::optional<Outputs> Trials::outputsOf(int candidate) {
  Outputs outputs;
  // All ones is NaN in every float type, so what is left unwritten shows.
  for (int which = 0; which < operandCount; ++which)
    if (const int64_t bytes = outputBytes[which]) {
      outputs[which].assign(bytes, '\xFF');
      device.upload(outputData[which], outputs[which].data(), bytes,
                    stream.get());
    }
  if (!runRepeatedly(candidate, 1))
    return std::nullopt;
  for (int which = 0; which < operandCount; ++which)
    if (const int64_t bytes = outputBytes[which])
      device.download(outputs[which].data(), outputData[which], bytes,
                      stream.get());
  return outputs;
}

// A small GEMM takes the host longer to launch than the device to run, so only
// a graph shows the device's time. Null if there can be none.
Handle Trials::captureRuns(int candidate, int64_t count) {
  if (!device.gpu || !mayCapture || !device.gpu->beginCapture(stream.get()))
    return nullptr;
  // If a failure was no fault of the capture, running directly fails again.
  bool ran = false;
  guarded([&] { ran = runRepeatedly(candidate, count); });
  Handle graph = device.gpu->endCapture(stream.get());
  return ran ? graph : nullptr;
}

double Trials::timeRuns(int candidate, int64_t count, void *graph) {
  Gpu *gpu = device.gpu;
  if (!gpu) {
    const double start = nowInMicroseconds();
    return runRepeatedly(candidate, count)
               ? (nowInMicroseconds() - start) / count
               : INFINITY;
  }
  const auto queue = [&] {
    if (graph)
      gpu->launchGraph(graph, stream.get());
    return graph || runRepeatedly(candidate, count);
  };
  // The first pass keeps the device busy while the second is queued.
  bool ran = queue();
  gpu->record(begun.get(), stream.get());
  ran &= queue();
  gpu->record(ended.get(), stream.get());
  gpu->wait(ended.get());
  return ran ? gpu->microsecondsBetween(begun.get(), ended.get()) / count
             : INFINITY;
}

double Trials::microsecondsOf(int candidate) {
  if (runs == 0)
    runs = std::clamp<double>(
        microsecondsPerTiming / timeRuns(candidate, 1, nullptr), 1, mostRuns);
  if (!graphs[candidate])
    graphs[candidate] = captureRuns(candidate, runs);
  return timeRuns(candidate, runs, graphs[candidate]->get());
}

} // namespace mublasltrt
