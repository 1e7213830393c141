// Device code, compiled once and kept on disk.
#ifndef MUBLASLTRT_CORE_KERNEL_CACHE_H
#define MUBLASLTRT_CORE_KERNEL_CACHE_H

#include "backends/device.h"

namespace mublasltrt {

Handle loadKernels(Gpu &gpu, const std::string &source);

} // namespace mublasltrt

#endif
