// Between f32 and the types that are no wider.
#pragma once

#include "kernels/vector.h"

namespace mublaslt::host {
namespace {

template <class Element> ALWAYS_INLINE Ints loadIntegers(const void *from) {
#if defined(__AVX512F__)
  if constexpr (sizeof(Element) == 2)
    return Ints(_mm512_maskz_cvtepu16_epi32(0xffff, load<__m256i>(from)));
  else if constexpr (Element(-1) < 0)
    return Ints(_mm512_maskz_cvtepi8_epi32(0xffff, load<__m128i>(from)));
  else
    return Ints(_mm512_maskz_cvtepu8_epi32(0xffff, load<__m128i>(from)));
#elif defined(__AVX2__)
  if constexpr (sizeof(Element) == 2)
    return Ints(_mm256_cvtepu16_epi32(load<__m128i>(from)));
  else if constexpr (Element(-1) < 0)
    return Ints(_mm256_cvtepi8_epi32(_mm_loadu_si64(from)));
  else
    return Ints(_mm256_cvtepu8_epi32(_mm_loadu_si64(from)));
#else
  return __builtin_convertvector(
      load<typename VectorOf<Element, kLanes>::type>(from), Ints);
#endif
}

template <class Element>
ALWAYS_INLINE void storeIntegers(void *to, Ints value) {
  store(to, __builtin_convertvector(value,
                                    typename VectorOf<Element, kLanes>::type));
}

// `Top` is the code that overflow gives, and codes from `FirstSpecial` up are
// not finite.
template <class Element, int Mantissa, int Bias, int Top, int FirstSpecial>
struct SmallFloat {
  static constexpr int kShift = 23 - Mantissa,
                       kSignShift = 32 - 8 * sizeof(Element);
  static constexpr int kRebias = (127 - Bias) << 23,
                       kNan = (1 << (8 * sizeof(Element) - 1)) - 1;
  static constexpr float kUlp = 1.0f / (1 << (Bias - 1 + Mantissa));

  static ALWAYS_INLINE Floats widen(const void *from) {
    Ints raw = loadIntegers<Element>(from), code = raw & kNan;
    Ints subnormal = Ints(__builtin_convertvector(code, Floats) * kUlp);
    Ints bits = code < (1 << Mantissa) ? subnormal : (code << kShift) + kRebias;
    bits = code >= FirstSpecial ? bits | 0x7f800000 : bits;
    return Floats(Bits(bits) | Bits(raw ^ code) << kSignShift);
  }

  static ALWAYS_INLINE void narrow(void *to, Floats value) {
    Floats size = magnitude(value), rounder = splat(kUlp * (1 << 23));
    Ints bits = Ints(size);
    Ints code =
        (bits - kRebias + ((1 << (kShift - 1)) - 1) + (bits >> kShift & 1)) >>
        kShift;
    code = size < kUlp * (1 << Mantissa) ? Ints(size + rounder) - Ints(rounder)
                                         : code;
    code = code < Top ? code : Top + Ints{};
    code = value == value ? code : kNan + Ints{};
    storeIntegers<Element>(
        to, code | Ints((Bits(value) ^ Bits(size)) >> kSignShift));
  }
};

template <class Element, int Least, int Most> struct Integer {
  static ALWAYS_INLINE Floats widen(const void *from) {
    if constexpr (sizeof(Element) == 4)
      return __builtin_convertvector(load<Ints>(from), Floats);
    else
      return __builtin_convertvector(loadIntegers<Element>(from), Floats);
  }

  static ALWAYS_INLINE void narrow(void *to, Floats value) {
    constexpr float kAllWhole = 1 << 23;
    Floats rounder = value < 0.0f ? splat(-kAllWhole) : splat(kAllWhole);
    value = magnitude(value) < kAllWhole ? value + rounder - rounder : value;
    Ints inside = (value > float(Least)) & (value < float(Most));
    Ints whole = __builtin_convertvector(inside ? value : Floats{}, Ints);
    whole = value >= float(Most) ? Most + Ints{} : whole;
    storeIntegers<Element>(to, value <= float(Least) ? Least + Ints{} : whole);
  }
};

template <Type T> struct Format;

template <> struct Format<Type::F32> {
  static ALWAYS_INLINE Floats widen(const void *from) { return load(from); }
  static ALWAYS_INLINE void narrow(void *to, Floats value) { store(to, value); }
};

template <> struct Format<Type::BF16> {
  static ALWAYS_INLINE Floats widen(const void *from) {
    return Floats(Bits(loadIntegers<uint16_t>(from)) << 16);
  }
  static ALWAYS_INLINE void narrow(void *to, Floats value) {
    Bits bits = Bits(value);
    bits = value == value ? bits + 0x7fff + (bits >> 16 & 1) : bits | 0x400000;
    storeIntegers<uint16_t>(to, Ints(bits >> 16));
  }
};

#if defined(__AVX512F__)
template <> struct Format<Type::F16> {
  static ALWAYS_INLINE Floats widen(const void *from) {
    return _mm512_maskz_cvtph_ps(0xffff, load<__m256i>(from));
  }
  static ALWAYS_INLINE void narrow(void *to, Floats value) {
    store(to, _mm512_maskz_cvtps_ph(0xffff, value, _MM_FROUND_TO_NEAREST_INT));
  }
};
#elif defined(__AVX2__)
template <> struct Format<Type::F16> {
  static ALWAYS_INLINE Floats widen(const void *from) {
    return _mm256_cvtph_ps(load<__m128i>(from));
  }
  static ALWAYS_INLINE void narrow(void *to, Floats value) {
    store(to, _mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
  }
};
#else
template <>
struct Format<Type::F16> : SmallFloat<uint16_t, 10, 15, 0x7c00, 0x7c00> {};
#endif
template <>
struct Format<Type::E4M3> : SmallFloat<uint8_t, 3, 7, 0x7e, 0x7f> {};
template <>
struct Format<Type::E5M2> : SmallFloat<uint8_t, 2, 15, 0x7b, 0x7c> {};
template <> struct Format<Type::I8> : Integer<int8_t, -128, 127> {};
template <> struct Format<Type::U8> : Integer<uint8_t, 0, 255> {};
template <>
struct Format<Type::I32> : Integer<int32_t, INT32_MIN, INT32_MAX> {};

template <Type T> struct Codec : Format<T> {
  static constexpr Index kBytes = sizeOf(T);

  static ALWAYS_INLINE Floats widenSome(const char *from, Index count) {
    if constexpr (T == Type::F32)
      return loadSome(reinterpret_cast<const float *>(from), count);
    char padded[kLanes * kBytes] = {};
    std::memcpy(padded, from, count * kBytes);
    return Format<T>::widen(padded);
  }

  static ALWAYS_INLINE const char *lineOf(const Lines &lines, Index index) {
    return static_cast<const char *>(lines.data) +
           index * lines.stride * kBytes;
  }
};

template <class F> ALWAYS_INLINE void withCodec(Type type, const F &f) {
  switch (type) {
  case Type::F16:
    return f(Codec<Type::F16>());
  case Type::BF16:
    return f(Codec<Type::BF16>());
  case Type::E4M3:
    return f(Codec<Type::E4M3>());
  case Type::E5M2:
    return f(Codec<Type::E5M2>());
  case Type::I8:
    return f(Codec<Type::I8>());
  case Type::U8:
    return f(Codec<Type::U8>());
  case Type::I32:
    return f(Codec<Type::I32>());
  default:
    return f(Codec<Type::F32>());
  }
}

void widen(const Lines &source, float *to, Index toLine) {
  withCodec(source.type, [from = source, to, toLine](auto codec) {
    for (Index line = 0; line < from.lines; ++line) {
      const char *in = codec.lineOf(from, line);
      float *out = to + line * toLine;
      Index i = 0;
      for (; i + kLanes <= from.length; i += kLanes)
        store(out + i, codec.widen(in + i * codec.kBytes));
      if (Index rest = from.length - i)
        storeSome(out + i, codec.widenSome(in + i * codec.kBytes, rest), rest);
    }
  });
}

void narrow(const float *from, Index count, Type type, void *to) {
  withCodec(type, [=](auto codec) {
    char *out = static_cast<char *>(to);
    Index i = 0;
    for (; i + kLanes <= count; i += kLanes)
      codec.narrow(out + i * codec.kBytes, load(from + i));
    if (Index rest = count - i) {
      char padded[sizeof(Floats)];
      codec.narrow(padded, loadSome(from + i, rest));
      std::memcpy(out + i * codec.kBytes, padded, rest * codec.kBytes);
    }
  });
}

} // namespace
} // namespace mublaslt::host
