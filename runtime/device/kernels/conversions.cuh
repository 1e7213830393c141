// The scalar types of device code, and their conversions. The runtime's kernels
// and the compiler's both start with this text, so it includes no header.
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

template <class To, class From> HELPER To bits(From from) {
  union {
    From from;
    To to;
  } both;
  both.from = from;
  return both.to;
}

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
  u32 word = size < 0x400
                 ? bits<u32>((f32)size * 5.9604644775390625e-8f)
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
  u32 code = size < 0x38800000
                 ? bits<u32>(bits<f32>(size) + 0.5f) - 0x3F000000
                 : (size - 0x38000000 + 0xFFF + (size >> 13 & 1)) >> 13;
  code = size > 0x7F800000 ? 0x7E00 : code > 0x7C00 ? 0x7C00 : code;
  return code | (bits<u32>(value) >> 16 & 0x8000);
#endif
}
#endif
