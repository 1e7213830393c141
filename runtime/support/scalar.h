// Single values in host memory, of any element type.
#pragma once

#include <complex>
#include <cstdint>

namespace mublasltrt {

// Room for a value of the widest type.
struct alignas(16) Scalar {
  char bytes[16] = {};
};

std::complex<double> decodeScalar(int32_t type, const void *data);

// For the types that alpha and beta may have. Fails if an integer type cannot
// hold the value, or a real type is given an imaginary part.
Scalar encodeScalar(int32_t type, std::complex<double> value);

} // namespace mublasltrt
