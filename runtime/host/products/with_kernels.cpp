// Blocks a product for the caches and runs it on our own kernels.
#include "core/operands.h"
#include "products/packed_weights.h"
#include "products/products.h"
#include "products/tiling.h"

#include <unistd.h>

namespace mublaslt::host {
namespace {

// How much of the L2 cache a task's panels may fill.
Index panelBudget() {
  static const Index floats = [] {
    Index bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
    return std::clamp<Index>(bytes > 0 ? bytes : 512 << 10, 256 << 10,
                             1 << 20) *
           3 / 8 / Index(sizeof(float));
  }();
  return floats;
}

// The depth that one pass sums before its result is added to the others'.
Index chunkDepth(const Problem &problem, const Product &p,
                 const Algorithm &algorithm) {
  Index most = algorithm.smallBlocks ? 256 : 1024;
  if (problem.compute == Compute::I32) // Sums must stay within f32's 24 bits.
    most = p.x.type == Type::U8 || p.w.type == Type::U8 ? 256 : most;
  else if (!problem.fastAccumulation &&
           (isFp8(problem.product.x.type) || isFp8(problem.product.w.type)))
    most = 128;
  else if (algorithm.engine == Engine::Dots)
    return std::max<Index>(p.depth, 1);
  // Reading a large W in place must follow few enough rows to be prefetched.
  if (algorithm.engine == Engine::InPlace &&
      p.depth * p.cols > panelBudget() / 4)
    most = 8;
  return p.depth <= most ? std::max<Index>(p.depth, 1)
                         : roundUp(ceilDiv(p.depth, ceilDiv(p.depth, most)), 8);
}

Tiling::Limits tileLimits(const Product &p, const Algorithm &algorithm,
                          Index chunk) {
  const Kernels &k = kernels();
  Index mostCols = panelBudget() / chunk / (algorithm.smallBlocks ? 2 : 1);
  mostCols = std::clamp<Index>(
      mostCols, k.panelCols, algorithm.engine == Engine::InPlace ? 2048 : 512);
  if (algorithm.engine == Engine::Dots)
    mostCols = 512;
  // Swapped, rows become the epilogue's columns, which start at multiples of 8.
  Index rowUnit = !algorithm.swapped ? k.stripRows : k.stripRows == 6 ? 24 : 8;
  Index leastCols = algorithm.engine == Engine::InPlace ? 512
                    : algorithm.swapped ? mostCols
                                        : std::max<Index>(k.panelCols, 32);
  return {rowUnit, k.panelCols, 48, leastCols, p.rows, mostCols};
}

struct Plan {
  Product product; // X is f32, and its lines are contiguous.
  Algorithm algorithm;
  Index chunk, blockRows, tileCols;
  const float *prepacked;
  bool integer;
  bool fused;       // Sums go straight to D.
  bool keepsPanels; // Several blocks of rows use them, so all chunks are kept.
};

// One thread's buffers, and its way through a task.
class Worker {
public:
  Worker(const Plan &plan, Epilogue &epilogue)
      : plan(plan), p(plan.product), epilogue(epilogue) {
    Index area = plan.blockRows * plan.tileCols;
    if (plan.fused)
      return;
    sums =
        sumsMemory.take<float>(roundUp(area, 16), 1 + plan.algorithm.swapped);
    transposed = sums + roundUp(area, 16);
    if (plan.integer)
      totals = totalsMemory.take<int32_t>(area, 1 + plan.algorithm.swapped);
  }

  void run(const Tile &task) {
    for (Index row = task.row, end = row + task.rows; row < end;
         row += plan.blockRows)
      runBlock({task.batch, row, std::min(plan.blockRows, end - row), task.col,
                task.cols});
  }

private:
  void runBlock(const Tile &tile) {
    const Output whole =
        plan.fused ? epilogue.fusedOutput(tile) : Output{sums, plan.tileCols};
    Index k = 0;
    do {
      Index depth = std::min(plan.chunk, p.depth - k);
      multiplyChunk(tile, k, depth,
                    plan.integer ? whole
                                 : partOf(whole, k == 0, k + depth == p.depth));
      if (plan.integer)
        addToTotals(tile, k == 0);
      k += depth;
    } while (k < p.depth);
    if (!plan.fused)
      deliver(tile);
  }

  static Output partOf(Output out, bool first, bool last) {
    if (!first) {
      out.addend = out.data;
      out.addendLine = out.line;
      out.beta = 1;
    }
    if (!last) {
      out.bias = nullptr;
      out.activation = Activation::None;
    }
    return out;
  }

  void multiplyChunk(const Tile &tile, Index k, Index depth,
                     const Output &out) {
    Lines x = {addressOf(p.x, tile.batch, tile.row, k), Type::F32, p.x.line,
               tile.rows, depth};
    if (plan.algorithm.engine != Engine::Dots)
      return kernel.multiply(x, panels(tile, k, depth), tile.cols, out);
    Lines w = {addressOf(p.w, tile.batch, tile.col, k), p.w.type, p.w.line,
               tile.cols, depth};
    kernel.dots(x, w, out.data, out.line);
  }

  Panels panels(const Tile &tile, Index k, Index depth) {
    const Index width = kernel.panelCols, batch = p.w.batch ? tile.batch : 0;
    if (plan.prepacked)
      return {plan.prepacked +
                  (batch * roundUp(p.cols, width) + tile.col) * p.depth +
                  k * width,
              width * p.depth, width};
    if (plan.algorithm.engine == Engine::InPlace &&
        tile.cols % kernel.lanes == 0)
      return {static_cast<const float *>(addressOf(p.w, batch, tile.col, k)),
              width, p.w.step};
    if (!packed)
      packed = packedMemory.take<float>(
          plan.tileCols, plan.keepsPanels ? p.depth : plan.chunk);
    if (!plan.keepsPanels || batch != packedBatch || tile.col != packedCol)
      packedDepth = 0;
    float *to = packed + (plan.keepsPanels ? k * plan.tileCols : 0);
    if (k >= packedDepth) {
      packPanels(p.w, batch, tile.col, tile.cols, k, depth, to, width * depth);
      packedBatch = batch, packedCol = tile.col, packedDepth = k + depth;
    }
    return {to, width * depth, width};
  }

  void addToTotals(const Tile &tile, bool first) {
    for (Index r = 0; r < tile.rows; ++r) {
      const float *from = sums + r * plan.tileCols;
      int32_t *to = totals + r * plan.tileCols;
      for (Index c = 0, cols = tile.cols; c < cols; ++c)
        to[c] = (first ? 0u : uint32_t(to[c])) + uint32_t(int32_t(from[c]));
    }
  }

  void deliver(const Tile &tile) {
    const Index line = plan.tileCols;
    if (!plan.algorithm.swapped)
      return plan.integer ? epilogue.apply(tile, totals, line)
                          : epilogue.apply(tile, sums, line);
    const Tile turned = {tile.batch, tile.col, tile.cols, tile.row, tile.rows};
    if (!plan.integer) {
      kernel.transpose({sums, Type::F32, line, tile.rows, tile.cols},
                       transposed, tile.rows);
      return epilogue.apply(turned, transposed, tile.rows);
    }
    int32_t *to = totals + plan.blockRows * line;
    for (Index c = 0; c < tile.cols; ++c)
      for (Index r = 0; r < tile.rows; ++r)
        to[c * tile.rows + r] = totals[r * line + c];
    epilogue.apply(turned, to, tile.rows);
  }

  const Plan &plan;
  const Product &p;
  Epilogue &epilogue;
  const Kernels &kernel = kernels();
  Scratch sumsMemory, totalsMemory, packedMemory;
  float *sums = nullptr, *transposed = nullptr, *packed = nullptr;
  int32_t *totals = nullptr;
  Index packedBatch = -1, packedCol = -1, packedDepth = 0;
};

// An algorithm made for another layout falls back to the one that takes any.
Engine engineFor(const Product &p, Engine wanted) {
  bool fits =
      wanted == Engine::Prepacked ||
      (wanted == Engine::Dots && p.w.step == 1 && hasDots(p.w.type)) ||
      (wanted == Engine::InPlace && p.w.line == 1 && p.w.type == Type::F32);
  return fits ? wanted : Engine::Panels;
}

Index blockRowsFor(const Plan &plan, Index tileRows) {
  if (plan.algorithm.engine == Engine::Dots)
    return plan.algorithm.swapped || tileRows <= kMaxDotRows ? tileRows
                                                             : kMaxDotRows;
  if (plan.fused)
    return tileRows;
  // Sums should stay in L1, unless each block must read the panels from afar.
  return std::min<Index>(tileRows, plan.chunk < plan.product.depth ? 192
                                   : plan.tileCols <= 64           ? 96
                                                                   : 24);
}

} // namespace

void multiplyWithKernels(const Problem &problem, Product p,
                         const Algorithm &wanted, void *workspace,
                         Epilogue &epilogue) {
  const int threads = threadsFor(problem, p);
  Algorithm algorithm = wanted;
  if (algorithm.engine == Engine::Dots && p.cols > kMaxDotRows)
    algorithm.swapped = false;
  if (algorithm.swapped) {
    std::swap(p.x, p.w);
    std::swap(p.rows, p.cols);
  }
  algorithm.engine = engineFor(p, algorithm.engine);

  Plan plan = {};
  std::shared_ptr<const PackedWeights> frozen;
  bool packs = algorithm.engine == Engine::Panels ||
               algorithm.engine == Engine::Prepacked;
  if (packs && problem.frozenToken && !algorithm.swapped &&
      p.w.data == problem.product.w.data)
    plan.prepacked = (frozen = frozenWeights(problem))->data;
  else if (algorithm.engine == Engine::Prepacked)
    plan.prepacked = packAll(p, problem.threadLimit, workspace);

  plan.algorithm = algorithm;
  plan.chunk = chunkDepth(problem, p, algorithm);
  Scratch xMemory;
  if (p.x.type != Type::F32 || p.x.step != 1)
    p.x = widened(p.x, shapeOfX(p), Type::F32, problem.threadLimit, xMemory);
  plan.product = p;
  const Tiling tiling(p, threads, tileLimits(p, algorithm, plan.chunk));
  plan.tileCols = tiling.tileCols();
  plan.integer = problem.compute == Compute::I32;
  plan.fused = epilogue.isFused() && !algorithm.swapped &&
               algorithm.engine != Engine::Dots;
  plan.blockRows = blockRowsFor(plan, tiling.tileRows());
  constexpr Index kMostKeptFloats = 2 << 20;
  bool reused = plan.blockRows < p.rows || (p.batches > 1 && !p.w.batch);
  plan.keepsPanels = reused && plan.tileCols * p.depth <= kMostKeptFloats;

  TaskQueue queue(tiling.count());
  runTeam(std::min<Index>(threads, tiling.count()), [&] {
    Worker worker(plan, epilogue);
    for (Index task; queue.take(task);)
      worker.run(tiling[task]);
  });
}

} // namespace mublaslt::host
