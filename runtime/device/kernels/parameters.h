// The parameters of the runtime's own kernels, for the host and the device
// alike.
#pragma once

namespace mublasltrt {

// int64_t, in a spelling that needs no header: a kernel compiler may have none.
using i64 = long;
static_assert(sizeof(i64) == 8, "long must have 64 bits");

// Threads in a block.
constexpr i64 copyKernelThreads = 256, tableKernelThreads = 128;
constexpr i64 oneRowKernelThreads = 256, epilogueKernelThreads = 256;

constexpr int copyKernelUnitsPerThread = 4, epilogueKernelRowsPerThread = 4;
constexpr int copyKernelAxes = 5, tableKernelAxes = 4;
constexpr int copiesPerLaunch = 4;

// In bytes. Positions from `valid` on are not read, and are filled with zeros.
struct CopyAxis {
  i64 size, valid, fromStride, toStride;
};

// As `unitBytes`: the columns are bytes, and the units are the destination's
// aligned vectors, however the source is aligned.
constexpr i64 shiftedUnits = 0;

// Rows of units, each unit being one load and one store. 2^laneBits threads
// share a chunk of a row.
struct DeviceCopy {
  i64 from, to;
  i64 firstBlock, unitBytes, laneBits, chunksPerRow, chunks;
  CopyAxis columns;
  CopyAxis axes[copyKernelAxes]; // Innermost first.
};

struct DeviceCopies {
  DeviceCopy at[copiesPerLaunch];
};

// Four tables side by side, of the addresses of A's, B's, C's and D's entries.
struct DeviceTables {
  i64 entries, bytesOfOne, first[4];
  i64 sizes[tableKernelAxes], steps[tableKernelAxes][4]; // Innermost first.
};

struct DevicePayload {
  char bytes[64];
};

enum class RowActivation { None, Relu, GeluTanh };

// A product of one row. `step` and `vectors` count vectors of 16 bytes.
struct DeviceRow {
  const void *a, *b, *c, *bias;
  void *d;
  i64 columns, step;
  int vectors, teamBits;
  RowActivation activation;
  float alpha, beta;
};

// Strides count elements.
struct DeviceEpilogue {
  i64 entries, rows, columns, rowStride, entryStride, biasStride, relu;
};

} // namespace mublasltrt
