// The little in which NVIDIA's stack and Moore Threads' differ, beyond names.
#pragma once

#include "backends/kernel_tools.h"
#include "driver/library.h"

namespace mublasltrt {

struct Vendor {
  const char *libraryName;
  LibraryTraits traits;
  PlanningTraits planning;
  const char *driverFile, *driverPrefix;
  // Setting a device opens a context on it, and binds that to the thread.
  bool bindsContexts;
  // Fails with MUBLASLTRT_UNAVAILABLE if there is none.
  Compilers (*findCompilers)(int major, int minor);
  // As in Gpu. Null if the SDK is not known to have the means.
  void (*keepWithCapture)(Handle handle, void *stream);
  // Likewise.
  void (*launchOverlapping)(const KernelLoader &loader, void *kernel,
                            int64_t blocks, int64_t threads, void **parameters,
                            void *stream);
};

// Each GPU back end defines it.
extern const Vendor vendor;

} // namespace mublasltrt
