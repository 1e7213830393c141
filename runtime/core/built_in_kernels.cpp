#include "core/built_in_kernels.h"

#include "core/kernel_cache.h"
#include "core/lock.h"
#include "support/error.h"

namespace mublasltrt {
namespace {

static_assert(copyKernelThreads == 256 && copyKernelUnitsPerThread == 4 &&
                  copyKernelAxes == 5 && copiesPerLaunch == 4,
              "the source below spells these out");

constexpr const char *source = R"(
typedef long long i64;
typedef unsigned long long u64;
struct Axis { i64 size, valid, from, to; };
struct Copy {
  i64 from, to, first_block, unit_bytes, lane_bits, chunks_per_row, chunks;
  Axis columns, axes[5];
};
struct __attribute__((aligned(16))) Wide { u64 low, high; };
struct Payload { char bytes[64]; };

template <typename Unit>
__device__ inline void move(i64 from, i64 to, i64 first, i64 lanes, i64 valid,
                            Axis columns) {
  Unit units[4] = {};
#pragma unroll
  for (int step = 0; step < 4; ++step) {
    const i64 column = first + step * lanes;
    if (column < valid) units[step] = *(const Unit *)(from + column * columns.from);
  }
#pragma unroll
  for (int step = 0; step < 4; ++step) {
    const i64 column = first + step * lanes;
    if (column < columns.size) *(Unit *)(to + column * columns.to) = units[step];
  }
}

extern "C" __global__ void mublasltrt_copy_kernel(Copy copy, Copy second,
                                                  Copy third, Copy fourth) {
  const i64 block = blockIdx.x;
  if (block >= second.first_block) copy = second;
  if (block >= third.first_block) copy = third;
  if (block >= fourth.first_block) copy = fourth;
  const i64 lanes = 1 << copy.lane_bits;
  u64 row = ((block - copy.first_block) * 256 + threadIdx.x) >> copy.lane_bits;
  if (row >= (u64)copy.chunks) return;
  i64 first = threadIdx.x & (lanes - 1);
  if (copy.chunks_per_row > 1) {
    first += row % (u64)copy.chunks_per_row * lanes * 4;
    row /= (u64)copy.chunks_per_row;
  }
  i64 from = copy.from, to = copy.to, valid = copy.columns.valid;
#pragma unroll
  for (int index = 0; index < 5; ++index) {
    const Axis axis = copy.axes[index];
    if (axis.size == 1) continue;
    const i64 position = row % (u64)axis.size;
    row /= (u64)axis.size;
    if (position >= axis.valid) valid = 0;
    from += position * axis.from;
    to += position * axis.to;
  }
  switch (copy.unit_bytes) {
  case 1: move<char>(from, to, first, lanes, valid, copy.columns); break;
  case 2: move<short>(from, to, first, lanes, valid, copy.columns); break;
  case 4: move<int>(from, to, first, lanes, valid, copy.columns); break;
  case 8: move<i64>(from, to, first, lanes, valid, copy.columns); break;
  default: move<Wide>(from, to, first, lanes, valid, copy.columns);
  }
}

extern "C" __global__ void mublasltrt_store_kernel(char *to, i64 bytes,
                                                   Payload payload) {
  if ((i64)threadIdx.x < bytes) to[threadIdx.x] = payload.bytes[threadIdx.x];
}
)";

BuiltInKernels load(Gpu &gpu) {
  try {
    Handle module = loadKernels(gpu, source);
    return {module, gpu.findKernel(module.get(), "mublasltrt_copy_kernel"),
            gpu.findKernel(module.get(), "mublasltrt_store_kernel")};
  } catch (const Error &error) {
    if (error.status != MUBLASLTRT_UNAVAILABLE)
      throw;
    return {};
  }
}

} // namespace

const BuiltInKernels &builtInKernels(Target &target) {
  if (!target.builtInKernels) {
    const auto lock = lockSetUp();
    if (!target.builtInKernels)
      target.builtInKernels = new BuiltInKernels(load(*target.device.gpu));
  }
  return *target.builtInKernels;
}

} // namespace mublasltrt
