// f64 and f32 tiles on OpenBLAS, and f64 without it.
#include "core/operands.h"
#include "products/libraries.h"
#include "products/products.h"
#include "products/tiling.h"

#include <cerrno>
#include <climits>
#include <pthread.h>
#include <semaphore.h>

namespace mublaslt::host {
namespace {

// One of the calls that OpenBLAS can serve at once. The whole process shares
// them, so a thread may have to wait for its turn.
class BlasTurn {
public:
  BlasTurn() {
    [[maybe_unused]] static const int forkHandler = [] {
      freeAll();
      // The threads that held turns do not exist in a forked child.
      return pthread_atfork(nullptr, nullptr, freeAll);
    }();
    while (sem_wait(&turns) != 0 && errno == EINTR) {
    }
  }
  BlasTurn(const BlasTurn &) = delete;
  ~BlasTurn() { sem_post(&turns); }

private:
  static void freeAll() { sem_init(&turns, 0, blas()->mostCallers); }

  static inline sem_t turns;
};

template <class T>
bool multiplyTiles(const Problem &problem, const Product &p, Blas::Gemm<T> gemm,
                   Epilogue &epilogue) {
  constexpr int kRowMajor = 101, kAsIs = 111, kTransposed = 112;
  const BlasLayout x(p.x, p.rows, p.depth), w(p.w, p.cols, p.depth);
  if (std::max({x.leading, w.leading, p.depth}) > INT_MAX)
    return false;
  const auto multiplyTile = [&](const Tile &tile, T *sums, Index line) {
    const BlasTurn turn;
    gemm(kRowMajor, x.linesAreRows ? kAsIs : kTransposed,
         w.linesAreRows ? kTransposed : kAsIs, tile.rows, tile.cols, p.depth, 1,
         addressOf<T>(p.x, tile.batch, tile.row, 0), x.leading,
         addressOf<T>(p.w, tile.batch, tile.col, 0), w.leading, 0, sums, line);
  };
  const int threads = std::min(threadsFor(problem, p), blas()->mostCallers);
  forEachTile<T>(p, threads, kLibraryTiles,
                 [&](const Tile &tile, T *sums, Index line) {
                   multiplyTile(tile, sums, line);
                   epilogue.apply(tile, sums, line);
                 });
  return true;
}

constexpr Index kLoopChunk = 32, kLoopCols = 64;

// Adds to `sums` the part of the product from depth `start` to `end`.
void addChunk(const Product &p, const Tile &tile, Index start, Index end,
              double *sums, Index line) {
  double packed[kLoopChunk * kLoopCols];
  for (Index k = start; k < end; ++k)
    for (Index c = 0; c < tile.cols; ++c)
      packed[(k - start) * line + c] =
          *addressOf<double>(p.w, tile.batch, tile.col + c, k);
  for (Index r = 0; r < tile.rows; ++r)
    for (Index k = start; k < end; ++k) {
      double x = *addressOf<double>(p.x, tile.batch, tile.row + r, k);
      for (Index c = 0; c < tile.cols; ++c)
        sums[r * line + c] += x * packed[(k - start) * line + c];
    }
}

// The same for any depth. Halves are summed apart, which keeps the error small.
void addRange(const Product &p, const Tile &tile, Index start, Index end,
              double *sums, Index line) {
  constexpr Index kLongestSum = 512;
  if (end - start <= kLongestSum) {
    for (Index k = start; k < end; k += kLoopChunk)
      addChunk(p, tile, k, std::min(end, k + kLoopChunk), sums, line);
    return;
  }
  const Index middle = (start + end) / 2, area = tile.rows * line;
  addRange(p, tile, start, middle, sums, line);
  Scratch memory;
  double *later = memory.take<double>(area);
  std::fill_n(later, area, 0.0);
  addRange(p, tile, middle, end, later, line);
  for (Index i = 0; i < area; ++i)
    sums[i] += later[i];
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
  constexpr Tiling::Limits kTiles = {8, 16, 32, 32, 128, kLoopCols};
  forEachTile<double>(p, threadsFor(problem, p), kTiles,
                      [&](const Tile &tile, double *sums, Index line) {
                        std::fill_n(sums, tile.rows * line, 0.0);
                        addRange(p, tile, 0, p.depth, sums, line);
                        epilogue.apply(tile, sums, line);
                      });
}

} // namespace mublaslt::host
