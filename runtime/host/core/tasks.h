// Sharing numbered tasks among a team.
#pragma once

#include "core/scratch.h"
#include "core/threads.h"

#include <algorithm>
#include <atomic>
#include <memory>

namespace mublaslt::host {

// A counter for each thread, each in a cache line of its own.
class Counters {
public:
  explicit Counters(int threads)
      : lines(threads > 1 ? memory.take<Line>(threads) : &only) {
    std::uninitialized_default_construct_n(lines, threads);
  }
  std::atomic<Index> &operator[](int thread) { return lines[thread].value; }

private:
  struct alignas(64) Line {
    std::atomic<Index> value{0};
  };
  Line only;
  Scratch memory;
  Line *lines;
};

// Hands out 0..count-1, each once. A thread starts on its own share, and so
// meets the data that the last operation left in its cache. Then it helps the
// others with theirs.
class TaskQueue {
public:
  TaskQueue(Index count, int threads)
      : threads(std::max(threads, 1)), least(count / this->threads),
        larger(count % this->threads), taken(this->threads) {}

  // `later` is the number of tasks that follow it in its share.
  bool take(Index &task, Index &later) {
    int share = threads > 1 ? threadNumber() % threads : 0;
    for (int i = 0; i < threads;
         ++i, share = share + 1 < threads ? share + 1 : 0) {
      const Index begin = least * share + std::min<Index>(share, larger),
                  size = least + (share < larger);
      if (taken[share].load(std::memory_order_relaxed) >= size)
        continue;
      const Index place = taken[share].fetch_add(1, std::memory_order_relaxed);
      if (place < size) {
        task = begin + place, later = size - 1 - place;
        return true;
      }
    }
    return false;
  }

  bool take(Index &task) {
    Index later;
    return take(task, later);
  }

private:
  const int threads;
  const Index least, larger; // A share's tasks, and the shares with one more.
  Counters taken;
};

// Calls body(begin, end) on ranges that start at multiples of `grain`.
template <class Body>
void parallelFor(int threads, Index items, Index grain, const Body &body) {
  if (items <= 0)
    return;
  if (threads <= 1 || items <= grain)
    return body(Index{0}, items);
  constexpr int kRangesPerThread = 16;
  Index size = roundUp(ceilDiv(items, threads * kRangesPerThread), grain);
  TaskQueue queue(ceilDiv(items, size), threads);
  runTeam(threads, [&] {
    for (Index task; queue.take(task);)
      body(task * size, std::min(items, (task + 1) * size));
  });
}

// Calls f(item) for each item.
template <class F> void parallelForEach(int threads, Index items, const F &f) {
  parallelFor(threads, items, 1, [&](Index begin, Index end) {
    for (Index item = begin; item < end; ++item)
      f(item);
  });
}

} // namespace mublaslt::host
