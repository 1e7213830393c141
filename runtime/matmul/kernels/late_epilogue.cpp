#include "matmul/kernels/late_epilogue.h"

#include "device/built_in_kernels.h"
#include "device/call_context.h"
#include "kernel_sources.h"

namespace mublasltrt {
namespace {

// A smaller product gains less than a launch costs.
constexpr double fewestTerms = 1 << 26;
// With a shorter sum, a second pass over D costs more than a fused bias does.
constexpr int64_t shortestSumForABias = 256;

bool hasOnlyBiasAndRelu(const Problem &problem) {
  for (int which = role::aux; which < operandCount; ++which)
    if (problem.has(which) && !role::isFactor(which))
      return false;
  const Attributes &attributes = problem.attributes;
  const mublasltrt_activation activation = activationOf(attributes);
  return problem.hasEpilogue() &&
         (activation == MUBLASLTRT_ACTIVATION_NONE ||
          activation == MUBLASLTRT_ACTIVATION_RELU) &&
         !attributes[MUBLASLTRT_ATTR_FILL_MODE] &&
         !attributes[MUBLASLTRT_ATTR_EMULATION_KIND];
}

bool isFasterOutside(const Problem &problem) {
  for (const int which : {role::a, role::d, role::bias})
    if (problem.has(which) && problem[which].type != MUBLASLTRT_F64)
      return false;
  const bool onlyBias =
      !problem.has(role::c) && !problem.attributes[MUBLASLTRT_ATTR_ACTIVATION];
  return problem.m > 1 && problem.n > 1 &&
         1.0 * problem.m * problem.n * problem.k * problem.batchCount() >=
             fewestTerms &&
         (!onlyBias || problem.k >= shortestSumForABias);
}

} // namespace

void postponeEpilogueIfFaster(Plan &plan, Problem &problem, Target &target) {
  if (!target.device.info.isSlowOnF64Epilogues || problem.batch.size() > 1 ||
      !hasOnlyBiasAndRelu(problem) || !isFasterOutside(problem))
    return;
  void *kernel = extraKernel(target, kernel_sources::late_epilogue,
                             "mublasltrt_epilogue_kernel");
  if (!kernel)
    return;
  const auto entryStride = [](const Operand &operand) {
    return operand.batchStrides.empty() ? 0 : operand.batchStrides.front();
  };
  const Operand &d = problem[role::d];
  Operand &bias = problem[role::bias];
  int64_t &activation = problem.attributes[MUBLASLTRT_ATTR_ACTIVATION];
  plan.lateEpilogue = {kernel,
                       d.place,
                       bias.present ? std::optional(bias.place) : std::nullopt,
                       {problem.batchCount(), problem.m, problem.n,
                        d.rows.stride, entryStride(d), entryStride(bias),
                        activation}};
  plan.routeName = "epilogue in a kernel";
  bias.present = false;
  activation = MUBLASLTRT_ACTIVATION_NONE;
}

void runLateEpilogue(CallContext &call, const LateEpilogue &epilogue, void *d,
                     const void *bias) {
  DeviceEpilogue shape = epilogue.shape;
  const int64_t threads = shape.entries *
                          divideUp(shape.rows, epilogueKernelRowsPerThread) *
                          shape.columns;
  void *parameters[] = {&d, &bias, &shape};
  call.timed(
      [&] {
        call.gpu->launch(epilogue.kernel,
                         divideUp(threads, epilogueKernelThreads),
                         epilogueKernelThreads, parameters, call.stream);
      },
      [&] {
        const int64_t elements = shape.entries * shape.rows * shape.columns;
        return ProfileEntry{"kernel", "epilogue", "", 0,
                            2 * elements * elementBytes(MUBLASLTRT_F64)};
      });
  ++call.launches;
  ++call.counters.kernelLaunches;
}

} // namespace mublasltrt
