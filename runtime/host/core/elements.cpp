#include "core/elements.h"

#include "kernels/kernels.h"

#include <algorithm>
#include <type_traits>

namespace mublaslt::host {
namespace {

template <size_t Bytes>
void copyElements(const void *from, Index fromStride, void *to, Index toStride,
                  Index count) {
  for (Index i = 0; i < count; ++i)
    std::memcpy(static_cast<char *>(to) + i * toStride * Bytes,
                static_cast<const char *>(from) + i * fromStride * Bytes,
                Bytes);
}

void copyStrided(Type type, const void *from, Index fromStride, void *to,
                 Index toStride, Index count) {
  if (fromStride == 1 && toStride == 1)
    return void(std::memcpy(to, from, count * sizeOf(type)));
  switch (sizeOf(type)) {
  case 1:
    return copyElements<1>(from, fromStride, to, toStride, count);
  case 2:
    return copyElements<2>(from, fromStride, to, toStride, count);
  case 4:
    return copyElements<4>(from, fromStride, to, toStride, count);
  default:
    return copyElements<8>(from, fromStride, to, toStride, count);
  }
}

template <class T>
constexpr Type kTypeOf = std::is_same_v<T, float> ? Type::F32 : Type::F64;
template <class T>
using OtherFloat = std::conditional_t<std::is_same_v<T, float>, double, float>;

} // namespace

template <class T>
void readRun(const void *from, Type type, Index stride, Index count, T *to) {
  if (type == kTypeOf<T>)
    return copyStrided(type, from, stride, to, 1, count);
  if constexpr (std::is_same_v<T, float>) {
    if (type != Type::F64) {
      char gathered[kRun * sizeof(float)];
      if (stride != 1)
        copyStrided(type, from, stride, gathered, 1, count);
      return kernels().widen({stride == 1 ? from : gathered, type, 0, 1, count},
                             to, 0);
    }
  }
  OtherFloat<T> other[kRun];
  readRun(from, type, stride, count, other);
  std::copy_n(other, count, to);
}

template <class T>
void writeRun(const T *from, Index count, Type type, Index stride, void *to) {
  if (type == kTypeOf<T>)
    return copyStrided(type, from, 1, to, stride, count);
  if constexpr (std::is_same_v<T, float>) {
    if (type != Type::F64) {
      char packed[kRun * sizeof(float)];
      kernels().narrow(from, count, type, stride == 1 ? to : packed);
      if (stride != 1)
        copyStrided(type, packed, 1, to, stride, count);
      return;
    }
  }
  OtherFloat<T> other[kRun] = {};
  std::copy_n(from, count, other);
  writeRun(other, count, type, stride, to);
}

template void readRun(const void *, Type, Index, Index, float *);
template void readRun(const void *, Type, Index, Index, double *);
template void writeRun(const float *, Index, Type, Index, void *);
template void writeRun(const double *, Index, Type, Index, void *);

double readReal(const void *from, Type type) {
  switch (type) {
  case Type::F32:
  case Type::C64:
    return *static_cast<const float *>(from);
  case Type::F64:
  case Type::C128:
    return *static_cast<const double *>(from);
  case Type::I32:
    return *static_cast<const int32_t *>(from);
  default:
    float value;
    readRun(from, type, 1, 1, &value);
    return value;
  }
}

void roundTo(Type type, float *values, Index count) {
  char narrowed[kRun * sizeof(float)];
  kernels().narrow(values, count, type, narrowed);
  kernels().widen({narrowed, type, 0, 1, count}, values, 0);
}

} // namespace mublaslt::host
