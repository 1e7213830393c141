// The sizes of the blocks in which our own kernels take a product.
#pragma once

#include "products/algorithm.h"
#include "products/tiling.h"

namespace mublaslt::host {

// How W comes to be in panels.
enum class Packing {
  None,    // The kernels read it where it lies.
  Done,    // All of it, before the product starts.
  ByTask,  // A task's part, before that task's first row.
  ByPanel, // The same, but the first rows hide the wait for memory.
};

// With more rows than this, fetching W is a small part of a task.
constexpr Index kMostRowsToPrefetch = 512;

// A deeper product adds up its passes in f64: in f32, the error would grow
// with their number.
constexpr Index kDeepestSumInF32 = 1 << 16;

// ByTask or ByPanel. `fused` says that the sums go straight to D.
Packing packingOnTheWay(const Product &p, bool fused);

// The depth that one pass sums before its result is added to the others'.
Index chunkDepth(const Problem &problem, const Product &p,
                 const Algorithm &algorithm, Packing packing);

// The depth that is summed in f32 before it joins totals of a wider type. It is
// whole chunks, or 0 if the product needs no totals.
Index depthPerTotal(const Problem &problem, const Product &p, Index chunk);

Tiling::Limits tileLimits(const Product &p, const Algorithm &algorithm,
                          Packing packing, Index chunk, int threads);

} // namespace mublaslt::host
