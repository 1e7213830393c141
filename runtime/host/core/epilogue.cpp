#include "core/epilogue.h"

#include "core/elements.h"
#include "core/exact_epilogue.h"
#include "core/reductions.h"
#include "core/scales.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace mublaslt::host {
namespace {

double coefficientAt(const Grid &grid, Index batch) {
  return grid.data ? readReal(grid.at(batch, 0, 0), grid.type) : 0;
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
  double size = largestMagnitude(values, count);
  uint64_t bits, known = largest.load(std::memory_order_relaxed);
  std::memcpy(&bits, &size, sizeof bits);
  while (bits > known && !largest.compare_exchange_weak(known, bits)) {
  }
}

void writeLargest(uint64_t bits, Type type, void *to) {
  double size;
  std::memcpy(&size, &bits, sizeof size);
  if (to)
    writeRun(&size, 1, type, 1, to);
}

} // namespace

static void activate(Activation activation, float *values, Index count) {
  kernels().activate(activation, values, count);
}

static void scaleBySlope(Activation gelu, const float *inputs, float *values,
                         Index count) {
  kernels().scaleBySlope(gelu, inputs, values, count);
}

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
  out.data = static_cast<float *>(p.d.at(tile.batch, tile.row, tile.col));
  out.line = p.d.row;
  out.alpha = wholeFactor(p);
  out.beta = coefficientAt(p.beta, tile.batch);
  if (out.beta != 0) {
    out.addend =
        static_cast<const float *>(p.c.at(tile.batch, tile.row, tile.col));
    out.addendLine = p.c.row;
  }
  if (p.biasRole == BiasRole::Add)
    out.bias = static_cast<const float *>(p.bias.at(tile.batch, 0, tile.col));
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

template <class T, class F>
void Epilogue::forEachRun(const Tile &tile, T *sums, Index line, const F &f) {
  Index parts = isComplex(problem.d.type) ? 2 : 1;
  for (Index row = tile.row; row < tile.row + tile.rows; ++row, sums += line) {
    Index first = tile.col / parts, begin = first,
          end = first + tile.cols / parts;
    if (problem.fill == Fill::Lower)
      begin = std::max(begin, row);
    if (problem.fill == Fill::Upper)
      end = std::min(end, row + 1);
    for (Index col = begin; col < end; col += kRun)
      f(Run{tile.batch, row, col, std::min(kRun, end - col)},
        sums + (col - first) * parts);
  }
}

template <class T>
void Epilogue::applyScale(const Scale &scale, const Run &run, T *values) const {
  if (scale.isBlocked())
    ScaleLayout(scale.mode, problem.product.rows, problem.product.cols)
        .apply(scale.data, run.batch, run.row, run.col, values, run.count);
  else
    multiply<T>(values, run.count, scale.scalar());
}

template <class T> void Epilogue::addTerms(const Run &run, T *values) const {
  const Problem &p = problem;
  auto at = [&](const Grid &grid) {
    return grid.at(run.batch, run.row, run.col);
  };
  T factor = T(p.scaleX.scalar()) * p.scaleW.scalar(), terms[kRun];
  if (p.scaleX.isVector())
    factor *= static_cast<const float *>(p.scaleX.data)[run.row];
  if (p.scaleW.isVector())
    multiply(values, run.count,
             static_cast<const float *>(p.scaleW.data) + run.col, Type::F32);
  if (p.alpha.col)
    multiply(values, run.count, at(p.alpha), p.alpha.type);
  else
    factor *= T(coefficientAt(p.alpha, run.batch));
  multiply(values, run.count, factor);

  if (T beta = p.beta.col ? 1 : coefficientAt(p.beta, run.batch); beta != 0) {
    readRun(at(p.c), p.c.type, p.c.col, run.count, terms);
    applyScale(p.scaleC, run, terms);
    if (p.beta.col)
      multiply(terms, run.count, at(p.beta), p.beta.type);
    multiply(terms, run.count, beta);
    add(values, terms, run.count);
  }
  if (p.biasRole == BiasRole::Add) {
    readRun(at(p.bias), p.bias.type, 1, run.count, terms);
    add(values, terms, run.count);
  }
}

template <class T> void Epilogue::writeAux(const Run &run, const T *values) {
  const Grid &aux = problem.aux;
  if (problem.activation == Activation::Relu) {
    uint8_t *mask = static_cast<uint8_t *>(aux.data) +
                    (run.batch * aux.batch + run.row * aux.row + run.col) / 8;
    for (Index i = 0; i < run.count; i += 8) {
      unsigned bits = 0;
      for (Index bit = 0; bit < std::min<Index>(8, run.count - i); ++bit)
        bits |= unsigned(!(values[i + bit] <= 0)) << bit;
      mask[i / 8] = bits;
    }
    return;
  }
  if (problem.amaxAux)
    raiseLargest(largestAux, values, run.count);
  T scaled[kRun];
  if (problem.scaleAux.data) {
    std::copy_n(values, run.count, scaled);
    applyScale(problem.scaleAux, run, scaled);
    values = scaled;
  }
  writeRun(values, run.count, aux.type, 1, aux.at(run.batch, run.row, run.col));
}

template <class T>
void Epilogue::applyGradient(const Run &run, T *values) const {
  const Grid &aux = problem.aux;
  if (problem.activation == Activation::Relu) {
    const uint8_t *mask =
        static_cast<const uint8_t *>(aux.data) +
        (run.batch * aux.batch + run.row * aux.row + run.col) / 8;
    for (Index i = 0; i < run.count; ++i) {
      const T choices[] = {0, values[i]}; // A branch would be mispredicted.
      values[i] = choices[mask[i >> 3] >> (i & 7) & 1];
    }
    return;
  }
  T inputs[kRun];
  readRun(aux.at(run.batch, run.row, run.col), aux.type, 1, run.count, inputs);
  applyScale(problem.scaleAux, run, inputs);
  scaleBySlope(problem.activation, inputs, values, run.count);
}

template <class T> void Epilogue::applyReal(const Run &run, T *values) {
  const Problem &p = problem;
  if constexpr (std::is_same_v<T, float>) {
    if (p.compute == Compute::F16)
      roundTo(Type::F16, values, run.count);
  }
  addTerms(run, values);
  if (p.backward) {
    applyGradient(run, values);
  } else if (p.activation != Activation::None) {
    if (p.usesAux)
      writeAux(run, values);
    activate(p.activation, values, run.count);
  }
  if (p.amaxD)
    raiseLargest(largestD, values, run.count);
  if (staged.data && staged.data != p.d.data)
    writeRun(values, run.count, staged.type, 1,
             staged.at(run.batch, run.row, run.col));
  if (p.scaleOut.data)
    return;
  applyScale(p.scaleD, run, values);
  writeRun(values, run.count, p.d.type, p.d.col,
           p.d.at(run.batch, run.row, run.col));
}

template <class T>
void Epilogue::applyFloats(const Tile &tile, T *sums, Index line) {
  forEachRun(tile, sums, line, [&](const Run &run, T *values) {
    if (isComplex(problem.d.type))
      applyComplex(problem, {run.batch, run.row, 1, run.col, run.count},
                   values);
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
  forEachRun(tile, sums, line, [&](const Run &run, int32_t *values) {
    if (problem.alpha.type == Type::I32)
      return applyInteger(problem, {run.batch, run.row, 1, run.col, run.count},
                          values);
    float converted[kRun];
    readRun(values, Type::I32, 1, run.count, converted);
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
