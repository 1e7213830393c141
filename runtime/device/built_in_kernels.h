// The runtime's own device kernels, compiled on first use.
#pragma once

#include "device/kernels/parameters.h"
#include "device/target.h"

namespace mublasltrt {

// The functions are null if the device has no compiler.
struct BuiltInKernels {
  Handle module;
  void *copy = nullptr;   // (DeviceCopies)
  void *store = nullptr;  // (char *to, int64_t bytes, DevicePayload)
  void *tables = nullptr; // (char *to, DeviceTables)
};

const BuiltInKernels &builtInKernels(Target &target);

// A kernel that only some programs need, compiled on first use. Null if the
// device has no compiler.
void *extraKernel(Target &target, const std::string &source, const char *name);

} // namespace mublasltrt
