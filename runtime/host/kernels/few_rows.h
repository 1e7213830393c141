// Products with so few rows that reading W is all they cost, so it is not
// packed.
#pragma once

#include "kernels/conversions.h"

namespace mublaslt::host {
namespace {

// Here a vector runs along the depth, and there is one for each line of `w`.
template <class Codec, int Rows, int Vectors>
ALWAYS_INLINE void dotTile(const Lines &x, const Lines &w, Index col,
                           float *out, Index outLine) {
  const float *rows = static_cast<const float *>(x.data);
  Floats sums[Rows][Vectors];
  EACH_SUM(r, v) { sums[r][v] = Floats{}; }
  Index k = 0;
  for (; k + kLanes <= x.length; k += kLanes) {
    EACH_SUM(r, v) {
      sums[r][v] += load(rows + r * x.stride + k) *
                    Codec::widen(Codec::lineOf(w, col + v) + k * Codec::kBytes);
    }
  }
  if (Index rest = x.length - k) {
    Floats weights[Vectors];
    UNROLLED for (int v = 0; v < Vectors; ++v) {
      weights[v] =
          Codec::widenSome(Codec::lineOf(w, col + v) + k * Codec::kBytes, rest);
    }
    EACH_SUM(r, v) {
      sums[r][v] += loadSome(rows + r * x.stride + k, rest) * weights[v];
    }
  }
  EACH_SUM(r, v) { out[r * outLine + col + v] = sumLanes<kLanes>(sums[r][v]); }
}

template <class Codec, int Rows>
void dotRows(const Lines &x, const Lines &w, float *out, Index outLine) {
  constexpr int kLines = Rows <= 2 || kLanes == 16 ? 4 : 6 - Rows;
  Index col = 0;
  for (; col + kLines <= w.lines; col += kLines)
    dotTile<Codec, Rows, kLines>(x, w, col, out, outLine);
  for (; col < w.lines; ++col)
    dotTile<Codec, Rows, 1>(x, w, col, out, outLine);
}

// Adds to `out` the `Count` lines of `w` from `k` on, weighted by `x`.
template <class Codec, int Rows, int Count>
ALWAYS_INLINE void addLines(const Lines &x, const Lines &w, Index k, float *out,
                            Index outLine) {
  const Index cols = w.length, stride = w.stride * Codec::kBytes;
  const char *first = Codec::lineOf(w, k);
  Floats weights[Rows][Count];
  UNROLLED for (int r = 0; r < Rows; ++r)
      UNROLLED for (int i = 0; i < Count; ++i) {
    weights[r][i] =
        splat(static_cast<const float *>(x.data)[r * x.stride + k + i]);
  }
  auto addVector = [&](Index col, auto read) __attribute__((always_inline)) {
    Floats sums[Rows] = {};
    UNROLLED for (int i = 0; i < Count; ++i) {
      Floats values = read(first + i * stride + col * Codec::kBytes);
      UNROLLED for (int r = 0; r < Rows; ++r) {
        sums[r] += weights[r][i] * values;
      }
    }
    UNROLLED for (int r = 0; r < Rows; ++r) {
      store(out + r * outLine + col, load(out + r * outLine + col) + sums[r]);
    }
  };
  Index col = 0;
  for (; col + kLanes <= cols; col += kLanes)
    addVector(col, [](const char *from) { return Codec::widen(from); });
  if (col < cols)
    addVector(col, [&](const char *from) {
      return Codec::widenSome(from, cols - col);
    });
}

// Rows of `out` have room for whole vectors.
template <class Codec, int Rows>
void weightRows(const Lines &x, const Lines &w, float *out, Index outLine) {
  constexpr int kLines = 8;
  for (int r = 0; r < Rows; ++r)
    std::memset(out + r * outLine, 0,
                roundUp(w.length, kLanes) * sizeof(float));
  Index k = 0;
  for (; k + kLines <= w.lines; k += kLines)
    addLines<Codec, Rows, kLines>(x, w, k, out, outLine);
  for (; k < w.lines; ++k)
    addLines<Codec, Rows, 1>(x, w, k, out, outLine);
}

template <class F>
ALWAYS_INLINE void withRowsAndCodec(Index rows, Type type, const F &f) {
  withConstant<kFewRows>(rows, [&](auto count) {
    switch (type) {
    case Type::F16:
      return f(count, Codec<Type::F16>());
    case Type::BF16:
      return f(count, Codec<Type::BF16>());
    case Type::I8:
      return f(count, Codec<Type::I8>());
    default:
      return f(count, Codec<Type::F32>());
    }
  });
}

void dots(const Lines &x, const Lines &w, float *out, Index outLine) {
  withRowsAndCodec(x.lines, w.type, [&](auto rows, auto codec) {
    dotRows<decltype(codec), rows.value>(x, w, out, outLine);
  });
}

void weightedSums(const Lines &x, const Lines &w, float *out, Index outLine) {
  withRowsAndCodec(x.lines, w.type, [&](auto rows, auto codec) {
    weightRows<decltype(codec), rows.value>(x, w, out, outLine);
  });
}

} // namespace
} // namespace mublaslt::host
