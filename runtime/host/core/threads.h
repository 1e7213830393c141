// Parallelism on libgomp, the pool that oneDNN and PyTorch use too.
#pragma once

#include "core/types.h"

#include <algorithm>
#include <atomic>

namespace mublaslt::host {

// A borrowed callable, which unlike std::function never allocates.
class Job {
public:
  template <class F>
  Job(const F &function)
      : object(&function),
        call([](const void *f) { (*static_cast<const F *>(f))(); }) {}
  void operator()() const { call(object); }

private:
  const void *object;
  void (*call)(const void *);
};

// The threads that OpenMP allows this caller, but no more than there are cores.
int availableThreads();

// The threads worth using for about `work` multiply-adds. A `limit` of 0 is
// none.
int threadsFor(double work, int limit);

// Runs `worker` on up to `threads` threads at once, and rethrows what one
// threw. It may run just once: when nested, or when other callers occupy the
// cores.
void runTeam(int threads, Job worker);

// Runs `job`, which calls a library that opens OpenMP regions of its own.
void withOpenMpThreads(int threads, Job job);

// Hands out 0..count-1, each once, to whichever thread asks first.
class TaskQueue {
public:
  explicit TaskQueue(Index count) : count(count) {}
  bool take(Index &task) {
    task = next.fetch_add(1, std::memory_order_relaxed);
    return task < count;
  }

private:
  const Index count;
  std::atomic<Index> next{0};
};

// Calls body(begin, end) on ranges that start at multiples of `grain`.
template <class Body>
void parallelFor(int threads, Index items, Index grain, const Body &body) {
  if (items <= 0)
    return;
  if (threads <= 1 || items <= grain)
    return body(Index{0}, items);
  constexpr int kRangesPerThread = 4;
  Index size = roundUp(ceilDiv(items, threads * kRangesPerThread), grain);
  TaskQueue queue(ceilDiv(items, size));
  runTeam(threads, [&] {
    for (Index task; queue.take(task);)
      body(task * size, std::min(items, (task + 1) * size));
  });
}

} // namespace mublaslt::host
