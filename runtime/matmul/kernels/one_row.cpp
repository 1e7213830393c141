#include "matmul/kernels/one_row.h"

#include "device/built_in_kernels.h"
#include "support/error.h"

#include <cstring>

namespace mublasltrt {
namespace {

constexpr int64_t blockThreads = 256;
// One block sums a whole column, so a longer one is left to a split of K.
constexpr int64_t longestColumnBytes = 64 << 10;
// About what keeps a large device busy.
constexpr int64_t enoughThreads = 1 << 16;

// For NVIDIA's devices. `In` and `Out` are defined before it.
constexpr const char *types = R"(
typedef long long i64;
struct f32 {
  float value;
  __device__ float get() const { return value; }
  __device__ void set(float x) { value = x; }
};
struct f16 {
  unsigned short code;
  __device__ float get() const {
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(code));
    return x;
  }
  __device__ void set(float x) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(code) : "f"(x)); }
};
struct bf16 {
  unsigned short code;
  __device__ float get() const { return __uint_as_float((unsigned)code << 16); }
  __device__ void set(float x) {
    const unsigned word = __float_as_uint(x);
    code = x != x ? 0x7FC0 : (word + 0x7FFF + (word >> 16 & 1)) >> 16;
  }
};
)";

static_assert(blockThreads == 256 && MUBLASLTRT_ACTIVATION_RELU == 1 &&
                  MUBLASLTRT_ACTIVATION_GELU_TANH == 3,
              "the source below spells these out");

constexpr const char *kernelSource = R"(
constexpr int lanes = 16 / sizeof(In);
struct alignas(16) Vector { In at[lanes]; };
struct Row {
  const Vector *a, *b;
  const Out *c, *bias;
  Out *d;
  i64 columns, step;
  int vectors, team_bits, activation;
  float alpha, beta;
};

// Each column has a team of threads, a power of two.
extern "C" __global__ void __launch_bounds__(256) mublasltrt_one_row_kernel(Row row) {
  __shared__ float sums[8];
  const int team = 1 << row.team_bits, member = threadIdx.x & (team - 1);
  const i64 column = (blockIdx.x * 256ll + threadIdx.x) >> row.team_bits;
  const bool live = column < row.columns, leads = live && member == 0;
  const float c = leads && row.c ? row.c[column].get() : 0.0f;
  const float bias = leads && row.bias ? row.bias[column].get() : 0.0f;
  float sum = 0.0f;
  if (live) {
    const Vector *weights = row.b + column * row.step;
#pragma unroll 4
    for (int at = member; at < row.vectors; at += team) {
      const Vector a = row.a[at], b = weights[at];
#pragma unroll
      for (int lane = 0; lane < lanes; ++lane) sum += a.at[lane].get() * b.at[lane].get();
    }
  }
#pragma unroll
  for (int distance = 16; distance; distance /= 2)
    if (distance < team) sum += __shfl_xor_sync(~0u, sum, distance);
  if (team > 32) {
    if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = sum;
    __syncthreads();
    for (int warp = 1; leads && warp < team / 32; ++warp) sum += sums[threadIdx.x / 32 + warp];
  }
  if (!leads) return;
  float x = row.alpha * sum;
  if (row.c) x += row.beta * c;
  if (row.bias) x += bias;
  if (row.activation == 1) x = x <= 0.0f ? 0.0f : x;
  if (row.activation == 3)
    x = 0.5f * x * (1.0f + tanhf(0.7978845608f * (x + 0.044715f * x * x * x)));
  row.d[column].set(x);
}
)";

// The kernel's parameter.
struct Row {
  const void *a, *b, *c, *bias;
  void *d;
  int64_t columns, step;
  int32_t vectors, teamBits, activation;
  float alpha, beta;
};

bool hasSimpleOperands(const GemmSpec &spec) {
  const int32_t in = spec.operands[role::a].type;
  const int32_t out = spec.operands[role::d].type;
  for (int which = role::c; which < operandCount; ++which)
    if (spec.has(which) && which != role::hostAlpha &&
        which != role::hostBeta &&
        (which > role::bias || spec.operands[which].type != out))
      return false;
  return (in == MUBLASLTRT_F32 || in == MUBLASLTRT_F16 ||
          in == MUBLASLTRT_BF16) &&
         spec.operands[role::b].type == in &&
         (out == in || out == MUBLASLTRT_F32);
}

bool hasSimpleAttributes(const GemmSpec &spec) {
  const Attributes &attributes = spec.attributes;
  const int64_t activation = attributes[MUBLASLTRT_ATTR_ACTIVATION];
  const int64_t compute = attributes[MUBLASLTRT_ATTR_COMPUTE_TYPE];
  return (activation <= MUBLASLTRT_ACTIVATION_RELU ||
          activation == MUBLASLTRT_ACTIVATION_GELU_TANH) &&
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
  for (int64_t team = 1; team < std::min(blockThreads, vectors); team *= 2) {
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
    shape.activation = spec.attributes[MUBLASLTRT_ATTR_ACTIVATION];
    shape.teamBits = teamBitsFor(shape.columns, shape.vectors);
  }

  int run(int candidate, const GemmArguments &arguments) override {
    const int own = library->candidateCount();
    if (candidate != own)
      return library->run(std::min(candidate, own), arguments);
    const PerOperand<void *> &at = arguments.pointers;
    Row row = shape;
    std::memcpy(&row.alpha, at[role::hostAlpha], sizeof row.alpha);
    std::memcpy(&row.beta, at[role::hostBeta], sizeof row.beta);
    row.a = at[role::a];
    row.b = at[role::b];
    row.c = row.beta == 0 ? nullptr : at[role::c];
    row.bias = at[role::bias];
    row.d = at[role::d];
    void *parameters[] = {&row};
    gpu.launch(kernel, divideUp(row.columns << row.teamBits, blockThreads),
               blockThreads, parameters, arguments.stream);
    return 0;
  }

  std::string explain(int status) const override {
    return library->explain(status);
  }

private:
  Gpu &gpu;
  void *kernel;
  std::unique_ptr<Gemm> library;
  Row shape = {};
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
      concat(types, "typedef ", typeName(spec.operands[role::a].type),
             " In;\ntypedef ", typeName(spec.operands[role::d].type), " Out;\n",
             kernelSource),
      "mublasltrt_one_row_kernel");
  if (!kernel)
    return gemm;
  return std::make_unique<WithOneRowKernel>(*target.device.gpu, kernel, spec,
                                            std::move(gemm));
}

} // namespace mublasltrt
