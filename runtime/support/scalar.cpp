#include "support/scalar.h"

#include "support/array.h"
#include "support/error.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace mublasltrt {
namespace {

template <typename T> T load(const void *data) {
  T value;
  std::memcpy(&value, data, sizeof value);
  return value;
}

template <typename T> Scalar store(T value) {
  Scalar scalar;
  std::memcpy(scalar.bytes, &value, sizeof value);
  return scalar;
}

double decodeSmallFloat(uint32_t bits, int exponentBits, int mantissaBits,
                        bool hasInfinity = true) {
  const int one = 1 << mantissaBits, top = (1 << exponentBits) - 1;
  const int mantissa = bits % one, exponent = (bits / one) & top;
  const double sign = bits >> (exponentBits + mantissaBits) ? -1 : 1;
  if (exponent == top && hasInfinity)
    return mantissa ? NAN : sign * INFINITY;
  if (exponent == top && mantissa == one - 1)
    return NAN;
  return sign * std::ldexp(exponent ? one + mantissa : mantissa,
                           std::max(exponent, 1) - top / 2 - mantissaBits);
}

uint16_t encodeHalf(double value) {
  const int sign = std::signbit(value) ? 0x8000 : 0;
  const double magnitude = std::fabs(value);
  if (!(magnitude < 65520))
    return sign | (std::isnan(value) ? 0x7E00 : 0x7C00);
  const int exponent = std::max(std::ilogb(magnitude), -14);
  // The leading one, or a carry out of the mantissa, adds to the exponent.
  const int units = std::lrint(std::ldexp(magnitude, 10 - exponent));
  return sign | (((exponent + 14) << 10) + units);
}

} // namespace

std::complex<double> decodeScalar(int32_t type, const void *data) {
  switch (type) {
  case MUBLASLTRT_F32:
    return load<float>(data);
  case MUBLASLTRT_F64:
    return load<double>(data);
  case MUBLASLTRT_F16:
    return decodeSmallFloat(load<uint16_t>(data), 5, 10);
  case MUBLASLTRT_BF16: {
    const uint32_t widened = uint32_t(load<uint16_t>(data)) << 16;
    return load<float>(&widened);
  }
  case MUBLASLTRT_F8E4M3:
    return decodeSmallFloat(load<uint8_t>(data), 4, 3, false);
  case MUBLASLTRT_F8E5M2:
    return decodeSmallFloat(load<uint8_t>(data), 5, 2);
  case MUBLASLTRT_C64:
    return load<std::complex<float>>(data);
  case MUBLASLTRT_C128:
    return load<std::complex<double>>(data);
  case MUBLASLTRT_I8:
    return load<int8_t>(data);
  case MUBLASLTRT_I16:
    return load<int16_t>(data);
  case MUBLASLTRT_I32:
    return load<int32_t>(data);
  case MUBLASLTRT_I64:
    return double(load<int64_t>(data));
  case MUBLASLTRT_BOOL:
  case MUBLASLTRT_U8:
    return load<uint8_t>(data);
  }
  fail(MUBLASLTRT_INVALID_ARGUMENT, "a factor cannot be of type ",
       typeName(type));
}

Scalar encodeScalar(int32_t type, std::complex<double> value) {
  const double real = value.real();
  require(isComplex(type) || value.imag() == 0,
          "alpha or beta is complex, but the matrices are real");
  switch (type) {
  case MUBLASLTRT_F32:
    return store(float(real));
  case MUBLASLTRT_F64:
  case MUBLASLTRT_C128:
    return store(value);
  case MUBLASLTRT_F16:
    return store(encodeHalf(real));
  case MUBLASLTRT_C64:
    return store(std::complex<float>(value));
  case MUBLASLTRT_I32:
    if (real != std::trunc(real) || real < INT32_MIN || real > INT32_MAX)
      fail(MUBLASLTRT_INVALID_ARGUMENT, "alpha or beta is ",
           std::to_string(real), ", but an i32 result needs a 32-bit integer");
    return store(int32_t(real));
  }
  fail(MUBLASLTRT_INVALID_ARGUMENT, "alpha and beta cannot be of type ",
       typeName(type));
}

} // namespace mublasltrt
