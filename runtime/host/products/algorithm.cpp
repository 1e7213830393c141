#include "products/algorithm.h"

#include "core/threads.h"
#include "kernels/kernels.h"
#include "products/libraries.h"
#include "products/packed_weights.h"

#include <algorithm>

namespace mublaslt::host {
namespace {

bool suitsFewRows(Index rows, Index cols, const Operand &w, Index depth) {
  bool fillsVectors =
      w.step == 1 ? depth >= 4 * kernels().lanes : cols >= kernels().lanes;
  return rows <= kFewRows && hasFewRowsKernels(w.type) && fillsVectors;
}

// Swapped, W is read where it lies and the few lines of X are what is packed.
bool suitsSwapping(const Product &p) {
  return p.w.step == 1 && p.w.type == Type::F32 && p.rows < p.cols;
}

Algorithm preferredKernel(const Problem &problem, const Product &p) {
  const Kernels &k = kernels();
  if (suitsFewRows(p.rows, p.cols, p.w, p.depth))
    return {Engine::FewRows};
  if (suitsFewRows(p.cols, p.rows, p.x, p.depth))
    return {Engine::FewRows, true};
  // Two passes over such a W cost less than packing it.
  if (p.w.step != 1 && !problem.frozenToken &&
      suitsFewRows(ceilDiv(p.rows, 2), p.cols, p.w, p.depth))
    return {Engine::FewRows};
  constexpr Index kMostSwappedRows = 64;
  bool fillsVectors =
      p.rows <= k.panelCols || roundUp(p.rows, k.lanes) * 8 <= p.rows * 9;
  bool swaps = suitsSwapping(p) && p.rows <= kMostSwappedRows && fillsVectors &&
               (!problem.frozenToken || p.rows <= k.panelCols);
  return {Engine::Panels, swaps};
}

constexpr Index kLargeSide = 32;

bool isLarge(const Product &p) {
  return std::min({p.rows, p.cols, p.depth}) >= kLargeSide;
}

// Only our kernels can keep FP8's partial sums apart.
bool librariesApply(const Problem &problem) {
  const Product &p = problem.product;
  if (problem.compute == Compute::I32)
    return p.x.type == Type::I8 && p.w.type == Type::I8;
  return problem.fastAccumulation || !(isFp8(p.x.type) || isFp8(p.w.type));
}

// Whether oneDNN has instructions for these types that our kernels do not use.
bool oneDnnIsWider(const Product &p) {
  if (p.x.type != p.w.type ||
      (p.x.type != Type::I8 && p.x.type != Type::BF16) || kernels().lanes < 8)
    return false;
  const OneDnn *library = oneDnn();
  return library &&
         (p.x.type == Type::I8 ? library->hasVnni : library->hasBf16);
}

// Our kernels widen all of W to f32 first, which few rows cannot repay.
bool isBoundByPacking(const Product &p) {
  constexpr Index kLeastRows = 8, kLeastWeights = 1 << 16;
  return p.rows >= kLeastRows && std::min(p.cols, p.depth) >= kLargeSide &&
         p.cols * p.depth >= kLeastWeights;
}

} // namespace

Algorithm preferredAlgorithm(const Problem &problem, const Product &p) {
  if (!problem.isDouble() && isBoundByPacking(p) && librariesApply(problem) &&
      oneDnnIsWider(p))
    return {Engine::OneDnn};
  return firstCandidate(problem, p);
}

Algorithm firstCandidate(const Problem &problem, const Product &p) {
  if (problem.isDouble())
    return {blas() ? Engine::Blas : Engine::Loops};
  if (isLarge(p) && librariesApply(problem)) {
    if (oneDnnIsWider(p))
      return {Engine::OneDnn};
    bool untuned = kernels().lanes < 8 && problem.compute != Compute::I32;
    if (untuned && blas())
      return {Engine::Blas};
  }
  return preferredKernel(problem, p);
}

std::vector<Algorithm> candidatesFor(const Problem &problem) {
  const Product &p = problem.product;
  std::vector<Algorithm> found;
  auto offer = [&](bool worthwhile, Algorithm algorithm) {
    bool repeats = !found.empty() && found[0].engine == algorithm.engine &&
                   found[0].swapped == algorithm.swapped &&
                   !algorithm.smallBlocks;
    if (worthwhile && !repeats && canRun(algorithm, problem))
      found.push_back(algorithm);
  };
  offer(true, firstCandidate(problem, p));
  offer(true, {Engine::Panels});
  offer(true, {Engine::OneDnn});
  offer(!isComplex(p.w.type) && problem.compute != Compute::BF16x9,
        {Engine::Prepacked});
  offer(suitsSwapping(p), {Engine::Panels, true});
  offer(true, {Engine::Panels, false, true});
  offer(p.rows <= 2 * kFewRows && suitsFewRows(1, p.cols, p.w, p.depth),
        {Engine::FewRows});
  offer(true, {Engine::Blas});
  offer(true, {Engine::Loops});
  return found;
}

bool canRun(const Algorithm &algorithm, const Problem &problem) {
  switch (algorithm.engine) {
  case Engine::Prepacked:
    return !problem.isDouble() && !algorithm.swapped &&
           !isComplex(problem.product.w.type);
  case Engine::Panels:
  case Engine::FewRows:
    return !problem.isDouble();
  case Engine::OneDnn:
    return !problem.isDouble() && librariesApply(problem) && oneDnn();
  case Engine::Blas:
    return problem.compute != Compute::I32 && librariesApply(problem) && blas();
  case Engine::Loops:
    return problem.isDouble();
  }
  return false;
}

size_t workspaceBytes(const Algorithm &algorithm, const Problem &problem) {
  return algorithm.engine == Engine::Prepacked ? packedBytes(problem.product)
                                               : 0;
}

int threadsFor(const Problem &problem, const Product &p) {
  // A thin product costs what reading its operands does.
  constexpr Index kThinnest = 8;
  double area = std::max(double(p.rows) * p.cols,
                         kThinnest * double(p.rows + p.cols) / 2);
  constexpr Index kEpilogueWork = 16;
  return threadsFor(p.batches * area * (p.depth + kEpilogueWork),
                    problem.threadLimit);
}

} // namespace mublaslt::host
