#include "matmul/kernels/one_row.h"

#include "device/built_in_kernels.h"
#include "kernel_sources.h"
#include "support/array.h"
#include "support/error.h"

#include <cstring>
#include <optional>

namespace mublasltrt {
namespace {

// One block sums a whole column, so a longer one is left to a split of K.
constexpr int64_t longestColumnBytes = 64 << 10;
// About what keeps a large device busy.
constexpr int64_t enoughThreads = 1 << 16;

bool hasSimpleOperands(const GemmSpec &spec) {
  const int32_t in = spec.operands[role::a].type;
  const int32_t out = spec.operands[role::d].type;
  for (int which = role::c; which < operandCount; ++which)
    if (spec.has(which) && !role::isHostFactor(which) &&
        (which > role::bias || spec.operands[which].type != out))
      return false;
  return (in == MUBLASLTRT_F32 || in == MUBLASLTRT_F16 ||
          in == MUBLASLTRT_BF16) &&
         spec.operands[role::b].type == in &&
         (out == in || out == MUBLASLTRT_F32);
}

// Nothing for an activation that the kernel lacks.
std::optional<RowActivation> rowActivationOf(const Attributes &attributes) {
  switch (activationOf(attributes)) {
  case MUBLASLTRT_ACTIVATION_NONE:
    return RowActivation::None;
  case MUBLASLTRT_ACTIVATION_RELU:
    return RowActivation::Relu;
  case MUBLASLTRT_ACTIVATION_GELU_TANH:
    return RowActivation::GeluTanh;
  case MUBLASLTRT_ACTIVATION_GELU_ERF:
  case MUBLASLTRT_ACTIVATION_DRELU:
  case MUBLASLTRT_ACTIVATION_DGELU_ERF:
  case MUBLASLTRT_ACTIVATION_DGELU_TANH:
    break;
  }
  return std::nullopt;
}

bool hasSimpleAttributes(const GemmSpec &spec) {
  const Attributes &attributes = spec.attributes;
  const int64_t compute = attributes[MUBLASLTRT_ATTR_COMPUTE_TYPE];
  return rowActivationOf(attributes) &&
         (compute == MUBLASLTRT_COMPUTE_F32 ||
          (compute == MUBLASLTRT_COMPUTE_F32_FAST_TF32 &&
           spec.operands[role::a].type == MUBLASLTRT_F32)) &&
         !attributes[MUBLASLTRT_ATTR_FILL_MODE] &&
         !attributes[MUBLASLTRT_ATTR_EMULATION_KIND] &&
         !attributes[MUBLASLTRT_ATTR_SM_COUNT_TARGET];
}

// K is innermost in both inputs, in whole and aligned vectors.
bool readsVectors(const GemmSpec &spec) {
  const GemmOperand &a = spec.operands[role::a], &b = spec.operands[role::b];
  const int64_t bytes = elementBytes(a.type);
  return (!spec.attributes[MUBLASLTRT_ATTR_TRANSPOSE_A] ||
          a.leadingDimension == 1) &&
         spec.attributes[MUBLASLTRT_ATTR_TRANSPOSE_B] &&
         (spec.k * bytes | b.leadingDimension * bytes | a.alignment |
          b.alignment) %
                 vectorAlignment ==
             0 &&
         spec.k * bytes <= longestColumnBytes;
}

int teamBitsFor(int64_t columns, int64_t vectors) {
  int bits = 0;
  for (int64_t team = 1; team < std::min(oneRowKernelThreads, vectors);
       team *= 2) {
    // A team of more than a warp waits at a barrier.
    const int64_t mostPerThread = team < 32 ? 4 : 7;
    if (vectors <= team * mostPerThread && team * columns >= enoughThreads)
      break;
    ++bits;
  }
  return bits;
}

class WithOneRowKernel : public Gemm {
public:
  WithOneRowKernel(Gpu &gpu, void *kernel, const GemmSpec &spec,
                   std::unique_ptr<Gemm> given)
      : gpu(gpu), kernel(kernel), library(std::move(given)) {
    workspaceBytes = library->workspaceBytes;
    workspaceBytes.insert(workspaceBytes.end() - 1, 0);
    preferred = library->candidateCount();
    additions = library->additions + 1;
    const int64_t lanes =
        vectorAlignment / elementBytes(spec.operands[role::a].type);
    shape.columns = spec.n;
    shape.step = spec.operands[role::b].leadingDimension / lanes;
    shape.vectors = spec.k / lanes;
    shape.activation = *rowActivationOf(spec.attributes);
    shape.teamBits = teamBitsFor(shape.columns, shape.vectors);
  }

  int run(int candidate, const GemmArguments &arguments) override {
    const int own = library->candidateCount();
    if (candidate != own)
      return library->run(std::min(candidate, own), arguments);
    const PerOperand<void *> &at = arguments.pointers;
    DeviceRow row = shape;
    std::memcpy(&row.alpha, at[role::hostAlpha], sizeof row.alpha);
    std::memcpy(&row.beta, at[role::hostBeta], sizeof row.beta);
    row.a = at[role::a];
    row.b = at[role::b];
    row.c = row.beta == 0 ? nullptr : at[role::c];
    row.bias = at[role::bias];
    row.d = at[role::d];
    void *parameters[] = {&row};
    gpu.launch(kernel,
               divideUp(row.columns << row.teamBits, oneRowKernelThreads),
               oneRowKernelThreads, parameters, arguments.stream);
    return 0;
  }

  std::string explain(int status) const override {
    return library->explain(status);
  }

private:
  Gpu &gpu;
  void *kernel;
  std::unique_ptr<Gemm> library;
  DeviceRow shape = {};
};

} // namespace

std::unique_ptr<Gemm> withOneRowKernel(Target &target, const GemmSpec &spec,
                                       std::unique_ptr<Gemm> gemm) {
  if (!target.device.info.isSlowOnOneRow || spec.m != 1 || spec.batch != 1 ||
      !hasSimpleOperands(spec) || !hasSimpleAttributes(spec) ||
      !readsVectors(spec))
    return gemm;
  void *kernel = extraKernel(
      target,
      concat("#define IN ", typeName(spec.operands[role::a].type),
             "\n#define OUT ", typeName(spec.operands[role::d].type), "\n",
             kernel_sources::one_row),
      "mublasltrt_one_row_kernel");
  if (!kernel)
    return gemm;
  return std::make_unique<WithOneRowKernel>(*target.device.gpu, kernel, spec,
                                            std::move(gemm));
}

} // namespace mublasltrt
