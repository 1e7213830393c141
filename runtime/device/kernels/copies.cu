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

// The word that starts `skew` bytes into `low`.
__device__ inline u64 shifted(u64 low, u64 high, int skew) {
  return low >> 8 * skew | high << 1 << (63 - 8 * skew);
}

// A distance in bytes, cut to more than a thread's reach.
__device__ inline int withinReach(i64 bytes) {
  constexpr int most = 1 << 30;
  return bytes > most ? most : bytes < -most ? -most : bytes;
}

// Each aligned vector of the destination is cut from three aligned words of the
// source. The ends of a row go byte by byte, so nothing outside it is touched.
// Unrolling, or offsets of 64 bits, would take registers from every other copy.
__device__ inline void moveShifted(i64 from, i64 to, i64 first, int lanes,
                                   i64 valid, i64 size) {
  constexpr int word = sizeof(u64), vector = sizeof(Wide);
  // All offsets count from the thread's first vector.
  const i64 origin = first * vector - (to & (vector - 1));
  const int begin = withinReach(-origin), end = withinReach(size - origin);
  const int dataEnd = withinReach(valid - origin);
  from += origin;
  to += origin;
  const int skew = from & (word - 1);
#pragma unroll 1
  for (int step = 0; step < copyKernelUnitsPerThread; ++step) {
    const int start = step * lanes * vector;
    if (start - skew >= begin && start - skew + 3 * word <= dataEnd) {
      const u64 *words = (const u64 *)(from + start - skew);
      *(Wide *)(to + start) = {shifted(words[0], words[1], skew),
                               shifted(words[1], words[2], skew)};
    } else if (start >= dataEnd && start + vector <= end) {
      *(Wide *)(to + start) = {};
    } else {
#pragma unroll 1
      for (int at = start < begin ? begin : start;
           at < start + vector && at < end; ++at)
        *(char *)(to + at) = at < dataEnd ? *(const char *)(from + at) : 0;
    }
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
  case shiftedUnits:
    moveShifted(from, to, first, lanes, valid, copy.columns.size);
    break;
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
