// The runtime's own device kernels, and the host's view of their parameters.
#ifndef MUBLASLTRT_DEVICE_BUILT_IN_KERNELS_H
#define MUBLASLTRT_DEVICE_BUILT_IN_KERNELS_H

#include "device/copy.h"
#include "device/target.h"

namespace mublasltrt {

constexpr int copyKernelThreads = 256;
constexpr int copyKernelUnitsPerThread = 4;
constexpr int copyKernelAxes = 5;
constexpr int tableKernelThreads = 128;
constexpr int tableKernelAxes = 4;

// Rows of units, each unit being one load and one store. 2^laneBits threads
// share a chunk of a row.
struct DeviceCopy {
  int64_t from, to;
  int64_t firstBlock, unitBytes, laneBits, chunksPerRow, chunks;
  CopyAxis columns;
  CopyAxis axes[copyKernelAxes]; // Innermost first.
};

// Four tables side by side, of the addresses of A's, B's, C's and D's entries.
struct DeviceTables {
  int64_t entries, bytesOfOne, first[4];
  int64_t sizes[tableKernelAxes], steps[tableKernelAxes][4]; // Innermost first.
};

struct DevicePayload {
  char bytes[64];
};

// The functions are null if the device has no compiler.
struct BuiltInKernels {
  Handle module;
  void *copy = nullptr;   // (DeviceCopy[copiesPerLaunch])
  void *store = nullptr;  // (char *to, int64_t bytes, DevicePayload)
  void *tables = nullptr; // (char *to, DeviceTables)
};

const BuiltInKernels &builtInKernels(Target &target);

// A kernel that only some programs need, compiled on first use. Null if the
// device has no compiler.
void *extraKernel(Target &target, const std::string &source, const char *name);

} // namespace mublasltrt

#endif
