// The runtime's own kernel for a product of one row, which only has to stream
// the weights. A library's tiles are slower at that.
#pragma once

#include "device/target.h"

namespace mublasltrt {

// Where the kernel serves `spec`, it becomes the preferred candidate. It comes
// last, so that the library's keep their numbers.
std::unique_ptr<Gemm> withOneRowKernel(Target &target, const GemmSpec &spec,
                                       std::unique_ptr<Gemm> gemm);

} // namespace mublasltrt
