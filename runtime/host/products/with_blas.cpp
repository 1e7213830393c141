// f64 and f32 tiles on OpenBLAS, and f64 without it.
#include "core/operands.h"
#include "products/blas_layout.h"
#include "products/libraries.h"
#include "products/products.h"
#include "products/tiling.h"

#include <climits>

namespace mublaslt::host {
namespace {

template <class T>
bool multiplyTiles(const Problem &problem, const Product &p, Blas::Gemm<T> gemm,
                   Epilogue &epilogue) {
  constexpr int kRowMajor = 101, kAsIs = 111, kTransposed = 112;
  const BlasLayout x(p.x, p.rows, p.depth), w(p.w, p.cols, p.depth);
  if (std::max({x.leading, w.leading, p.depth}) > INT_MAX)
    return false;
  int threads = threadsFor(problem, p);
  forEachTile<T>(
      Tiling(p, threads, kLibraryTiles), threads,
      [&](const Tile &tile, T *sums, Index line) {
        gemm(kRowMajor, x.linesAreRows ? kAsIs : kTransposed,
             w.linesAreRows ? kTransposed : kAsIs, tile.rows, tile.cols,
             p.depth, 1,
             static_cast<const T *>(addressOf(p.x, tile.batch, tile.row, 0)),
             x.leading,
             static_cast<const T *>(addressOf(p.w, tile.batch, tile.col, 0)),
             w.leading, 0, sums, line);
        epilogue.apply(tile, sums, line);
      });
  return true;
}

// Adds to `sums` the part of the product from depth `start` to `end`.
void addChunk(const Product &p, const Tile &tile, Index start, Index end,
              double *packed, double *sums, Index line) {
  for (Index k = start; k < end; ++k)
    for (Index c = 0; c < tile.cols; ++c)
      packed[(k - start) * line + c] = *static_cast<const double *>(
          addressOf(p.w, tile.batch, tile.col + c, k));
  for (Index r = 0; r < tile.rows; ++r)
    for (Index k = start; k < end; ++k) {
      double x = *static_cast<const double *>(
          addressOf(p.x, tile.batch, tile.row + r, k));
      for (Index c = 0; c < tile.cols; ++c)
        sums[r * line + c] += x * packed[(k - start) * line + c];
    }
}

} // namespace

bool multiplyWithBlas(const Problem &problem, Product p, Epilogue &epilogue) {
  if (problem.isDouble())
    return multiplyTiles<double>(problem, p, blas()->dgemm, epilogue);
  Scratch xMemory, wMemory;
  if (p.x.type != Type::F32)
    p.x = widened(p.x, shapeOfX(p), Type::F32, problem.threadLimit, xMemory);
  if (p.w.type != Type::F32)
    p.w = widened(p.w, shapeOfW(p), Type::F32, problem.threadLimit, wMemory);
  return multiplyTiles<float>(problem, p, blas()->sgemm, epilogue);
}

void multiplyWithLoops(const Problem &problem, const Product &p,
                       Epilogue &epilogue) {
  constexpr Index kChunk = 32, kCols = 64;
  int threads = threadsFor(problem, p);
  forEachTile<double>(Tiling(p, threads, {8, 16, 32, 32, 128, kCols}), threads,
                      [&](const Tile &tile, double *sums, Index line) {
                        double packed[kChunk * kCols];
                        std::fill_n(sums, tile.rows * line, 0.0);
                        for (Index k = 0; k < p.depth; k += kChunk)
                          addChunk(p, tile, k, std::min(p.depth, k + kChunk),
                                   packed, sums, line);
                        epilogue.apply(tile, sums, line);
                      });
}

} // namespace mublaslt::host
