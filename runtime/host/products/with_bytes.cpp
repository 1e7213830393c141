// int8 products on oneDNN's GEMM. Without VNNI it adds pairs of products in 16
// bits, with saturation, so there it is only given values in [-64, 64].
#include "core/failure.h"
#include "core/operands.h"
#include "products/libraries.h"
#include "products/packed_weights.h"
#include "products/products.h"
#include "products/tiling.h"

#include <vector>

namespace mublaslt::host {
namespace {

bool isSmall(const Operand &operand, const OperandShape &shape) {
  bool byLine = operand.step == 1;
  Index runs = byLine ? shape.lines : shape.depth,
        length = byLine ? shape.depth : shape.lines;
  uint8_t largest = 0;
  for (Index batch = 0; batch < shape.batches; ++batch)
    for (Index run = 0; run < runs && largest <= 128; ++run) {
      const int8_t *values =
          addressOf<int8_t>(operand, batch, byLine ? run : 0, byLine ? 0 : run);
      for (Index i = 0; i < length; ++i)
        largest = std::max(largest, uint8_t(values[i] + 64));
    }
  return largest <= 128;
}

void gemm([[maybe_unused]] const Product &p, [[maybe_unused]] const Tile &tile,
          [[maybe_unused]] int32_t *sums, [[maybe_unused]] Index line,
          [[maybe_unused]] int threads) {
#ifdef MUBLASLT_ONEDNN_PATH
  const BlasLayout x(p.x, p.rows, p.depth), w(p.w, p.cols, p.depth);
  const int32_t noOffset = 0;
  withOpenMpThreads(threads, [&] {
    const dnnl_status_t status = oneDnn()->gemm_s8s8s32(
        x.linesAreRows ? 'N' : 'T', w.linesAreRows ? 'T' : 'N', 'F', tile.rows,
        tile.cols, p.depth, 1, addressOf<int8_t>(p.x, tile.batch, tile.row, 0),
        x.leading, 0, addressOf<int8_t>(p.w, tile.batch, tile.col, 0),
        w.leading, 0, 0, sums, line, &noOffset);
    if (status != dnnl_success)
      throw Failure{Failure::Execution, "oneDNN's int8 GEMM reported an error"};
  });
#endif
}

void gemmTile(const Product &p, const Tile &tile, int32_t *sums, Index line) {
  gemm(p, tile, sums, line, 1);
}

// Whether D is one matrix that holds the sums as they are.
bool storesPlainSums(const Problem &p) {
  auto is = [](const Grid &factor, int32_t value) {
    return factor.type == Type::I32 && !factor.col &&
           *factor.at<int32_t>(0, 0, 0) == value;
  };
  return p.product.batches == 1 && p.d.col == 1 && p.d.row >= p.product.cols &&
         is(p.alpha, 1) && (!p.beta.data || is(p.beta, 0)) &&
         p.biasRole == BiasRole::None && p.activation == Activation::None &&
         p.fill == Fill::Full;
}

// Whether oneDNN is exact for the extreme values up to `limit`, in thin and
// wide products whose sums pass 24 bits. That depends on the CPU, so it is
// tried.
bool isExactUpTo(int limit) {
  constexpr Index kSide = 17, kDepth = 4613;
  std::vector<int8_t> lines(kSide * kDepth);
  auto valueOf = [=](Index line) {
    return line % 2 ? -limit : std::min(limit - int(line % 4 / 2), 127);
  };
  for (Index line = 0; line < kSide; ++line)
    std::fill_n(&lines[line * kDepth], kDepth, valueOf(line));
  const Operand both = {lines.data(), Type::I8, kDepth, 1};
  for (Index rows : {Index{1}, kSide})
    for (Index cols : {Index{1}, kSide}) {
      int32_t sums[kSide * kSide] = {};
      gemmTile({both, both, 1, rows, cols, kDepth}, {0, 0, rows, 0, cols}, sums,
               cols);
      for (Index i = 0; i < rows * cols; ++i)
        if (sums[i] != valueOf(i / cols) * valueOf(i % cols) * kDepth)
          return false;
    }
  return true;
}

bool isExactForAll() {
  static const bool exact = oneDnn()->hasVnni && isExactUpTo(128);
  return exact;
}

// Our f32 kernels are exact while a sum stays within 24 bits.
void kernelTile(const Product &p, const Tile &tile, int32_t *sums, Index line) {
  constexpr Index kChunk = 512;
  const Kernels &kernel = kernels();
  Scratch xMemory, wMemory, partMemory;
  float *x = xMemory.take<float>(tile.rows, kChunk),
        *w = wMemory.take<float>(roundUp(tile.cols, kernel.panelCols), kChunk);
  float *part = partMemory.take<float>(tile.rows, tile.cols);
  for (Index k = 0; k < p.depth; k += kChunk) {
    Index depth = std::min(kChunk, p.depth - k);
    kernel.widen({addressOf<int8_t>(p.x, tile.batch, tile.row, k), Type::I8,
                  p.x.line, tile.rows, depth},
                 x, depth);
    packPanels(p.w, tile.batch, tile.col, tile.cols, k, depth, w,
               kernel.panelCols * depth);
    kernel.multiply({x, Type::F32, depth, tile.rows, depth},
                    {w, kernel.panelCols * depth}, tile.cols, {part, tile.cols},
                    {});
    for (Index r = 0; r < tile.rows; ++r)
      for (Index c = 0; c < tile.cols; ++c)
        sums[r * line + c] =
            (k ? sums[r * line + c] : 0) + int32_t(part[r * tile.cols + c]);
  }
}

} // namespace

bool oneDnnTakesSmallBytes() {
  static const bool exact = oneDnn() && isExactUpTo(64);
  return exact;
}

bool multiplyBytesWithOneDnn(const Problem &problem, const Product &p,
                             Epilogue &epilogue) {
  // Deeper sums could overflow, which oneDNN does not always wrap.
  constexpr Index kMostDepth = 1 << 16;
  if (p.depth > kMostDepth || !(isExactForAll() || (oneDnnTakesSmallBytes() &&
                                                    isSmall(p.x, shapeOfX(p)) &&
                                                    isSmall(p.w, shapeOfW(p)))))
    return false;
  // In one call, oneDNN packs each operand once, and not for each tile.
  if (storesPlainSums(problem)) {
    const Tile whole = {0, 0, p.rows, 0, p.cols};
    gemm(p, whole, problem.d.at<int32_t>(whole), problem.d.row,
         threadsFor(problem, p));
    return true;
  }
  forEachTile<int32_t>(p, threadsFor(problem, p), kLibraryTiles,
                       [&](const Tile &tile, int32_t *sums, Index line) {
                         gemmTile(p, tile, sums, line);
                         epilogue.apply(tile, sums, line);
                       });
  return true;
}

void multiplySmallBytes(const Product &p, const Tile &tile, int32_t *sums,
                        Index line) {
  (oneDnnTakesSmallBytes() ? gemmTile : kernelTile)(p, tile, sums, line);
}

} // namespace mublaslt::host
