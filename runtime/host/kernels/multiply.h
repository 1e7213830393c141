// The multiply itself, which finishes each tile as it leaves the registers.
#pragma once

#include "kernels/activations.h"
#include "kernels/tile_sums.h"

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

// Stepping a pointer that the compiler cannot see through costs one add a row.
// It would otherwise keep every row's offset, on the stack.
#define EACH_ROW(r, pointer, line)                                             \
  UNROLLED for (int r = 0; r < Rows; ++r, pointer = opaque(pointer + line))

template <class T> ALWAYS_INLINE T *opaque(T *pointer) {
  asm("" : "+r"(pointer));
  return pointer;
}

template <int Rows, int Vectors>
ALWAYS_INLINE void prefetchTile(const float *corner, Index line) {
  EACH_ROW(r, corner, line) {
    UNROLLED for (int at = Vectors * kLanes - 1; at > 0; at -= kLineFloats) {
      __builtin_prefetch(corner + at, 1);
    }
  }
}

template <int Rows, int Vectors, bool Bare>
ALWAYS_INLINE void writeTile(TileSums &sums, const Output &out, Index col) {
  if (!Bare && out.addend) {
    const float *addend = out.addend + col;
    EACH_ROW(r, addend, out.addendLine) {
      UNROLLED for (int v = 0; v < Vectors; ++v) {
        sums[r][v] += load(addend + v * kLanes) * out.beta;
      }
    }
  }
  if (out.bias) {
    EACH_SUM(r, v) { sums[r][v] += load(out.bias + col + v * kLanes); }
  }
  float *to = out.data + col;
  const Index line = out.line;
  if (out.activation == Activation::Relu) {
    EACH_SUM(r, v) { sums[r][v] = relu(sums[r][v]); }
  } else if (out.activation != Activation::None) {
    alignas(64) float values[Rows][Vectors * kLanes];
    EACH_SUM(r, v) { store(values[r] + v * kLanes, sums[r][v]); }
    return withGate(out.activation, [&](auto form) {
      writeGated<decltype(form)::value, Rows, Vectors>(*values, to, line);
    });
  }
  EACH_ROW(r, to, line) {
    UNROLLED for (int v = 0; v < Vectors; ++v) {
      store(to + v * kLanes, sums[r][v]);
    }
  }
}

// Rows of X, and what they make with panels of W.
struct Strip {
  const float *x;
  Index xLine, depth;
  Panels w;
  Output out;

  void moveDown(Index rows) {
    x += rows * xLine;
    out.moveDown(rows);
  }
};

// `panels` tiles from column `col` on, each Vectors wide. They take turns to
// fetch AheadLines of the Rows lines at `next`. A Bare strip has no addend and
// no use for the prefetcher.
template <int Rows, int Vectors, int AheadLines = 2, bool Bare = false>
__attribute__((noinline)) void multiplyStrip(const Strip &strip, Index col,
                                             Index panels, const Ahead next,
                                             Prefetcher &prefetcher) {
  const Output &out = strip.out;
  const float *panel = strip.w.data + col / kPanelCols * strip.w.panel;
  // A shallow tile is over before its own output could arrive.
  const float *written = out.data + (strip.depth < 128) * Rows * out.line;
  const bool readsAddend = !Bare && out.addend && out.addend != out.data;
  Ahead ahead = next;
  for (; panels; --panels, col += kPanelCols) {
    if (!Bare)
      prefetcher.step();
    prefetchTile<Rows, Vectors>(written + col, out.line);
    if (readsAddend)
      prefetchTile<Rows, Vectors>(out.addend + col, out.addendLine);
    TileSums sums;
    sumTile<Rows, Vectors, AheadLines>(sums, strip.x, strip.xLine, panel,
                                       strip.depth, out.alpha, ahead);
    writeTile<Rows, Vectors, Bare>(sums, out, col);
    panel += strip.w.panel;
    ahead.data += AheadLines * next.line;
    if (ahead.data >= next.data + Rows * next.line)
      ahead = next;
  }
}

// The `cols` columns after the last whole panel, which start at `col`.
template <int Rows>
void multiplyRest(const Strip &strip, Index col, Index cols, const Ahead &next,
                  Prefetcher &prefetcher) {
  withConstant<kPanelVectors>(ceilDiv(cols, kLanes), [&](auto vectors) {
    if (cols % kLanes == 0)
      return multiplyStrip<Rows, vectors.value>(strip, col, 1, next,
                                                prefetcher);
    alignas(64) float sums[Rows * kPanelCols];
    const Panels last = {strip.w.data + col / kPanelCols * strip.w.panel, 0};
    multiplyStrip<Rows, vectors.value>(
        {strip.x, strip.xLine, strip.depth, last, {sums, kPanelCols}}, 0, 1,
        next, prefetcher);
    writeSums(sums, kPanelCols, strip.out, 0, Rows, col, cols);
    activateRows(strip.out.activation, strip.out.data + col, strip.out.line,
                 Rows, cols);
  });
}

// The version of multiplyStrip with the least to do beside the arithmetic.
auto *multiplierOfFullStrips(const Strip &strip, Index panels,
                             const Upcoming &upcoming) {
  // Such strips are over too soon for the hardware to fetch a row that we miss.
  if (strip.depth <= 128)
    return multiplyStrip<kStripRows, kPanelVectors, 3>;
  if (panels >= kStripRows && !strip.out.addend && !upcoming.count)
    return multiplyStrip<kStripRows, kPanelVectors, 1, true>;
  return multiplyStrip<kStripRows, kPanelVectors>;
}

void multiply(const Lines &x, const Panels &w, Index cols, const Output &out,
              const Upcoming &upcoming) {
  Prefetcher prefetcher(upcoming, ceilDiv(x.lines, kStripRows) *
                                      ceilDiv(cols, kPanelCols));
  const Index panels = cols / kPanelCols, rest = cols % kPanelCols;
  Strip strip = {static_cast<const float *>(x.data), x.stride, x.length, w,
                 out};
  const auto multiplyFull = multiplierOfFullStrips(strip, panels, upcoming);
  for (Index left = x.lines, rows; left; left -= rows) {
    // Two even strips hide latency better than a full one and a thin one.
    rows = left <= kStripRows ? left : lesser(kStripRows, (left + 1) / 2);
    // Otherwise a strip's first tile waits for memory, and a narrow task has
    // few others.
    const Ahead next = {strip.x + rows * x.stride, x.stride};
    withConstant<kStripRows>(rows, [&](auto height) {
      constexpr int kRows = decltype(height)::value;
      if (panels)
        (kRows == kStripRows
             ? multiplyFull
             : multiplyStrip<kRows, kPanelVectors>)(strip, 0, panels, next,
                                                    prefetcher);
      if (rest)
        multiplyRest<kRows>(strip, cols - rest, rest, next, prefetcher);
    });
    strip.moveDown(rows);
  }
}

#undef EACH_ROW

} // namespace
} // namespace mublaslt::host
