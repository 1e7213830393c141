// W rearranged into the panels that the kernels read.
#pragma once

#include "core/problem.h"
#include "kernels/kernels.h"

#include <cstddef>

namespace mublaslt::host {

// Packs `cols` lines of `w` from `col`, and `depth` elements of each from `k`.
// Panels start `panel` floats apart.
void packPanels(const Operand &w, Index batch, Index col, Index cols, Index k,
                Index depth, float *to, Index panel);

// The room that packAll needs, at any alignment.
size_t packedBytes(const Product &product);
// Packs every batch and panel at its full depth, and returns the start.
const float *packAll(const Product &product, int threadLimit, void *memory);

struct PackedWeights {
  int64_t token;
  Operand source;
  Index batches, cols, depth;
  std::shared_ptr<char[]> memory;
  const float *data;
};

// The packed copy of a frozen W, made on first use and kept in the memo. Tokens
// whose W lies at one address and holds the same numbers share its memory.
std::shared_ptr<const PackedWeights> frozenWeights(const Problem &problem);

} // namespace mublaslt::host
