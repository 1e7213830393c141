// The library's own vocabulary. Nothing outside api/ sees the API's numbers.
#pragma once

#include <cstdint>

namespace mublaslt::host {

using Index = int64_t;

enum class Type { F32, F64, F16, BF16, E4M3, E5M2, I8, U8, I32, C64, C128 };

enum class Activation { None, Relu, GeluErf, GeluTanh };

// These have internal linkage because each instruction set compiles them.
static constexpr Index sizeOf(Type type) {
  constexpr Index sizes[] = {4, 8, 2, 2, 1, 1, 1, 1, 4, 8, 16};
  return sizes[static_cast<int>(type)];
}
static constexpr bool isFp8(Type type) {
  return type == Type::E4M3 || type == Type::E5M2;
}
static constexpr bool isByteInteger(Type type) {
  return type == Type::I8 || type == Type::U8;
}
static constexpr bool isComplex(Type type) {
  return type == Type::C64 || type == Type::C128;
}

static constexpr Index ceilDiv(Index value, Index unit) {
  return (value + unit - 1) / unit;
}
static constexpr Index roundUp(Index value, Index unit) {
  return ceilDiv(value, unit) * unit;
}

// One side of a product: a line for each row (or column) of the result, each
// as long as the product is deep. Strides count elements, and `line` or `step`
// is 1.
struct Operand {
  const void *data = nullptr;
  Type type = Type::F32;
  Index line = 0, step = 0, batch = 0;
  bool tabled = false; // `data` holds each batch's address; `batch` is not 0.
};

static inline char *startOf(const void *data, bool tabled, Index batch,
                            Index batchBytes) {
  return tabled ? static_cast<char *const *>(data)[batch]
                : static_cast<char *>(const_cast<void *>(data)) +
                      batch * batchBytes;
}

template <class T = void>
static inline const T *addressOf(const Operand &operand, Index batch,
                                 Index line, Index k) {
  const Index size = sizeOf(operand.type);
  char *start =
      startOf(operand.data, operand.tabled, batch, operand.batch * size);
  return reinterpret_cast<const T *>(
      start + (line * operand.line + k * operand.step) * size);
}

} // namespace mublaslt::host
