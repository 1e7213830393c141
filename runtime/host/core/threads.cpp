#include "core/threads.h"

#include "core/cpu_quota.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <cstring>
#include <exception>
#include <fstream>
#include <mutex>
#include <omp.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <thread>
#include <unistd.h>

// GCC's OpenMP runtime synchronises in ways that ThreadSanitizer cannot see.
#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#define ANNOTATE_RELEASE(address) __tsan_release(address)
#define ANNOTATE_ACQUIRE(address) __tsan_acquire(address)
#else
#define ANNOTATE_RELEASE(address)
#define ANNOTATE_ACQUIRE(address)
#endif

namespace mublaslt::host {
namespace {

// After a fork, libgomp still waits for the forking thread's pool, which is
// gone. Pools belong to threads, so a new thread opens the regions instead.
class Deputy {
public:
  Deputy() {
    std::thread([this] { serve(); }).detach();
  }

  void run(Job job) {
    std::unique_lock lock(mutex);
    pending = &job;
    changed.notify_all();
    changed.wait(lock, [&] { return !pending; });
  }

private:
  void serve() {
    std::unique_lock lock(mutex);
    for (;;) {
      changed.wait(lock, [&] { return pending; });
      (*pending)();
      pending = nullptr;
      changed.notify_all();
    }
  }

  std::mutex mutex;
  std::condition_variable changed;
  const Job *pending = nullptr;
};

// Whether this process was forked, perhaps before the library was loaded.
bool forkedWithoutExec() {
  constexpr unsigned kForkNoExec = 0x40;
  std::string text;
  std::getline(std::ifstream("/proc/self/stat"), text, '\0');
  const char *afterName = std::strrchr(text.c_str(), ')');
  unsigned flags = 0;
  return afterName &&
         std::sscanf(afterName, ") %*c %*d %*d %*d %*d %*d %u", &flags) == 1 &&
         (flags & kForkNoExec);
}

int countCores() {
  int quota = quotaCores(), processors = omp_get_num_procs();
  return quota > 0 ? std::min(quota, processors) : processors;
}

const int cores = countCores();
bool forked = forkedWithoutExec();
Deputy *deputy = nullptr; // Only the main thread uses it.
std::atomic<int> busyThreads{0};

void onThreadWithLivePool(Job job) {
  if (!forked || syscall(SYS_gettid) != getpid())
    return job();
  if (!deputy)
    deputy = new Deputy;
  deputy->run(job);
}

// Exceptions cannot leave an OpenMP region.
class FirstException {
public:
  void guard(Job job) {
    try {
      job();
    } catch (...) {
      if (!taken.exchange(true))
        exception = std::current_exception();
    }
  }
  void rethrow() const {
    if (exception)
      std::rethrow_exception(exception);
  }

private:
  std::atomic<bool> taken{false};
  std::exception_ptr exception;
};

class CoreReservation {
public:
  explicit CoreReservation(int wanted) : count(wanted) {
    int others = busyThreads.fetch_add(wanted);
    if (others > 0 && others + wanted > cores) {
      busyThreads -= wanted - 1;
      count = 1;
    }
  }
  ~CoreReservation() { busyThreads -= count; }
  int count;
};

// When other processes hold the cores, every region waits out a time slice for
// a thread that is not running. Once that keeps happening, working alone for a
// while is many times faster.
class Contention {
public:
  using Clock = std::chrono::steady_clock;

  bool isHigh(Clock::time_point now) const { return now < aloneUntil; }

  void record(Clock::time_point start, Clock::duration working) {
    constexpr int kStallWeight = 8, kPatience = 24, kPauseFactor = 8;
    constexpr Clock::duration kTimeSlice = std::chrono::milliseconds(1),
                              kLongestPause = std::chrono::milliseconds(100);
    const Clock::time_point now = Clock::now();
    const Clock::duration waiting = now - start - working;
    const bool stalled = waiting > kTimeSlice && waiting > 2 * working;
    score = std::clamp(score + (stalled ? kStallWeight : -1), 0,
                       kPatience + kStallWeight);
    if (stalled && score > kPatience)
      aloneUntil = now + std::min(kPauseFactor * waiting, kLongestPause);
  }

private:
  int score = 0;
  Clock::time_point aloneUntil;
};

thread_local Contention contention;

[[maybe_unused]] const int forkHandler = pthread_atfork(nullptr, nullptr, [] {
  forked = true;
  deputy = nullptr;
  busyThreads = 0;
  contention = {}; // The parent's stalls say nothing about the child's pool.
});

__attribute__((no_sanitize("thread"))) void
openRegion(int size, int working, Job lead, Job worker, FirstException &first) {
  ANNOTATE_RELEASE(&first);
#pragma omp parallel num_threads(size)
  if (omp_get_thread_num() < working) {
    ANNOTATE_ACQUIRE(&first);
    first.guard(omp_get_thread_num() ? worker : lead);
    ANNOTATE_RELEASE(&first);
  }
  ANNOTATE_ACQUIRE(&first);
}

} // namespace

int availableThreads() {
  return omp_in_parallel() ? 1 : std::min(omp_get_max_threads(), cores);
}

int threadNumber() { return omp_get_thread_num(); }

int threadsFor(double work, int limit) {
  // A few microseconds: less would not repay the start of a region.
  constexpr double kWorkPerThread = 200e3;
  if (work < 2 * kWorkPerThread)
    return 1;
  int most =
      limit > 0 ? std::min(limit, availableThreads()) : availableThreads();
  return int(std::min<double>(most, work / kWorkPerThread));
}

void runTeam(int threads, Job worker) {
  int size = threads > 1 ? availableThreads() : 1;
  if (size <= 1)
    return worker();
  const auto start = Contention::Clock::now();
  CoreReservation reservation(
      contention.isHigh(start) ? 1 : std::min(threads, size));
  if (reservation.count == 1)
    return worker();
  Contention::Clock::duration working{};
  auto timedWorker = [&] {
    const auto begun = Contention::Clock::now();
    worker();
    working = Contention::Clock::now() - begun;
  };
  // The team is always whole, since libgomp ends the threads that one omits.
  FirstException first;
  onThreadWithLivePool(
      [&] { openRegion(size, reservation.count, timedWorker, worker, first); });
  contention.record(start, working);
  first.rethrow();
}

void withOpenMpThreads(int threads, Job job) {
  FirstException first;
  auto limited = [&] {
    int before = omp_get_max_threads();
    omp_set_num_threads(threads);
    first.guard(job);
    omp_set_num_threads(before);
  };
  if (threads > 1)
    onThreadWithLivePool(limited);
  else
    limited();
  first.rethrow();
}

} // namespace mublaslt::host
