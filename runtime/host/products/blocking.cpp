#include "products/blocking.h"

#include "kernels/kernels.h"

#include <numeric>
#include <unistd.h>

namespace mublaslt::host {
namespace {

// Deeper passes measured slower, and their sums are less accurate.
constexpr Index kDeepestPass = 1536;

// The floats that a task's panels may hold. They share the L2 cache with X, and
// with the next task's W if that is being fetched in order to be packed.
Index panelBudget(Index rows, Packing packing) {
  static const Index reported = sysconf(_SC_LEVEL2_CACHE_SIZE);
  Index bytes = std::clamp<Index>(reported > 0 ? reported : 512 << 10,
                                  256 << 10, 1 << 20);
  bool isAlone = rows > kMostRowsToPrefetch || packing != Packing::ByTask;
  return bytes * (isAlone ? 3 : 2) / 8 / Index(sizeof(float));
}

// Threads that keep to a band of rows find their X and C in their own cache,
// where the last operation left them. The price is that each band packs all W.
Index bandsFor(const Product &p, Packing packing, int threads) {
  constexpr Index kLeastRows = 512;
  if (p.batches > 1 ||
      (packing != Packing::ByPanel && packing != Packing::Done))
    return 1;
  Index bands = std::clamp<Index>(p.rows / kLeastRows, 1, threads);
  while (threads % bands)
    --bands;
  return bands;
}

} // namespace

Packing packingOnTheWay(const Product &p, bool fused) {
  // A shallower panel is not worth a round of strips of its own.
  constexpr Index kLeastDepth = 256;
  return fused && p.w.type == Type::F32 && p.w.step == 1 &&
                 p.depth >= kLeastDepth && p.rows >= kernels().firstRows
             ? Packing::ByPanel
             : Packing::ByTask;
}

Index chunkDepth(const Problem &problem, const Product &p,
                 const Algorithm &algorithm, Packing packing) {
  Index most = algorithm.smallBlocks ? 256 : 1024;
  if (problem.compute == Compute::I32) // Sums must stay within f32's 24 bits.
    most = p.x.type == Type::U8 || p.w.type == Type::U8 ? 256 : most;
  else if (!problem.fastAccumulation &&
           (isFp8(problem.product.x.type) || isFp8(problem.product.w.type)))
    most = 128;
  else if (p.depth > kDeepestSumInF32) // A few rows' kernels split each pass.
    most = algorithm.engine == Engine::FewRows ? 1024 : 256;
  else if (algorithm.engine == Engine::FewRows)
    most = 16384;
  // Saving a pass over the result is worth tasks as narrow as two panels.
  else if (packing != Packing::ByTask && !algorithm.smallBlocks &&
           p.depth * 2 * kernels().panelCols <= panelBudget(p.rows, packing))
    most = std::max(most, std::min<Index>(p.depth, kDeepestPass));
  // Where W's memory runs along the columns, wide and shallow blocks read it
  // best.
  if (p.w.step != 1 && packing == Packing::ByTask && p.cols > 128)
    most = std::min(most, p.rows <= 48                    ? Index{64}
                          : p.rows <= kMostRowsToPrefetch ? 256
                                                          : most);
  return p.depth <= most ? std::max<Index>(p.depth, 1)
                         : roundUp(ceilDiv(p.depth, ceilDiv(p.depth, most)), 8);
}

Index depthPerTotal(const Problem &problem, const Product &p, Index chunk) {
  constexpr Index kChunksPerTotal = 16;
  if (problem.compute == Compute::I32)
    return chunk;
  return p.depth > kDeepestSumInF32 ? kChunksPerTotal * chunk : 0;
}

Tiling::Limits tileLimits(const Product &p, const Algorithm &algorithm,
                          Packing packing, Index chunk, int threads) {
  const Kernels &k = kernels();
  // Swapped, rows become the epilogue's columns, which start at multiples of 8.
  Index rowUnit =
      algorithm.swapped ? std::lcm<Index>(k.stripRows, 8) : k.stripRows;
  if (packing == Packing::None) // Long runs of W suit the prefetcher.
    return {
        rowUnit, k.panelCols,
        p.rows,  p.w.step == 1 ? 32 : std::max<Index>(128, p.cols / threads),
        p.rows,  2048};
  Index mostCols = std::clamp<Index>(panelBudget(p.rows, packing) / chunk /
                                         (algorithm.smallBlocks ? 2 : 1),
                                     k.panelCols, 512);
  // Tall tasks can be as wide as the cache allows, since threads share rows.
  const Index tasksPerThread = p.rows > kMostRowsToPrefetch ? 1 : 4;
  const Index leastCols = algorithm.swapped ? mostCols : 32;
  return {rowUnit,
          k.panelCols,
          48,
          leastCols,
          p.rows,
          mostCols,
          tasksPerThread,
          algorithm.swapped ? 1 : bandsFor(p, packing, threads)};
}

} // namespace mublaslt::host
