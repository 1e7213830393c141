// The multiply itself, which finishes each strip while it is in the L1 cache.
#pragma once

#include "kernels/activations.h"
#include "kernels/conversions.h"

namespace mublaslt::host {
namespace {

// Everything but the activation, for a block at [row][col] of the output.
void writeSums(const float *sums, Index sumsLine, const Output &output,
               Index row, Index rows, Index col, Index cols) {
  const Output out = output;
  for (Index r = 0; r < rows; ++r) {
    auto combined = [&](Index c, auto read) {
      Floats value = read(sums + r * sumsLine + c) * out.alpha;
      if (out.addend)
        value +=
            read(out.addend + (row + r) * out.addendLine + col + c) * out.beta;
      return out.bias ? value + read(out.bias + col + c) : value;
    };
    float *to = out.data + (row + r) * out.line + col;
    Index c = 0;
    for (; c + kLanes <= cols; c += kLanes)
      store(to + c, combined(c, [](const float *from) { return load(from); }));
    if (Index rest = cols - c)
      storeSome(
          to + c,
          combined(c,
                   [rest](const float *from) { return loadSome(from, rest); }),
          rest);
  }
}

void finish(const Lines &sums, const Output &out) {
  constexpr Index kHotElements = 2048;
  Index step = sums.length < kHotElements ? kHotElements / sums.length : 1;
  for (Index row = 0; row < sums.lines; row += step) {
    Index rows = lesser(step, sums.lines - row);
    writeSums(static_cast<const float *>(sums.data) + row * sums.stride,
              sums.stride, out, row, rows, 0, sums.length);
    activateRows(out.activation, out.data + row * out.line, out.line, rows,
                 sums.length);
  }
}

#define EACH_SUM(r, v)                                                         \
  UNROLLED for (int r = 0; r < Rows; ++r)                                      \
      UNROLLED for (int v = 0; v < Vectors; ++v)

template <int Rows, int Vectors>
__attribute__((noinline)) void
multiplyTile(const float *x, Index xLine, const float *w, Index wStep,
             Index depth, const Output &out, Index row, Index col, Index cols) {
  float *to = out.data + row * out.line + col;
  const Index line = out.line;
  Floats sums[Rows][Vectors];
  EACH_SUM(r, v) {
    sums[r][v] = Floats{};
    __builtin_prefetch(to + r * line + v * kLanes, 1);
  }
#pragma GCC unroll 2
  for (Index k = 0; k < depth; ++k, w += wStep) {
    Floats weights[Vectors];
    UNROLLED for (int v = 0; v < Vectors; ++v) {
      weights[v] = load(w + v * kLanes);
    }
    EACH_SUM(r, v) { sums[r][v] += splat(x[r * xLine + k]) * weights[v]; }
  }
  if (cols < Vectors * kLanes) {
    alignas(64) float spilled[Rows][Vectors * kLanes];
    EACH_SUM(r, v) { store(spilled[r] + v * kLanes, sums[r][v]); }
    return writeSums(spilled[0], Vectors * kLanes, out, row, Rows, col, cols);
  }
  if (float alpha = out.alpha; alpha != 1) {
    EACH_SUM(r, v) { sums[r][v] *= alpha; }
  }
  if (out.addend) {
    const float *addend = out.addend + row * out.addendLine + col;
    EACH_SUM(r, v) {
      sums[r][v] += load(addend + r * out.addendLine + v * kLanes) * out.beta;
    }
  }
  if (out.bias) {
    EACH_SUM(r, v) { sums[r][v] += load(out.bias + col + v * kLanes); }
  }
  EACH_SUM(r, v) { store(to + r * line + v * kLanes, sums[r][v]); }
}

void multiply(const Lines &x, const Panels &w, Index cols, const Output &out) {
  for (Index row = 0, rows; row < x.lines; row += rows) {
    // Two even strips hide latency better than a full one and a thin one.
    Index left = x.lines - row;
    rows = left <= kStripRows ? left : lesser(kStripRows, (left + 1) / 2);
    const float *strip = static_cast<const float *>(x.data) + row * x.stride;
    withConstant<kStripRows>(rows, [&](auto height) {
      const float *panel = w.data;
      for (Index col = 0; col < cols; col += kPanelCols, panel += w.panel) {
        Index width = lesser(kPanelCols, cols - col);
        withConstant<kPanelVectors>(ceilDiv(width, kLanes), [&](auto vectors) {
          multiplyTile<decltype(height)::value, vectors.value>(
              strip, x.stride, panel, w.step, x.length, out, row, col, width);
        });
      }
    });
    activateRows(out.activation, out.data + row * out.line, out.line, rows,
                 cols);
  }
}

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

void dots(const Lines &x, const Lines &w, float *out, Index outLine) {
  withConstant<kMaxDotRows>(x.lines, [&](auto rows) {
    if (w.type == Type::F16)
      dotRows<Codec<Type::F16>, rows.value>(x, w, out, outLine);
    else if (w.type == Type::BF16)
      dotRows<Codec<Type::BF16>, rows.value>(x, w, out, outLine);
    else if (w.type == Type::I8)
      dotRows<Codec<Type::I8>, rows.value>(x, w, out, outLine);
    else
      dotRows<Codec<Type::F32>, rows.value>(x, w, out, outLine);
  });
}

#undef EACH_SUM

} // namespace
} // namespace mublaslt::host
