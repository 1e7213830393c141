// The thread pool, concurrent callers, and forks.
#include "fixture.h"
#include "products/libraries.h"

#include <atomic>
#include <filesystem>
#include <future>
#include <omp.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

namespace {

const Shape kThreaded = {128, 96, 64, 1, true};

void inChild(const std::function<void()> &body) {
#ifdef __SANITIZE_THREAD__ // It allows no threads after a fork.
  return;
#endif
  pid_t child = fork();
  CHECK(child >= 0);
  if (child == 0) {
    alarm(100);
    try {
      body();
    } catch (const std::exception &error) {
      dprintf(STDOUT_FILENO, "in the child: %s\n", error.what());
      _exit(1);
    }
    _exit(0);
  }
  int status;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

Index threadCount() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"),
                       {});
}

void checkEachItemRunsOnce(Index items, Index grain) {
  struct Visits {
    std::vector<int> counts;
    Index grain;
  } visits = {std::vector<int>(items), grain};
  mublasLtExtParallelFor(
      items, grain,
      [](void *context, int64_t begin, int64_t end) {
        auto &visits = *static_cast<Visits *>(context);
        for (Index i = begin; i < end; ++i)
          visits.counts[i] += begin % visits.grain == 0;
      },
      &visits);
  CHECK(visits.counts == std::vector<int>(items, 1));
}

} // namespace

// A new process has no pool, so its threads show how many a call has used.
TEST(effect, SM_COUNT_TARGET) {
  inChild([] {
    Matmul m(kThreaded);
    m.set(MUBLASLT_MATMUL_DESC_SM_COUNT_TARGET, 1);
    m.expect(m.plainProduct());
    CHECK(threadCount() == 1);
    m.set(MUBLASLT_MATMUL_DESC_SM_COUNT_TARGET, 0);
    m.expect(m.plainProduct());
    const Index afterMatmul = threadCount();
    checkEachItemRunsOnce(1000, 1);
    CHECK(afterMatmul == threadCount());
  });
}

TEST(threads, parallel_for_covers_its_range) {
  for (Index items : {0, 1, 7, 1000})
    for (Index grain : {1, 3, 64, 5000})
      checkEachItemRunsOnce(items, grain);
}

TEST(threads, parallel_for_nests) {
  std::atomic<Index> total{0};
  mublasLtExtParallelFor(
      16, 1,
      [](void *context, int64_t begin, int64_t end) {
        mublasLtExtParallelFor(
            10 * (end - begin), 1,
            [](void *sum, int64_t first, int64_t last) {
              *static_cast<std::atomic<Index> *>(sum) += last - first;
            },
            context);
      },
      &total);
  CHECK(total == 160);
}

TEST(threads, the_callers_openmp_settings_survive) {
  const int before = omp_get_max_threads();
  omp_set_num_threads(64);
  Matmul m(kThreaded);
  m.expectOfEveryAlgorithm(m.plainProduct());
  CHECK(omp_get_max_threads() == 64);
  omp_set_num_threads(before);
}

TEST(threads, every_algorithm_works_after_a_fork) {
  auto multiplyAll = [] {
    for (auto [input, output] : {std::pair{F32, F32}, {F64, F64}, {I8, I32}}) {
      Matmul m(kThreaded, input, output);
      m.a.fill([](Index, Index i, Index j) { return (i + j) % 9; });
      m.b.fill([](Index, Index i, Index j) { return (i * j) % 7; });
      m.expectOfEveryAlgorithm(m.plainProduct());
    }
  };
  multiplyAll();
  inChild([&] {
    multiplyAll();
    inChild([] { checkEachItemRunsOnce(1000, 1); });
  });
}

// These also run with small_openblas.cpp, which is wrong if it is crowded.
TEST(openblas, many_callers_take_turns) {
  const mublaslt::host::Blas *library = mublaslt::host::blas();
  const char *chosen = std::getenv("MUBLASLT_OPENBLAS_LIBRARY");
  CHECK(library ? library->mostCallers >= 2 : !chosen || !*chosen);
  std::vector<std::future<void>> callers;
  for (int i = 0; i < 8; ++i)
    callers.push_back(std::async(std::launch::async, [] {
      Matmul m({8, 8, 8, 10}, F64, F64);
      m.expect(m.plainProduct());
    }));
  for (auto &caller : callers)
    caller.get();
}

TEST(openblas, a_child_does_not_wait_for_its_parents_callers) {
  const mublaslt::host::Blas *library = mublaslt::host::blas();
  if (!library || library->mostCallers > 2)
    return; // Only the small one is sure to be busy at the fork.
  Matmul m({}, F64, F64);
  m.expect(m.plainProduct());
  std::vector<std::future<void>> callers;
  for (int i = 0; i < 4; ++i)
    callers.push_back(std::async(std::launch::async, [] {
      CHECK(Matmul({2, 2, 2, 50}, F64, F64).run() == kSuccess);
    }));
  std::this_thread::sleep_for(std::chrono::milliseconds(30));
  inChild([&] { m.expect(m.plainProduct()); });
  for (auto &caller : callers)
    caller.get();
}

TEST(threads, callers_may_share_a_handle_and_a_descriptor) {
  Matmul shared(kThreaded);
  shared.set(MUBLASLT_MATMUL_DESC_EXT_FROZEN_A, int64_t{5});
  const auto candidates = shared.candidates();
  std::vector<std::unique_ptr<Matmul>> matmuls;
  std::vector<std::future<void>> callers;
  for (int i = 0; i < 6; ++i)
    matmuls.push_back(std::make_unique<Matmul>(kThreaded));
  for (auto &matmul : matmuls)
    callers.push_back(std::async(std::launch::async, [&, &m = *matmul] {
      CHECK(m.run() == kSuccess);
      const Matrix alone = m.d;
      auto own = std::pair(m.handle, m.desc);
      m.handle = shared.handle, m.desc = shared.desc;
      bool same = true;
      for (size_t round = 0; round < 5 * candidates.size(); ++round)
        same &= m.run(&candidates[round % candidates.size()]) == kSuccess &&
                m.d.bytes == alone.bytes;
      std::tie(m.handle, m.desc) = own;
      CHECK(same);
    }));
  for (auto &caller : callers)
    caller.get();
}
