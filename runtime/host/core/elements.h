// Reading and writing runs of real values of any type and stride.
#pragma once

#include "core/types.h"

#include <cstring>

namespace mublaslt::host {

template <class To, class From> To bitCast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

// The most that one call moves; callers keep such runs on the stack.
constexpr Index kRun = 256;

// T is float or double.
template <class T>
void readRun(const void *from, Type type, Index stride, Index count, T *to);
template <class T>
void writeRun(const T *from, Index count, Type type, Index stride, void *to);

// For a complex type, the real part.
double readReal(const void *from, Type type);

// Rounds `count` <= kRun values to what `type` can hold.
void roundTo(Type type, float *values, Index count);

} // namespace mublaslt::host
