// The multiply itself, which finishes each strip while it is in the L1 cache.
#pragma once

#include "kernels/activations.h"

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

// Spreads prefetches over a number of steps.
class Prefetcher {
public:
  Prefetcher(const Upcoming &upcoming, Index steps)
      : next(upcoming.regions), end(next + upcoming.count) {
    for (const Lines *region = next; region != end; ++region)
      perStep += region->lines *
                 ceilDiv(region->length * sizeOf(region->type), kCacheLine);
    perStep = perStep ? lesser(kMostInFlight, ceilDiv(perStep, steps)) : 0;
  }

  ALWAYS_INLINE void step() {
    for (Index i = 0; i < perStep && (lines || startRegion()); ++i) {
      __builtin_prefetch(line + offset, 0, 2);
      if ((offset += kCacheLine) >= length)
        offset = 0, line += stride, --lines;
    }
  }

private:
  ALWAYS_INLINE bool startRegion() {
    if (next == end)
      return false;
    line = static_cast<const char *>(next->data);
    stride = next->stride * sizeOf(next->type),
    length = next->length * sizeOf(next->type);
    return (lines = next++->lines);
  }

  static constexpr Index kCacheLine = 64, kMostInFlight = 48;
  const Lines *next, *end;
  const char *line = nullptr;
  Index stride = 0, length = 0, lines = 0, offset = 0, perStep = 0;
};

template <int Rows, int Vectors>
__attribute__((noinline)) void
multiplyTile(const float *x, Index xLine, const float *w, Index depth,
             const Output &out, Index row, Index col, Index cols) {
  float *to = out.data + row * out.line + col;
  const Index line = out.line;
  Floats sums[Rows][Vectors];
  EACH_SUM(r, v) {
    sums[r][v] = Floats{};
    // A shallow tile is over before its own output could arrive.
    __builtin_prefetch(to + (r + (depth < 128) * Rows) * line + v * kLanes, 1);
  }
  if (out.addend && out.addend != out.data) {
    EACH_SUM(r, v) {
      __builtin_prefetch(out.addend + (row + r) * out.addendLine + col +
                         v * kLanes);
    }
  }
  // Tiles take turns to fetch half of the next strip of X. Without that, a
  // strip's first tile waits for memory, and a narrow task has few others.
  constexpr int kHalf = (Rows + 1) / 2, kLineFloats = 16;
  const float *ahead = x + (Rows + col / kPanelCols % 2 * kHalf) * xLine;
  for (Index k = 0; k < depth;) {
    UNROLLED for (int r = 0; r < kHalf; ++r) {
      __builtin_prefetch(ahead + r * xLine + k, 0, 2);
    }
    const Index end = lesser(depth, k + kLineFloats);
#pragma GCC unroll 2
    for (; k < end; ++k, w += kPanelCols) {
      Floats weights[Vectors];
      UNROLLED for (int v = 0; v < Vectors; ++v) {
        weights[v] = load(w + v * kLanes);
      }
      EACH_SUM(r, v) { sums[r][v] += splat(x[r * xLine + k]) * weights[v]; }
    }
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

void multiply(const Lines &x, const Panels &w, Index cols, const Output &out,
              const Upcoming &upcoming) {
  Prefetcher prefetcher(upcoming, ceilDiv(x.lines, kStripRows) *
                                      ceilDiv(cols, kPanelCols));
  for (Index row = 0, rows; row < x.lines; row += rows) {
    // Two even strips hide latency better than a full one and a thin one.
    Index left = x.lines - row;
    rows = left <= kStripRows ? left : lesser(kStripRows, (left + 1) / 2);
    const float *strip = static_cast<const float *>(x.data) + row * x.stride;
    withConstant<kStripRows>(rows, [&](auto height) {
      const float *panel = w.data;
      for (Index col = 0; col < cols; col += kPanelCols, panel += w.panel) {
        prefetcher.step();
        Index width = lesser(kPanelCols, cols - col);
        withConstant<kPanelVectors>(ceilDiv(width, kLanes), [&](auto vectors) {
          multiplyTile<decltype(height)::value, vectors.value>(
              strip, x.stride, panel, x.length, out, row, col, width);
        });
      }
    });
    activateRows(out.activation, out.data + row * out.line, out.line, rows,
                 cols);
  }
}

} // namespace
} // namespace mublaslt::host
