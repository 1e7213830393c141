// Cutting a result into tasks for the threads.
#pragma once

#include "core/problem.h"
#include "core/tasks.h"

namespace mublaslt::host {

class Tiling {
public:
  struct Limits {
    Index rowUnit, colUnit; // Tiles start at multiples of these, in their band.
    Index leastRows, leastCols; // Smaller tiles are not worth a task.
    Index mostRows, mostCols;
    // Spare tasks let the others make up for a thread that is held up.
    Index tasksPerThread = 4;
    // Near-equal parts of the rows. The tasks of each come together.
    Index bands = 1;
  };

  // Cuts columns before rows, into several tasks for each thread.
  Tiling(const Product &product, int threads, const Limits &limits);

  Index count() const { return batches * bands * rowBlocks * colBlocks; }
  Tile operator[](Index task) const;
  Index tileRows() const {
    const Index uneven = rows % bands != 0; // Some bands have one row more.
    return std::min(rows / bands, ceilDiv(rowUnits, rowBlocks) * rowUnit) +
           uneven;
  }
  Index rowStep() const { return rowUnit; }
  Index tileCols() const { return ceilDiv(colUnits, colBlocks) * colUnit; }

private:
  Index batches, bands, rows, cols, rowUnit, colUnit, rowUnits, colUnits;
  Index rowBlocks = 1, colBlocks = 1; // Of each band.
};

// Calls f(tile, sums, line) with room for a tile of T, on `threads` threads.
template <class T, class F>
void forEachTile(const Product &p, int threads, const Tiling::Limits &limits,
                 const F &f) {
  const Tiling tiling(p, threads, limits);
  const int team = std::min<Index>(threads, tiling.count());
  TaskQueue queue(tiling.count(), team);
  runTeam(team, [&] {
    Scratch memory;
    T *sums = memory.take<T>(tiling.tileRows(), tiling.tileCols());
    for (Index task; queue.take(task);)
      f(tiling[task], sums, tiling.tileCols());
  });
}

// For libraries, which pack both operands for each tile.
constexpr Tiling::Limits kLibraryTiles = {8, 16, 64, 64, 512, 256};

} // namespace mublaslt::host
