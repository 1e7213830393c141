// Rearranging operands for the multiply.
#pragma once

#include "kernels/conversions.h"

namespace mublaslt::host {
namespace {

// Transposes kBlockLines lines of four elements.
#ifdef __AVX2__
constexpr int kBlockLines = 8;
ALWAYS_INLINE void transposeBlock(const float *from, Index stride, float *to,
                                  Index toLine) {
  __m256 v[4];
  UNROLLED for (int i = 0; i < 4; ++i) {
    v[i] = _mm256_insertf128_ps(
        _mm256_castps128_ps256(_mm_loadu_ps(from + i * stride)),
        _mm_loadu_ps(from + (i + 4) * stride), 1);
  }
  __m256 low01 = _mm256_unpacklo_ps(v[0], v[1]),
         high01 = _mm256_unpackhi_ps(v[0], v[1]);
  __m256 low23 = _mm256_unpacklo_ps(v[2], v[3]),
         high23 = _mm256_unpackhi_ps(v[2], v[3]);
  store(to, _mm256_shuffle_ps(low01, low23, 0x44));
  store(to + toLine, _mm256_shuffle_ps(low01, low23, 0xee));
  store(to + 2 * toLine, _mm256_shuffle_ps(high01, high23, 0x44));
  store(to + 3 * toLine, _mm256_shuffle_ps(high01, high23, 0xee));
}
#else
constexpr int kBlockLines = 4;
ALWAYS_INLINE void transposeBlock(const float *from, Index stride, float *to,
                                  Index toLine) {
  Floats v[4];
  UNROLLED for (int i = 0; i < 4; ++i) { v[i] = load(from + i * stride); }
  UNROLLED for (int i = 0; i < 4; ++i) {
    store(to + i * toLine, Floats{v[0][i], v[1][i], v[2][i], v[3][i]});
  }
}
#endif

void transposeFloats(const float *from, Index stride, Index lines, Index length,
                     float *to, Index toLine) {
  Index wholeLines = lines - lines % kBlockLines,
        wholeLength = length - length % 4;
  for (Index line = 0; line < wholeLines; line += kBlockLines)
    for (Index i = 0; i < wholeLength; i += 4) {
      // Four steps cross a cache line, and between them fetch a block's worth
      // further down. The hardware does not follow so many short streams.
      constexpr int kShare = kBlockLines / 4;
      const Index ahead = line + 2 * kBlockLines + i / 4 % 4 * kShare;
      UNROLLED for (int n = 0; n < kShare; ++n) {
        __builtin_prefetch(from + (ahead + n) * stride + i, 0, 2);
      }
      transposeBlock(from + line * stride + i, stride, to + i * toLine + line,
                     toLine);
    }
  for (Index line = wholeLength < length ? 0 : wholeLines; line < lines; ++line)
    for (Index i = line < wholeLines ? wholeLength : 0; i < length; ++i)
      to[i * toLine + line] = from[line * stride + i];
}

// Twice as fast as transposeFloats if the lines are near, since it goes by
// whole cache lines on both sides and fetches nothing.
void packCachedPanel(const float *from, Index stride, Index depth, float *to) {
  Index k = 0;
  for (; k + kLineFloats <= depth; k += kLineFloats)
    for (int line = 0; line < kPanelCols; line += kBlockLines) {
      UNROLLED for (int i = 0; i < kLineFloats; i += 4) {
        transposeBlock(from + line * stride + k + i, stride,
                       to + (k + i) * kPanelCols + line, kPanelCols);
      }
    }
  transposeFloats(from + k, stride, kPanelCols, depth - k, to + k * kPanelCols,
                  kPanelCols);
}

void transpose(const Lines &from, float *to, Index toLine) {
  if (from.type == Type::F32)
    return transposeFloats(static_cast<const float *>(from.data), from.stride,
                           from.lines, from.length, to, toLine);
  constexpr Index kRun = 256;
  alignas(64) float wide[kBlockLines * kRun];
  for (Index line = 0; line < from.lines; line += kBlockLines)
    for (Index i = 0; i < from.length; i += kRun) {
      Lines part = {static_cast<const char *>(from.data) +
                        (line * from.stride + i) * sizeOf(from.type),
                    from.type, from.stride,
                    lesser(kBlockLines, from.lines - line),
                    lesser(kRun, from.length - i)};
      widen(part, wide, kRun);
      transposeFloats(wide, kRun, part.lines, part.length,
                      to + i * toLine + line, toLine);
    }
}

void spread(const Lines &source, float *to, Index panel) {
  withCodec(source.type, [from = source, to, panel](auto codec) {
    for (Index line = 0; line < from.lines; ++line) {
      const char *in = codec.lineOf(from, line);
      float *out = to + line * kPanelCols;
      Index rest = from.length;
      for (; rest >= kPanelCols; rest -= kPanelCols, out += panel) {
        UNROLLED for (int v = 0; v < kPanelVectors;
                      ++v, in += kLanes * codec.kBytes) {
          store(out + v * kLanes, codec.widen(in));
        }
      }
      for (; rest > 0;
           rest -= kLanes, out += kLanes, in += kLanes * codec.kBytes)
        store(out,
              rest >= kLanes ? codec.widen(in) : codec.widenSome(in, rest));
    }
  });
}

} // namespace
} // namespace mublaslt::host
