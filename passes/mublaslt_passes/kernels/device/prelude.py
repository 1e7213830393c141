"""The source that all device kernels share. It includes no header.

A stored module may hold an earlier version of it, which this one is then appended to. So each
addition goes last, under a guard of its own.
"""

PRELUDE = r"""
#ifndef HELPER
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef signed char s8;
typedef short s16;
typedef int s32;
typedef long long s64;
typedef float f32;
typedef double f64;

#if defined(__CUDA_ARCH__) && !defined(__MUSA_ARCH__) && !defined(__MUSACC__)
#define NVIDIA_ARCH __CUDA_ARCH__
#else
#define NVIDIA_ARCH 0
#endif
#define HELPER static __device__ inline
#define UNROLL _Pragma("unroll")
#define EACH(n) UNROLL for (int j = 0; j < n; ++j)

template <class To, class From> HELPER To bits(From from) {
  union { From from; To to; } both;
  both.from = from;
  return both.to;
}

template <class T, int N> struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack { T at[N]; };

HELPER u64 divide(u64 a, u64 b) { return (a | b) >> 32 ? a / b : (u32)a / (u32)b; }

// A product that is never fused into an addition, and a quotient that need not be exact.
#if NVIDIA_ARCH
HELPER f32 rounded_product(f32 a, f32 b) { return __fmul_rn(a, b); }
HELPER f64 rounded_product(f64 a, f64 b) { return __dmul_rn(a, b); }
HELPER f32 ratio(f32 a, f32 b) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(b));
  return a * b;
}
#else
HELPER f32 ratio(f32 a, f32 b) { return a / b; }
template <class T> HELPER T rounded_product(T a, T b) {
  volatile T product = a * b;
  return product;
}
#endif

HELPER f32 maximum(f32 a, f32 b) {
#if NVIDIA_ARCH >= 800
  f32 larger;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(larger) : "f"(a), "f"(b));
  return larger;
#else
  return a == b ? bits<f32>(bits<u32>(a) & bits<u32>(b)) : a > b || a != a ? a : b;
#endif
}
HELPER f64 maximum(f64 a, f64 b) {
  return a == b ? bits<f64>(bits<u64>(a) & bits<u64>(b)) : a > b || a != a ? a : b;
}
template <class T> HELPER T minimum(T a, T b) { return -maximum(-a, -b); }

HELPER f32 decode_bf16(u16 code) { return bits<f32>((u32)code << 16); }
HELPER u16 encode_bf16(f32 value) {
  u32 word = bits<u32>(value);
#if NVIDIA_ARCH >= 800
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(0.0f), "f"(value));
  return (u16)word;
#else
  return value != value ? 0x7FC0 : (word + 0x7FFF + (word >> 16 & 1)) >> 16;
#endif
}

HELPER f32 decode_f16(u16 code) {
#if NVIDIA_ARCH
  f32 value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(code));
  return value;
#else
  u32 size = code & 0x7FFF;
  u32 word = size < 0x400 ? bits<u32>((f32)size * 5.9604644775390625e-8f)
                          : (size << 13) + (size < 0x7C00 ? 0x38000000 : 0x70000000);
  return bits<f32>(word | (u32)(code & 0x8000) << 16);
#endif
}
HELPER u16 encode_f16(f32 value) {
#if NVIDIA_ARCH
  u16 code;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(code) : "f"(value));
  return code;
#else
  u32 size = bits<u32>(value) & 0x7FFFFFFF;
  // Adding a half rounds a small value to the spacing of the subnormals.
  u32 code = size < 0x38800000 ? bits<u32>(bits<f32>(size) + 0.5f) - 0x3F000000
                               : (size - 0x38000000 + 0xFFF + (size >> 13 & 1)) >> 13;
  code = size > 0x7F800000 ? 0x7E00 : code > 0x7C00 ? 0x7C00 : code;
  return code | (bits<u32>(value) >> 16 & 0x8000);
#endif
}

// Combines the values of each run of `team` threads, a power of two. The whole block calls it.
template <class T, class Combine> HELPER T across(T value, u32 team, T *shared, Combine combine) {
  const u32 thread = threadIdx.x, first = thread & ~(team - 1);
#if NVIDIA_ARCH
  UNROLL for (u32 distance = 16; distance; distance /= 2)
    if (distance < team) value = combine(value, (T)__shfl_xor_sync(~0u, +value, distance));
  if (team <= 32) return value;
  if (thread % 32 == 0) shared[thread / 32] = value;
  __syncthreads();
  value = shared[first / 32];
  for (u32 warp = 1; warp < team / 32; ++warp) value = combine(value, shared[first / 32 + warp]);
  return value;
#else
  shared[thread] = value;
  __syncthreads();
  for (u32 distance = team / 2; distance; distance /= 2) {
    if (thread - first < distance)
      shared[thread] = combine(shared[thread], shared[thread + distance]);
    __syncthreads();
  }
  return shared[first];
#endif
}
#endif

#ifndef ENCODE_PAIR
// One instruction rounds two values.
#if NVIDIA_ARCH >= 800
#define ENCODE_PAIR(type, codes, values) { \
  u32 word; \
  asm("cvt.rn." #type "x2.f32 %0, %1, %2;" : "=r"(word) : "f"((values)[1]), "f"((values)[0])); \
  asm("mov.b32 {%0, %1}, %2;" : "=h"((codes)[0]), "=h"((codes)[1]) : "r"(word)); }
#else
#define ENCODE_PAIR(type, codes, values) \
  { (codes)[0] = encode_##type((values)[0]); (codes)[1] = encode_##type((values)[1]); }
#endif
#endif

#ifndef ADD_COMPENSATED
#define ADD_COMPENSATED
// `error` is what rounding took from `total`, and goes in with the next term. It stays finite.
template <class T> HELPER void add_compensated(T &total, T &error, T term) {
  const T corrected = term + error, grown = total + corrected;
  const T lost = corrected - (grown - total);
  total = grown;
  error = lost - lost == 0 ? lost : 0;
}
#endif
"""
