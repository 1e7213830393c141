#pragma once

#include "kernel_abi.h"

namespace test_sdk {

// Runs every block of a kernel, one launch at a time. Returns false if it made
// a misaligned access.
bool runBlocks(const KernelInfo &kernel, KernelContext &context, dim3 grid,
               dim3 block, void **parameters);

} // namespace test_sdk
