// The ways to compute a product, and which to prefer.
#pragma once

#include "core/problem.h"

#include <vector>

namespace mublaslt::host {

// These numbers are saved in algorithm descriptors.
enum class Engine : uint8_t {
  Panels = 0,    // Our kernels; each task packs its part of W.
  Prepacked = 1, // The same, with all of W packed first, in the workspace.
  FewRows = 2,   // Our kernels, reading W where it lies.
  OneDnn = 3,
  Blas = 4,
  Loops = 5, // f64 without any library.
};

struct Algorithm {
  Engine engine = Engine::Panels;
  bool swapped = false; // Computes the transpose: X and W change places.
  bool smallBlocks = false;

  bool operator==(const Algorithm &other) const {
    return engine == other.engine && swapped == other.swapped &&
           smallBlocks == other.smallBlocks;
  }
};

// The likely fastest. It needs no workspace.
Algorithm preferredAlgorithm(const Problem &problem, const Product &product);
// Usually that one. Stored choices are positions in the list of candidates, so
// neither this function nor the next may change its answers.
Algorithm firstCandidate(const Problem &problem, const Product &product);
// The first, then the others that are worth timing.
std::vector<Algorithm> candidatesFor(const Problem &problem);

bool canRun(const Algorithm &algorithm, const Problem &problem);
size_t workspaceBytes(const Algorithm &algorithm, const Problem &problem);

int threadsFor(const Problem &problem, const Product &product);

} // namespace mublaslt::host
