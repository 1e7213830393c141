// A product of one row with its epilogue, for NVIDIA's devices. The macros IN
// and OUT name the types of the inputs and of C, D and the bias.
#include "conversions.cuh"
#include "parameters.h"

using namespace mublasltrt;

namespace stored {
struct f32 {
  float value;
  __device__ float get() const { return value; }
  __device__ void set(float x) { value = x; }
};
template <float decode(u16), u16 encode(float)> struct Narrow {
  u16 code;
  __device__ float get() const { return decode(code); }
  __device__ void set(float x) { code = encode(x); }
};
using f16 = Narrow<decode_f16, encode_f16>;
using bf16 = Narrow<decode_bf16, encode_bf16>;
} // namespace stored
using In = stored::IN;
using Out = stored::OUT;

constexpr int lanes = 16 / sizeof(In);
struct alignas(16) Vector {
  In at[lanes];
};

// Each column has a team of threads, a power of two.
extern "C" __global__ void __launch_bounds__(oneRowKernelThreads)
    mublasltrt_one_row_kernel(DeviceRow row) {
  __shared__ float sums[oneRowKernelThreads / 32];
  const int team = 1 << row.teamBits, member = threadIdx.x & (team - 1);
  const i64 column =
      (blockIdx.x * oneRowKernelThreads + threadIdx.x) >> row.teamBits;
  const bool live = column < row.columns, leads = live && member == 0;
  const float c = leads && row.c ? ((const Out *)row.c)[column].get() : 0.0f;
  const float bias =
      leads && row.bias ? ((const Out *)row.bias)[column].get() : 0.0f;
  float sum = 0.0f;
  if (live) {
    const Vector *weights = (const Vector *)row.b + column * row.step;
#pragma unroll 4
    for (int at = member; at < row.vectors; at += team) {
      const Vector a = ((const Vector *)row.a)[at], b = weights[at];
#pragma unroll
      for (int lane = 0; lane < lanes; ++lane)
        sum += a.at[lane].get() * b.at[lane].get();
    }
  }
#pragma unroll
  for (int distance = 16; distance; distance /= 2)
    if (distance < team)
      sum += __shfl_xor_sync(~0u, sum, distance);
  if (team > 32) {
    if (threadIdx.x % 32 == 0)
      sums[threadIdx.x / 32] = sum;
    __syncthreads();
    for (int warp = 1; leads && warp < team / 32; ++warp)
      sum += sums[threadIdx.x / 32 + warp];
  }
  if (!leads)
    return;
  float x = row.alpha * sum;
  if (row.c)
    x += row.beta * c;
  if (row.bias)
    x += bias;
  switch (row.activation) {
  case RowActivation::None:
    break;
  case RowActivation::Relu:
    x = x <= 0.0f ? 0.0f : x;
    break;
  case RowActivation::GeluTanh:
    x = 0.5f * x * (1.0f + tanhf(0.7978845608f * (x + 0.044715f * x * x * x)));
    break;
  }
  ((Out *)row.d)[column].set(x);
}
