// Device code, compiled once and kept on disk.
#ifndef MUBLASLTRT_DEVICE_KERNEL_CACHE_H
#define MUBLASLTRT_DEVICE_KERNEL_CACHE_H

#include "backends/device.h"

namespace mublasltrt {

Handle loadKernels(Gpu &gpu, const std::string &source);

} // namespace mublasltrt

#endif
