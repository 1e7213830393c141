// Element types, and arithmetic on strided arrays.
#pragma once

#include "mublasltrt.h"

#include <cstdint>
#include <string>
#include <utility>

namespace mublasltrt {

using Array = mublasltrt_array;

// Of scratch memory, and the most that any library asks for.
constexpr int64_t fullAlignment = MUBLASLTRT_SCRATCH_ALIGNMENT;
// What a device's widest load needs.
constexpr int64_t vectorAlignment = 16;

constexpr int64_t divideUp(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

constexpr int64_t roundUp(int64_t value, int64_t multiple) {
  return divideUp(value, multiple) * multiple;
}

// The largest power of two, up to `limit`, that divides `bits`.
constexpr int64_t alignmentOf(uint64_t bits, int64_t limit = fullAlignment) {
  bits |= limit;
  return bits & (~bits + 1);
}

inline uint64_t addressOf(const void *data) {
  return reinterpret_cast<uintptr_t>(data);
}

int64_t elementBytes(int32_t type);
const char *typeName(int32_t type);
bool isComplex(int32_t type);
bool isFloat8(int32_t type);

// Fails unless the type, rank and sizes are possible.
void validate(const Array &array);

// Fails if the product does not fit in 64 bits.
int64_t checkedProduct(int64_t left, int64_t right);

int64_t elementCount(const Array &array);
int64_t packedBytes(const Array &array);
bool isPacked(const Array &array);
bool sameShape(const Array &left, const Array &right);
void setPackedStrides(Array &array);
// The addresses of the first byte and of the one after the last.
std::pair<uint64_t, uint64_t> extentOf(const Array &array);
bool overlap(const Array &left, const Array &right);

// Gives `reshaped` strides that view `array`, if there are any.
bool viewAs(const Array &array, Array &reshaped);

// As in "4x?x8xf32".
std::string shapeText(const Array &array);
// The shape, and the strides unless they are packed.
std::string layoutText(const Array &array);

} // namespace mublasltrt
