#include "core/epilogue.h"

#include "core/elements.h"
#include "core/exact_epilogue.h"
#include "core/reductions.h"
#include "core/scales.h"

#include <algorithm>
#include <cmath>

namespace mublaslt::host {

static void activate(Activation activation, float *values, Index count) {
  kernels().activate(activation, values, count);
}

static void scaleBySlope(Activation gelu, const float *inputs, float *values,
                         Index count) {
  kernels().scaleBySlope(gelu, inputs, values, count);
}

namespace {

double coefficientAt(const Grid &grid, Index batch) {
  return grid.data ? readReal(grid.at(batch, 0, 0), grid.type) : 0;
}

uint8_t *maskAt(const Grid &aux, const Tile &run) {
  return static_cast<uint8_t *>(aux.data) +
         (run.batch * aux.batch + run.row * aux.row + run.col) / 8;
}

bool isPlainF32(const Grid &grid) {
  return grid.type == Type::F32 && grid.col == 1;
}

// Alpha with the scalar scales of X and W.
float wholeFactor(const Problem &p) {
  return float(coefficientAt(p.alpha, 0)) * p.scaleX.scalar() *
         p.scaleW.scalar();
}

bool canFuse(const Problem &p) {
  bool onlyScalarScales = !p.scaleX.isVector() && !p.scaleW.isVector() &&
                          !p.scaleC.data && !p.scaleD.data && !p.scaleOut.data;
  // Kernels apply alpha to partial sums, which an infinity would turn into NaN.
  bool simpleFactors = p.alpha.col == 0 && p.beta.col == 0 &&
                       p.alpha.batch == 0 && std::isfinite(wholeFactor(p));
  bool sumsAreF32 =
      p.compute != Compute::F16 && p.compute != Compute::I32 && !p.isDouble();
  return isPlainF32(p.d) && (!p.c.data || isPlainF32(p.c)) &&
         (p.biasRole != BiasRole::Add || isPlainF32(p.bias)) && sumsAreF32 &&
         onlyScalarScales && simpleFactors && !p.usesAux && !p.amaxD &&
         p.fill == Fill::Full;
}

template <class T> void multiply(T *values, Index count, T factor) {
  for (Index i = 0; factor != 1 && i < count; ++i)
    values[i] *= factor;
}

template <class T>
void multiply(T *values, Index count, const void *factors, Type type) {
  T wide[kRun];
  readRun(factors, type, 1, count, wide);
  for (Index i = 0; i < count; ++i)
    values[i] *= wide[i];
}

template <class T> void add(T *values, const T *terms, Index count) {
  for (Index i = 0; i < count; ++i)
    values[i] += terms[i];
}

template <class T>
void raiseLargest(std::atomic<uint64_t> &largest, const T *values,
                  Index count) {
  const auto bits = bitCast<uint64_t, double>(largestMagnitude(values, count));
  uint64_t known = largest.load(std::memory_order_relaxed);
  while (bits > known && !largest.compare_exchange_weak(known, bits)) {
  }
}

void writeLargest(uint64_t bits, Type type, void *to) {
  const auto size = bitCast<double>(bits);
  if (to)
    writeRun(&size, 1, type, 1, to);
}

// A run is a tile of one row and at most kRun columns.
template <class T, class F>
void forEachRun(const Problem &p, const Tile &tile, T *sums, Index line,
                const F &f) {
  Index parts = isComplex(p.d.type) ? 2 : 1;
  for (Index row = tile.row; row < tile.row + tile.rows; ++row, sums += line) {
    Index first = tile.col / parts, begin = first,
          end = first + tile.cols / parts;
    if (p.fill == Fill::Lower)
      begin = std::max(begin, row);
    if (p.fill == Fill::Upper)
      end = std::min(end, row + 1);
    for (Index col = begin; col < end; col += kRun)
      f(Tile{tile.batch, row, 1, col, std::min(kRun, end - col)},
        sums + (col - first) * parts);
  }
}

template <class T>
void applyScale(const Problem &p, const Scale &scale, const Tile &run,
                T *values) {
  if (scale.isBlocked())
    ScaleLayout(scale.mode, p.product.rows, p.product.cols)
        .apply(scale.data, run.batch, run.row, run.col, values, run.cols);
  else
    multiply<T>(values, run.cols, scale.scalar());
}

template <class T> void addTerms(const Problem &p, const Tile &run, T *values) {
  T factor = T(p.scaleX.scalar()) * p.scaleW.scalar(), terms[kRun];
  if (p.scaleX.isVector())
    factor *= static_cast<const float *>(p.scaleX.data)[run.row];
  if (p.scaleW.isVector())
    multiply(values, run.cols,
             static_cast<const float *>(p.scaleW.data) + run.col, Type::F32);
  if (p.alpha.col)
    multiply(values, run.cols, p.alpha.at(run), p.alpha.type);
  else
    factor *= T(coefficientAt(p.alpha, run.batch));
  multiply(values, run.cols, factor);

  if (T beta = p.beta.col ? 1 : coefficientAt(p.beta, run.batch); beta != 0) {
    readRun(p.c.at(run), p.c.type, p.c.col, run.cols, terms);
    applyScale(p, p.scaleC, run, terms);
    if (p.beta.col)
      multiply(terms, run.cols, p.beta.at(run), p.beta.type);
    multiply(terms, run.cols, beta);
    add(values, terms, run.cols);
  }
  if (p.biasRole == BiasRole::Add) {
    readRun(p.bias.at(run), p.bias.type, 1, run.cols, terms);
    add(values, terms, run.cols);
  }
}

template <class T>
void applyGradient(const Problem &p, const Tile &run, T *values) {
  const Grid &aux = p.aux;
  if (p.activation == Activation::Relu) {
    const uint8_t *mask = maskAt(aux, run);
    for (Index i = 0; i < run.cols; ++i) {
      const T choices[] = {0, values[i]}; // A branch would be mispredicted.
      values[i] = choices[mask[i >> 3] >> (i & 7) & 1];
    }
    return;
  }
  T inputs[kRun];
  readRun(aux.at(run), aux.type, 1, run.cols, inputs);
  applyScale(p, p.scaleAux, run, inputs);
  scaleBySlope(p.activation, inputs, values, run.cols);
}

} // namespace

Epilogue::Epilogue(const Problem &p) : problem(p), fused(canFuse(p)) {
  if (p.biasRole != BiasRole::GradientOfD && !p.scaleOut.data)
    return;
  const Product &size = p.product;
  Type type = p.isDouble() ? Type::F64 : Type::F32;
  if (p.d.type == type && !p.scaleD.data)
    staged = p.d;
  else
    staged = {stagingMemory.take<char>(size.batches, size.rows,
                                       size.cols * sizeOf(type)),
              type, size.cols, 1, size.rows * size.cols};
}

Output Epilogue::fusedOutput(const Tile &tile) const {
  const Problem &p = problem;
  Output out;
  out.data = p.d.at<float>(tile);
  out.line = p.d.row;
  out.alpha = wholeFactor(p);
  out.beta = coefficientAt(p.beta, tile.batch);
  if (out.beta != 0) {
    out.addend = p.c.at<float>(tile);
    out.addendLine = p.c.row;
  }
  if (p.biasRole == BiasRole::Add)
    out.bias = p.bias.at<float>(tile.batch, 0, tile.col);
  out.activation = p.activation;
  return out;
}

void Epilogue::addRegions(const Tile &tile, Upcoming &upcoming) const {
  const Index parts = isComplex(problem.d.type) ? 2 : 1;
  auto add = [&](const Grid &grid) {
    if (grid.data && grid.col == 1)
      upcoming.regions[upcoming.count++] = {
          grid.at(tile.batch, tile.row, tile.col / parts), grid.type, grid.row,
          tile.rows, tile.cols / parts};
  };
  add(problem.d);
  if (problem.c.data != problem.d.data)
    add(problem.c);
  if (problem.usesAux && problem.activation != Activation::Relu)
    add(problem.aux);
}

template <class T> void Epilogue::writeAux(const Tile &run, const T *values) {
  const Grid &aux = problem.aux;
  if (problem.activation == Activation::Relu) {
    uint8_t *mask = maskAt(aux, run);
    for (Index i = 0; i < run.cols; i += 8) {
      unsigned bits = 0;
      for (Index bit = 0; bit < std::min<Index>(8, run.cols - i); ++bit)
        bits |= unsigned(!(values[i + bit] <= 0)) << bit;
      mask[i / 8] = bits;
    }
    return;
  }
  if (problem.amaxAux)
    raiseLargest(largestAux, values, run.cols);
  T scaled[kRun];
  if (problem.scaleAux.data) {
    std::copy_n(values, run.cols, scaled);
    applyScale(problem, problem.scaleAux, run, scaled);
    values = scaled;
  }
  writeRun(values, run.cols, aux.type, 1, aux.at(run));
}

template <class T> void Epilogue::applyReal(const Tile &run, T *values) {
  const Problem &p = problem;
  if constexpr (std::is_same_v<T, float>) {
    if (p.compute == Compute::F16)
      roundTo(Type::F16, values, run.cols);
  }
  addTerms(p, run, values);
  if (p.backward) {
    applyGradient(p, run, values);
  } else if (p.activation != Activation::None) {
    if (p.usesAux)
      writeAux(run, values);
    activate(p.activation, values, run.cols);
  }
  if (p.amaxD)
    raiseLargest(largestD, values, run.cols);
  if (staged.data && staged.data != p.d.data)
    writeRun(values, run.cols, staged.type, 1, staged.at(run));
  if (p.scaleOut.data)
    return;
  applyScale(p, p.scaleD, run, values);
  writeRun(values, run.cols, p.d.type, p.d.col, p.d.at(run));
}

template <class T>
void Epilogue::applyFloats(const Tile &tile, T *sums, Index line) {
  forEachRun(problem, tile, sums, line, [&](const Tile &run, T *values) {
    if (isComplex(problem.d.type))
      applyComplex(problem, run, values);
    else
      applyReal(run, values);
  });
}

void Epilogue::apply(const Tile &tile, float *sums, Index line) {
  if (fused)
    kernels().finish({sums, Type::F32, line, tile.rows, tile.cols},
                     fusedOutput(tile));
  else
    applyFloats(tile, sums, line);
}

void Epilogue::apply(const Tile &tile, double *sums, Index line) {
  applyFloats(tile, sums, line);
}

void Epilogue::apply(const Tile &tile, int32_t *sums, Index line) {
  forEachRun(problem, tile, sums, line, [&](const Tile &run, int32_t *values) {
    if (problem.alpha.type == Type::I32)
      return applyInteger(problem, run, values);
    float converted[kRun];
    readRun(values, Type::I32, 1, run.cols, converted);
    applyReal(run, converted);
  });
}

void Epilogue::finish() {
  Type amaxType = problem.isDouble() ? Type::F64 : Type::F32;
  writeLargest(largestD, amaxType, problem.amaxD);
  writeLargest(largestAux, amaxType, problem.amaxAux);
  if (problem.biasRole > BiasRole::Add)
    writeBiasGradient(problem, staged);
  if (problem.scaleOut.data)
    quantiseResult(problem, staged);
}

} // namespace mublaslt::host
