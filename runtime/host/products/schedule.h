// Sharing a product among threads that do not run equally fast.
#pragma once

#include "products/tiling.h"

namespace mublaslt::host {

// Whether the tasks are tall enough for a thread to help with another's.
bool isWorthSharing(const Tiling &tiling, int threads);

// Each task packs its own part of W, so tall tasks are few and long. A thread
// therefore claims the rows of its last one in shrinking parts, and a thread
// that has run out of tasks claims some too.
class Schedule {
public:
  Schedule(const Tiling &tiling, int threads, bool sharesRows);

  // One thread's way through the product.
  class Turn {
  public:
    explicit Turn(Schedule &schedule) : schedule(schedule) {}

    // Gives a part to compute, and the task that will probably follow it.
    bool take(Tile &part, Tile &following);

  private:
    bool claimRows(Tile &part);
    bool startHelping();

    Schedule &schedule;
    std::atomic<Index> *current = nullptr;
  };

private:
  const Tiling &tiling;
  const int threads;
  const Index span; // More than any task's rows.
  const bool sharesRows;
  TaskQueue queue;
  Counters unclaimed; // task * span + the rows of it that are left.
};

} // namespace mublaslt::host
