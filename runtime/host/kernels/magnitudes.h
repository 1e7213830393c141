// How small and how large bf16 data gets.
#pragma once

#include "kernels/vector.h"

namespace mublaslt::host {
namespace {

// The bits of a magnitude order as an integer does. Taking 1 from them wraps
// zero round to the very end.
template <class T> struct Extremes {
  T belowLeast = uint16_t(0x7f7f) + T{}, most = {};

  ALWAYS_INLINE void add(T bits) {
    const T size = bits & 0x7fff;
    merge(size - 1, size);
  }
  ALWAYS_INLINE void merge(T low, T high) {
    belowLeast = low < belowLeast ? low : belowLeast;
    most = high > most ? high : most;
  }
};

Magnitudes magnitudesOfBf16(const Lines &values) {
  constexpr int kCount = 2 * kLanes;
  using Halves = VectorOf<uint16_t, kCount>::type;
  Extremes<Halves> lanes;
  Extremes<uint16_t> all;
  for (Index line = 0; line < values.lines; ++line) {
    const uint16_t *from =
        static_cast<const uint16_t *>(values.data) + line * values.stride;
    if (values.length < kCount)
      for (Index i = 0; i < values.length; ++i)
        all.add(from[i]);
    else
      for (Index i = 0; i < values.length; i += kCount)
        lanes.add(load<Halves>(from + lesser(i, values.length - kCount)));
  }
  for (int lane = 0; lane < kCount; ++lane)
    all.merge(lanes.belowLeast[lane], lanes.most[lane]);
  const uint32_t least = uint32_t(all.belowLeast + 1) << 16;
  return {load<float>(&least), all.most < 0x7f80};
}

} // namespace
} // namespace mublaslt::host
