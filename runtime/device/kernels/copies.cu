// Strided copies, small stores from the host, and tables of addresses.
#include "parameters.h"

using namespace mublasltrt;
using u64 = unsigned long long;

struct __attribute__((aligned(16))) Wide {
  u64 low, high;
};

// Returns the remainder. A device divides 32 bits many times faster than 64.
__device__ inline i64 divide(u64 &number, u64 divisor) {
  const u64 whole = number;
  number = (whole | divisor) >> 32 ? whole / divisor
                                   : (unsigned)whole / (unsigned)divisor;
  return whole - number * divisor;
}

template <typename Unit>
__device__ inline void move(i64 from, i64 to, i64 first, i64 lanes, i64 valid,
                            CopyAxis columns) {
  Unit units[copyKernelUnitsPerThread] = {};
#pragma unroll
  for (int step = 0; step < copyKernelUnitsPerThread; ++step) {
    const i64 column = first + step * lanes;
    if (column < valid)
      units[step] = *(const Unit *)(from + column * columns.fromStride);
  }
#pragma unroll
  for (int step = 0; step < copyKernelUnitsPerThread; ++step) {
    const i64 column = first + step * lanes;
    if (column < columns.size)
      *(Unit *)(to + column * columns.toStride) = units[step];
  }
}

extern "C" __global__ void mublasltrt_copy_kernel(const DeviceCopies copies) {
  static_assert(copiesPerLaunch == 4, "each but the first is compared");
  const i64 block = blockIdx.x;
  const DeviceCopy &copy = copies.at[(block >= copies.at[1].firstBlock) +
                                     (block >= copies.at[2].firstBlock) +
                                     (block >= copies.at[3].firstBlock)];
  const i64 lanes = 1 << copy.laneBits;
  u64 row = ((block - copy.firstBlock) * copyKernelThreads + threadIdx.x) >>
            copy.laneBits;
  if (row >= (u64)copy.chunks)
    return;
  i64 first = threadIdx.x & (lanes - 1);
  if (copy.chunksPerRow > 1)
    first += divide(row, copy.chunksPerRow) * lanes * copyKernelUnitsPerThread;
  i64 from = copy.from, to = copy.to, valid = copy.columns.valid;
#pragma unroll
  for (int index = 0; index < copyKernelAxes; ++index) {
    const CopyAxis axis = copy.axes[index];
    if (axis.size == 1)
      break;
    const i64 position = divide(row, axis.size);
    if (position >= axis.valid)
      valid = 0;
    from += position * axis.fromStride;
    to += position * axis.toStride;
  }
  switch (copy.unitBytes) {
  case 1:
    move<char>(from, to, first, lanes, valid, copy.columns);
    break;
  case 2:
    move<short>(from, to, first, lanes, valid, copy.columns);
    break;
  case 4:
    move<int>(from, to, first, lanes, valid, copy.columns);
    break;
  case 8:
    move<i64>(from, to, first, lanes, valid, copy.columns);
    break;
  default:
    move<Wide>(from, to, first, lanes, valid, copy.columns);
  }
}

extern "C" __global__ void mublasltrt_store_kernel(char *to, i64 bytes,
                                                   DevicePayload payload) {
  if ((i64)threadIdx.x < bytes)
    to[threadIdx.x] = payload.bytes[threadIdx.x];
}

extern "C" __global__ void mublasltrt_tables_kernel(char *to,
                                                    const DeviceTables tables) {
  const i64 entry = blockIdx.x * tableKernelThreads + threadIdx.x;
  if (entry >= tables.entries)
    return;
  i64 positions[tableKernelAxes];
  u64 rest = entry;
#pragma unroll
  for (int axis = 0; axis < tableKernelAxes; ++axis)
    positions[axis] = divide(rest, tables.sizes[axis]);
#pragma unroll
  for (int table = 0; table < 4; ++table) {
    i64 address = tables.first[table];
#pragma unroll
    for (int axis = 0; axis < tableKernelAxes; ++axis)
      address += positions[axis] * tables.steps[axis][table];
    ((i64 *)(to + table * tables.bytesOfOne))[entry] = address;
  }
}
