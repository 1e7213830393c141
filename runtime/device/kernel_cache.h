// Device code, compiled once and kept on disk.
#pragma once

#include "backends/device.h"

namespace mublasltrt {

Handle loadKernels(Gpu &gpu, const std::string &source);

} // namespace mublasltrt
