#include "products/schedule.h"

namespace mublaslt::host {
namespace {

// A helper packs W again, which takes about as long as two thirds of these.
constexpr Index kLeastRowsToHelp = 18;
constexpr Index kLeastRowsToShare = 144;

} // namespace

bool isWorthSharing(const Tiling &tiling, int threads) {
  return threads > 1 && tiling.tileRows() >= kLeastRowsToShare;
}

Schedule::Schedule(const Tiling &tiling, int threads, bool sharesRows)
    : tiling(tiling), threads(threads), span(tiling.tileRows() + 1),
      sharesRows(sharesRows), queue(tiling.count(), threads),
      unclaimed(sharesRows ? threads : 1) {}

bool Schedule::Turn::take(Tile &part, Tile &following) {
  following = {};
  while (!claimRows(part)) {
    Index task, later;
    if (!schedule.queue.take(task, later)) {
      if (!schedule.sharesRows || !startHelping())
        return false;
      continue;
    }
    part = schedule.tiling[task];
    if (later)
      following = schedule.tiling[task + 1];
    if (later || !schedule.sharesRows)
      return true;
    current = &schedule.unclaimed[threadNumber() % schedule.threads];
    *current = task * schedule.span + part.rows;
  }
  return true;
}

bool Schedule::Turn::claimRows(Tile &part) {
  if (!current)
    return false;
  const Index unit = schedule.tiling.rowStep();
  Index seen = *current, left, rows;
  do {
    left = seen % schedule.span;
    if (!left)
      return false;
    rows = left < 4 * unit ? left : roundUp(left / 3, unit);
  } while (!current->compare_exchange_weak(seen, seen - rows));
  part = schedule.tiling[seen / schedule.span];
  part.row += part.rows - left;
  part.rows = rows;
  return true;
}

bool Schedule::Turn::startHelping() {
  Index most = kLeastRowsToHelp - 1;
  current = nullptr;
  for (int thread = 0; thread < schedule.threads; ++thread) {
    std::atomic<Index> &other = schedule.unclaimed[thread];
    if (const Index left = other % schedule.span; left > most)
      most = left, current = &other;
  }
  return current;
}

} // namespace mublaslt::host
