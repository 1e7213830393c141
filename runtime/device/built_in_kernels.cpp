#include "device/built_in_kernels.h"

#include "device/kernel_cache.h"
#include "support/error.h"
#include "support/lock.h"

namespace mublasltrt {
namespace {

static_assert(copyKernelThreads == 256 && copyKernelUnitsPerThread == 4 &&
                  copyKernelAxes == 5 && copiesPerLaunch == 4 &&
                  tableKernelThreads == 128 && tableKernelAxes == 4,
              "the source below spells these out");

constexpr const char *source = R"(
typedef long long i64;
typedef unsigned long long u64;
struct Axis { i64 size, valid, from, to; };
struct Copy {
  i64 from, to, first_block, unit_bytes, lane_bits, chunks_per_row, chunks;
  Axis columns, axes[5];
};
struct Copies { Copy at[4]; };
struct Tables { i64 entries, bytes_of_one, first[4], sizes[4], steps[4][4]; };
struct __attribute__((aligned(16))) Wide { u64 low, high; };
struct Payload { char bytes[64]; };

// Returns the remainder. A device divides 32 bits many times faster than 64.
__device__ inline i64 divide(u64 &number, u64 divisor) {
  const u64 whole = number;
  number = (whole | divisor) >> 32 ? whole / divisor : (unsigned)whole / (unsigned)divisor;
  return whole - number * divisor;
}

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

extern "C" __global__ void mublasltrt_copy_kernel(const Copies copies) {
  const i64 block = blockIdx.x;
  const Copy &copy = copies.at[(block >= copies.at[1].first_block) +
                               (block >= copies.at[2].first_block) +
                               (block >= copies.at[3].first_block)];
  const i64 lanes = 1 << copy.lane_bits;
  u64 row = ((block - copy.first_block) * 256 + threadIdx.x) >> copy.lane_bits;
  if (row >= (u64)copy.chunks) return;
  i64 first = threadIdx.x & (lanes - 1);
  if (copy.chunks_per_row > 1) first += divide(row, copy.chunks_per_row) * lanes * 4;
  i64 from = copy.from, to = copy.to, valid = copy.columns.valid;
#pragma unroll
  for (int index = 0; index < 5; ++index) {
    const Axis axis = copy.axes[index];
    if (axis.size == 1) break;
    const i64 position = divide(row, axis.size);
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

extern "C" __global__ void mublasltrt_tables_kernel(char *to, const Tables tables) {
  const i64 entry = blockIdx.x * 128ll + threadIdx.x;
  if (entry >= tables.entries) return;
  i64 positions[4];
  u64 rest = entry;
#pragma unroll
  for (int axis = 0; axis < 4; ++axis) positions[axis] = divide(rest, tables.sizes[axis]);
#pragma unroll
  for (int table = 0; table < 4; ++table) {
    i64 address = tables.first[table];
#pragma unroll
    for (int axis = 0; axis < 4; ++axis) address += positions[axis] * tables.steps[axis][table];
    ((i64 *)(to + table * tables.bytes_of_one))[entry] = address;
  }
}
)";

Handle loadIfThereIsACompiler(Gpu &gpu, const std::string &text) {
  try {
    return loadKernels(gpu, text);
  } catch (const Error &error) {
    if (error.status != MUBLASLTRT_UNAVAILABLE)
      throw;
    return nullptr;
  }
}

BuiltInKernels load(Gpu &gpu) {
  const Handle module = loadIfThereIsACompiler(gpu, source);
  if (!module)
    return {};
  return {module, gpu.findKernel(module.get(), "mublasltrt_copy_kernel"),
          gpu.findKernel(module.get(), "mublasltrt_store_kernel"),
          gpu.findKernel(module.get(), "mublasltrt_tables_kernel")};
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

void *extraKernel(Target &target, const std::string &text, const char *name) {
  const auto lock = lockSetUp();
  auto found = target.extraKernels.find(text);
  if (found == target.extraKernels.end()) {
    Gpu &gpu = *target.device.gpu;
    const Handle module = loadIfThereIsACompiler(gpu, text);
    void *kernel = module ? gpu.findKernel(module.get(), name) : nullptr;
    found = target.extraKernels.try_emplace(text, module, kernel).first;
  }
  return found->second.second;
}

} // namespace mublasltrt
