// Everything that follows the product, applied to tiles as they are finished.
#pragma once

#include "core/problem.h"
#include "core/scratch.h"
#include "kernels/kernels.h"

#include <atomic>

namespace mublaslt::host {

class Epilogue {
public:
  explicit Epilogue(const Problem &problem);

  // Whether the f32 kernels can do all of it, writing straight to D.
  bool isFused() const { return fused; }
  Output fusedOutput(const Tile &tile) const;

  // Adds the memory that applying `tile` will touch: up to three regions.
  void addRegions(const Tile &tile, Upcoming &upcoming) const;

  // Consumes a tile of sums, whose rows are `line` apart, and may overwrite it.
  // Tiles start at multiples of 8 columns; threads may apply different ones.
  // A complex result has two columns of sums for each of its own.
  void apply(const Tile &tile, float *sums, Index line);
  void apply(const Tile &tile, double *sums, Index line);
  void apply(const Tile &tile, int32_t *sums, Index line);

  // Once every tile is applied: writes what depends on all of them.
  void finish();

private:
  template <class T> void applyFloats(const Tile &tile, T *sums, Index line);
  template <class T> void applyReal(const Tile &run, T *values);
  template <class T> void writeAux(const Tile &run, const T *values);

  const Problem &problem;
  bool fused;
  Scratch stagingMemory;
  Grid staged; // The result before scaling and rounding, if finish() needs it.
  // The bits of doubles, which order as their magnitudes do, NaN last.
  std::atomic<uint64_t> largestD{0}, largestAux{0};
};

} // namespace mublaslt::host
