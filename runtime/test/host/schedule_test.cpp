// How threads share a product, with one of them held up on purpose.
#include "harness.h"
#include "products/schedule.h"

#include <thread>
#include <vector>

using namespace mublaslt::host;

namespace {

struct Shares {
  std::vector<int> visits; // Of each element of the result.
  Index ofFirstThread = 0;
};

// The first thread takes one part, and asks again when the others have left.
Shares shareWithFirstHeldUp(const Product &p, int threads, bool sharesRows,
                            Index bands = 1) {
  const Tiling tiling(p, threads, {6, 16, 48, 32, p.rows, 128, 1, bands});
  Schedule schedule(tiling, threads, sharesRows);
  std::vector<std::vector<Tile>> parts(threads);
  std::atomic<int> finished{-1};
#pragma omp parallel num_threads(threads)
  {
    const int thread = threadNumber();
    while (thread && finished < 0)
      std::this_thread::yield();
    Schedule::Turn turn(schedule);
    for (Tile part, following; turn.take(part, following);) {
      parts[thread].push_back(part);
      if (!thread && parts[0].size() == 1)
        for (finished = 0; finished < threads - 1;)
          std::this_thread::yield();
    }
    ++finished;
  }
  Shares shares = {std::vector<int>(p.batches * p.rows * p.cols)};
  for (int thread = 0; thread < threads; ++thread)
    for (const Tile &part : parts[thread]) {
      CHECK((bands > 1 || part.row % 6 == 0) && part.rows > 0 &&
            part.rows <= tiling.tileRows());
      shares.ofFirstThread += thread ? 0 : part.rows * part.cols;
      for (Index r = part.row; r < part.row + part.rows; ++r)
        for (Index c = part.col; c < part.col + part.cols; ++c)
          ++shares.visits.at((part.batch * p.rows + r) * p.cols + c);
    }
  return shares;
}

} // namespace

TEST(schedule, covers_each_element_once) {
  for (int threads : {2, 3, 7})
    for (Index batches : {1, 3})
      for (Index rows : {1, 97, 1001})
        for (Index cols : {5, 64, 391})
          for (bool sharesRows : {false, true})
            CHECK(shareWithFirstHeldUp({{}, {}, batches, rows, cols, 8},
                                       threads, sharesRows)
                      .visits == std::vector<int>(batches * rows * cols, 1));
}

TEST(schedule, others_take_rows_of_a_slow_thread) {
  const Product p = {{}, {}, 1, 900, 256, 8};
  CHECK(shareWithFirstHeldUp(p, 2, false).ofFirstThread == 900 * 128);
  CHECK(shareWithFirstHeldUp(p, 2, true).ofFirstThread == 300 * 128);
}

TEST(schedule, bands_cover_each_element_once) {
  for (auto [threads, bands] :
       {std::pair{2, 2}, {3, 3}, {6, 2}, {6, 3}, {8, 2}})
    for (Index cols : {5, 64, 100, 391, 700})
      CHECK(
          shareWithFirstHeldUp({{}, {}, 1, 1601, cols, 8}, threads, true, bands)
              .visits == std::vector<int>(1601 * cols, 1));
}

TEST(schedule, the_tasks_of_a_band_come_together) {
  const Tiling tiling({{}, {}, 1, 1200, 384, 8}, 2,
                      {6, 16, 48, 32, 1200, 128, 1, 2});
  CHECK(tiling.count() == 6);
  for (Index task = 0; task < 6; ++task)
    CHECK(tiling[task].row == task / 3 * 600 &&
          tiling[task].col == task % 3 * 128);
}
