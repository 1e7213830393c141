// Vectors of the width that this file is being compiled for.
//
// The headers that kernels.cpp includes keep everything in unnamed namespaces
// and use no standard templates: the linker could otherwise hand a wider
// instruction set's copy of a function to code that runs on any CPU.
#pragma once

#include "kernels/kernels.h"

#include <cstring>
#ifdef __AVX2__
#include <immintrin.h>
#endif

#define ALWAYS_INLINE inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

#define EACH_SUM(r, v)                                                         \
  UNROLLED for (int r = 0; r < Rows; ++r)                                      \
      UNROLLED for (int v = 0; v < Vectors; ++v)

namespace mublaslt::host {
namespace {

// A strip of kStripRows by kPanelVectors accumulators nearly fills the
// registers.
#if defined(__AVX512F__)
constexpr int kLanes = 16, kStripRows = 8, kPanelVectors = 3;
#elif defined(__AVX2__)
constexpr int kLanes = 8, kStripRows = 6, kPanelVectors = 2;
#elif defined(__aarch64__)
constexpr int kLanes = 4, kStripRows = 6, kPanelVectors = 4;
#else
constexpr int kLanes = 4, kStripRows = 4, kPanelVectors = 2;
#endif
constexpr int kPanelCols = kLanes * kPanelVectors;
constexpr int kLineFloats = 16; // In a cache line.

template <class T, int N> struct VectorOf {
  typedef T type __attribute__((vector_size(N * sizeof(T))));
};
using Floats = VectorOf<float, kLanes>::type;
using Ints = VectorOf<int32_t, kLanes>::type;
using Bits = VectorOf<uint32_t, kLanes>::type;

ALWAYS_INLINE Index lesser(Index a, Index b) { return a < b ? a : b; }

template <class V = Floats> ALWAYS_INLINE V load(const void *from) {
  V value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class V> ALWAYS_INLINE void store(void *to, V value) {
  std::memcpy(to, &value, sizeof value);
}

ALWAYS_INLINE Floats splat(float value) { return value - Floats{}; }
ALWAYS_INLINE Floats magnitude(Floats value) {
  return Floats(Bits(value) & 0x7fffffffu);
}

// NaN gives the limit.
ALWAYS_INLINE Floats atMost(Floats value, float limit) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  return _mm256_min_ps(value, splat(limit));
#else
  return value < limit ? value : splat(limit);
#endif
}

// The first `count` lanes only. The others load as 0.
#if defined(__AVX512F__)
ALWAYS_INLINE Floats loadSome(const float *from, Index count) {
  return _mm512_maskz_loadu_ps((1u << count) - 1, from);
}
ALWAYS_INLINE void storeSome(float *to, Floats value, Index count) {
  _mm512_mask_storeu_ps(to, (1u << count) - 1, value);
}
#else
ALWAYS_INLINE Floats loadSome(const float *from, Index count) {
#ifdef __AVX2__
  return _mm256_maskload_ps(from,
                            __m256i(Ints{0, 1, 2, 3, 4, 5, 6, 7} < int(count)));
#else
  Floats value = {};
  std::memcpy(&value, from, count * sizeof(float));
  return value;
#endif
}
ALWAYS_INLINE void storeSome(float *to, Floats value, Index count) {
  UNROLLED for (int lane = 0; lane < kLanes; ++lane) if (lane < count)
      to[lane] = value[lane];
}
#endif

template <int N>
ALWAYS_INLINE float sumLanes(typename VectorOf<float, N>::type value) {
  if constexpr (N == 4) {
    return (value[0] + value[2]) + (value[1] + value[3]);
  } else {
    typename VectorOf<float, N / 2>::type halves[2];
    std::memcpy(halves, &value, sizeof value);
    return sumLanes<N / 2>(halves[0] + halves[1]);
  }
}

template <int N> struct Constant {
  static constexpr int value = N;
};

// Calls f(Constant<count>()), for 1 <= count <= Most.
template <int Most, class F>
ALWAYS_INLINE void withConstant(Index count, const F &f) {
  if constexpr (Most > 1) {
    if (count < Most)
      return withConstant<Most - 1>(count, f);
  }
  f(Constant<Most>());
}

} // namespace
} // namespace mublaslt::host
