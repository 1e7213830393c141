#include "core/reductions.h"

#include "core/scales.h"
#include "core/tasks.h"

#include <numeric>
#include <vector>

namespace mublaslt::host {
namespace {

// Both sums add halves of the depth, so their error grows only with its
// logarithm. This one reads across lines that lie side by side.
template <class T>
void sumAcross(const Operand &from, Index batch, Index line, Index lines,
               Index start, Index end, double *totals) {
  constexpr Index kSumsInT = 16;
  if (end - start > kSumsInT) {
    const Index middle = start + roundUp((end - start) / 2, kSumsInT);
    double later[kRun];
    sumAcross<T>(from, batch, line, lines, start, middle, totals);
    sumAcross<T>(from, batch, line, lines, middle, end, later);
    for (Index i = 0; i < lines; ++i)
      totals[i] += later[i];
    return;
  }
  T partial[kRun], values[kRun];
  std::fill_n(partial, lines, T{0});
  for (Index k = start; k < end; ++k) {
    readRun(addressOf(from, batch, line, k), from.type, from.line, lines,
            values);
    for (Index i = 0; i < lines; ++i)
      partial[i] += values[i];
  }
  std::copy_n(partial, lines, totals);
}

template <class T>
double sumAlong(const Operand &from, Index batch, Index line, Index start,
                Index end) {
  const Index count = end - start;
  if (count > kRun) {
    const Index middle = start + roundUp(count / 2, kRun);
    return sumAlong<T>(from, batch, line, start, middle) +
           sumAlong<T>(from, batch, line, middle, end);
  }
  T values[kRun];
  readRun(addressOf(from, batch, line, start), from.type, from.step, count,
          values);
  constexpr Index kLanes = 16;
  std::fill(values + count, values + roundUp(count, kLanes), T{0});
  double lanes[kLanes] = {};
  for (Index i = 0; i < count; i += kLanes)
    for (Index lane = 0; lane < kLanes; ++lane)
      lanes[lane] += values[i + lane];
  return std::accumulate(lanes, lanes + kLanes, 0.0);
}

template <class T>
void sumLines(const Problem &p, const Operand &from, Index lines, Index depth) {
  constexpr Index kLinesPerTask = kRun;
  Index groups = ceilDiv(lines, kLinesPerTask), batches = p.product.batches;
  int threads = threadsFor(16.0 * batches * lines * depth, p.threadLimit);
  parallelForEach(threads, batches * groups, [&](Index task) {
    Index batch = task / groups, line = task % groups * kLinesPerTask;
    Index count = std::min(kLinesPerTask, lines - line);
    double totals[kLinesPerTask] = {};
    if (from.step != 1 || depth == 0)
      sumAcross<T>(from, batch, line, count, 0, depth, totals);
    else
      for (Index i = 0; i < count; ++i)
        totals[i] = sumAlong<T>(from, batch, line + i, 0, depth);
    writeRun(totals, count, p.bias.type, 1, p.bias.at(batch, 0, line));
  });
}

float largestFinite(Type type) {
  return type == Type::E4M3 ? 448 : type == Type::E5M2 ? 57344 : 127;
}

// Calls f(batch, row, col, values, count) on runs that lie within one block.
template <class F>
void forEachBlockRun(const Problem &p, const Grid &result, Index block,
                     const F &f) {
  const Product &size = p.product;
  ScaleLayout given(p.scaleD.mode, size.rows, size.cols);
  Index step = std::min(block, kRun);
  for (Index batch = 0; batch < size.batches; ++batch)
    for (Index row = 0; row < size.rows; ++row)
      for (Index col = 0; col < size.cols; col += step) {
        float values[kRun];
        Index count = std::min(step, size.cols - col);
        readRun(result.at(batch, row, col), result.type, 1, count, values);
        if (p.scaleD.data)
          given.apply(p.scaleD.data, batch, row, col, values, count);
        f(batch, row, col, values, count);
      }
}

} // namespace

void writeBiasGradient(const Problem &p, const Grid &result) {
  const Product &size = p.product;
  auto sum = p.isDouble() ? sumLines<double> : sumLines<float>;
  if (p.biasRole == BiasRole::GradientOfW)
    sum(p, size.w, size.cols, size.depth);
  else if (p.biasRole == BiasRole::GradientOfX)
    sum(p, size.x, size.rows, size.depth);
  else
    sum(p, {result.data, result.type, result.col, result.row, result.batch},
        size.cols, size.rows);
}

void quantiseResult(const Problem &p, const Grid &result) {
  ScaleLayout layout(p.scaleOut.mode, p.product.rows, p.product.cols);
  std::vector<float> largest(layout.count(p.product.batches));
  forEachBlockRun(
      p, result, layout.blockLength(),
      [&](Index batch, Index row, Index col, float *values, Index count) {
        float &known = largest[layout.indexOf(batch, row, col)];
        const float both[] = {known, largestMagnitude(values, count)};
        known = largestMagnitude(both, 2);
      });
  for (size_t i = 0; i < largest.size(); ++i)
    layout.write(p.scaleOut.data, i, largest[i] / largestFinite(p.d.type));
  forEachBlockRun(
      p, result, layout.blockLength(),
      [&](Index batch, Index row, Index col, float *values, Index count) {
        float scale =
            layout.read(p.scaleOut.data, layout.indexOf(batch, row, col));
        for (Index i = 0; i < count; ++i)
          values[i] = scale == 0 ? 0 : values[i] / scale;
        writeRun(values, count, p.d.type, p.d.col, p.d.at(batch, row, col));
      });
}

} // namespace mublaslt::host
