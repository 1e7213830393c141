// Runs a product on our own kernels, block by block.
#include "core/operands.h"
#include "products/blocking.h"
#include "products/packed_weights.h"
#include "products/products.h"
#include "products/schedule.h"

namespace mublaslt::host {
namespace {

struct Plan {
  Product product; // X is f32, and its lines are contiguous.
  Algorithm algorithm;
  Index chunk, perTotal, blockRows, tileCols;
  Packing packing;
  const float *prepacked;
  bool integer;
  bool fused;       // Sums go straight to D.
  bool prefetches;  // W is likely to be far away, and costs much to wait for.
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
    else if (plan.perTotal)
      wideTotals = totalsMemory.take<double>(area);
  }

  // `next` is the task that this thread will probably take next, or empty.
  void run(const Tile &task, const Tile &next) {
    for (Index row = task.row, end = row + task.rows; row < end;
         row += plan.blockRows)
      runBlock({task.batch, row, std::min(plan.blockRows, end - row), task.col,
                task.cols},
               row + plan.blockRows < end ? Tile{} : next);
  }

private:
  void runBlock(const Tile &tile, const Tile &next) {
    const Output whole =
        plan.fused ? epilogue.fusedOutput(tile) : Output{sums, plan.tileCols};
    Index k = 0;
    do {
      const Index start = k, end = plan.perTotal
                                       ? std::min(p.depth, k + plan.perTotal)
                                       : p.depth;
      do {
        const Index depth = std::min(plan.chunk, end - k);
        multiplyChunk(tile, k, depth,
                      partOf(whole, k == start, k + depth == end),
                      upcomingAfter(tile, k + depth, next));
        k += depth;
      } while (k < end);
      if (plan.integer)
        addToTotals(tile, start == 0);
      else if (plan.perTotal)
        addToWideTotals(tile, start == 0);
    } while (k < p.depth);
    if (!plan.fused)
      deliver(tile);
  }

  Upcoming upcomingAfter(const Tile &tile, Index k, const Tile &next) const {
    Upcoming upcoming;
    if (k == p.depth && !plan.fused && !plan.algorithm.swapped)
      epilogue.addRegions(tile, upcoming);
    if (plan.prefetches && (k < p.depth || next.cols))
      upcoming.regions[upcoming.count++] =
          k < p.depth ? weightsOf(tile, k) : weightsOf(next, 0);
    return upcoming;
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

  // These kernels only overwrite, so a later chunk is summed apart and added.
  void multiplyFewRows(const Lines &x, const Lines &w, Index cols,
                       const Output &out) const {
    Scratch memory;
    float *to = out.addend ? memory.take<float>(x.lines, out.line) : out.data;
    (p.w.step == 1 ? kernel.dots : kernel.weightedSums)(x, w, to, out.line);
    if (out.addend)
      kernel.finish({to, Type::F32, out.line, x.lines, cols}, out);
  }

  void multiplyChunk(const Tile &tile, Index k, Index depth, Output out,
                     const Upcoming &upcoming) {
    Lines x = {addressOf(p.x, tile.batch, tile.row, k), Type::F32, p.x.line,
               tile.rows, depth};
    if (plan.algorithm.engine == Engine::FewRows)
      return multiplyFewRows(x, weightsOf(tile, k), tile.cols, out);
    const Index width = kernel.panelCols, first = kernel.firstRows;
    if (plan.prepacked)
      return kernel.multiply(
          x,
          {static_cast<const float *>(weightsOf(tile, k).data),
           width * p.depth},
          tile.cols, out, upcoming);
    const auto [panels, isPacked] = placeOfPanels(tile, k, depth);
    if (!isPacked && plan.packing == Packing::ByPanel && tile.rows >= first &&
        tile.cols % width == 0) {
      kernel.packAndMultiply(x, weightsOf(tile, k), panels, out);
      x.data = addressOf(p.x, tile.batch, tile.row + first, k);
      x.lines -= first;
      out.moveDown(first);
    } else if (!isPacked) {
      packPanels(p.w, p.w.batch ? tile.batch : 0, tile.col, tile.cols, k, depth,
                 panels, width * depth);
    }
    if (x.lines)
      kernel.multiply(x, {panels, width * depth}, tile.cols, out, upcoming);
  }

  // The memory that holds one chunk of a tile's W.
  Lines weightsOf(const Tile &tile, Index k) const {
    const Index width = kernel.panelCols,
                depth = std::min(plan.chunk, p.depth - k),
                batch = p.w.batch ? tile.batch : 0;
    if (plan.prepacked)
      return {
          plan.prepacked +
              (batch * roundUp(p.cols, width) + tile.col) * p.depth + k * width,
          Type::F32, width * p.depth, ceilDiv(tile.cols, width), width * depth};
    const void *start = addressOf(p.w, batch, tile.col, k);
    return p.w.step == 1 ? Lines{start, p.w.type, p.w.line, tile.cols, depth}
                         : Lines{start, p.w.type, p.w.step, depth, tile.cols};
  }

  // Where a chunk's panels go, and whether they are there. If not, the caller
  // must pack them.
  std::pair<float *, bool> placeOfPanels(const Tile &tile, Index k,
                                         Index depth) {
    const Index batch = p.w.batch ? tile.batch : 0;
    if (!packed)
      packed = packedMemory.take<float>(
          plan.tileCols, plan.keepsPanels ? p.depth : plan.chunk);
    if (!plan.keepsPanels || batch != packedBatch || tile.col != packedCol)
      packedDepth = 0;
    const bool isPacked = k < packedDepth;
    if (!isPacked)
      packedBatch = batch, packedCol = tile.col, packedDepth = k + depth;
    return {packed + (plan.keepsPanels ? k * plan.tileCols : 0), isPacked};
  }

  void addToTotals(const Tile &tile, bool first) {
    for (Index r = 0; r < tile.rows; ++r) {
      const float *from = sums + r * plan.tileCols;
      int32_t *to = totals + r * plan.tileCols;
      for (Index c = 0, cols = tile.cols; c < cols; ++c)
        to[c] = (first ? 0u : uint32_t(to[c])) + uint32_t(int32_t(from[c]));
    }
  }

  // Leaves the totals so far in `sums` too, rounded to f32.
  void addToWideTotals(const Tile &tile, bool first) {
    for (Index r = 0; r < tile.rows; ++r)
      for (Index i = r * plan.tileCols, end = i + tile.cols; i < end; ++i) {
        wideTotals[i] = first ? sums[i] : wideTotals[i] + sums[i];
        sums[i] = float(wideTotals[i]);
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
  double *wideTotals = nullptr;
  Index packedBatch = -1, packedCol = -1, packedDepth = 0;
};

// An algorithm made for another layout falls back to the one that takes any.
Engine engineFor(const Product &p, Engine wanted) {
  bool fits = wanted == Engine::Prepacked ||
              (wanted == Engine::FewRows && hasFewRowsKernels(p.w.type));
  return fits ? wanted : Engine::Panels;
}

Index blockRowsFor(const Plan &plan, Index tileRows) {
  if (plan.algorithm.engine == Engine::FewRows)
    return std::min(tileRows, kFewRows);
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
  if (algorithm.engine == Engine::FewRows && p.cols > kFewRows)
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
  plan.fused = epilogue.isFused() && !algorithm.swapped && packs &&
               p.depth <= kDeepestSumInF32;
  plan.packing = !packs           ? Packing::None
                 : plan.prepacked ? Packing::Done
                                  : packingOnTheWay(p, plan.fused);
  plan.chunk = chunkDepth(problem, p, algorithm, plan.packing);
  plan.perTotal = depthPerTotal(problem, p, plan.chunk);
  Scratch xMemory;
  if (p.x.type != Type::F32 || p.x.step != 1)
    p.x = widened(p.x, shapeOfX(p), Type::F32, problem.threadLimit, xMemory);
  plan.product = p;
  const Tiling tiling(
      p, threads, tileLimits(p, algorithm, plan.packing, plan.chunk, threads));
  plan.tileCols = tiling.tileCols();
  plan.integer = problem.compute == Compute::I32;
  plan.blockRows = blockRowsFor(plan, tiling.tileRows());
  constexpr Index kMostKeptFloats = 2 << 20;
  const int team = std::min<Index>(threads, tiling.count());
  const bool sharesRows = packs && isWorthSharing(tiling, team);
  bool reused =
      sharesRows || plan.blockRows < p.rows || (p.batches > 1 && !p.w.batch);
  plan.keepsPanels = reused && plan.tileCols * p.depth <= kMostKeptFloats;

  const bool fetchesItself = plan.packing == Packing::ByPanel &&
                             tiling.tileRows() >= kernels().firstRows;
  plan.prefetches =
      !algorithm.swapped && !fetchesItself &&
      (tiling.tileRows() <= kMostRowsToPrefetch || p.depth <= plan.chunk);

  Schedule schedule(tiling, team,
                    sharesRows && (plan.keepsPanels || plan.prepacked));
  runTeam(team, [&] {
    Worker worker(plan, epilogue);
    Schedule::Turn turn(schedule);
    for (Tile part, following; turn.take(part, following);)
      worker.run(part, following);
  });
}

} // namespace mublaslt::host
