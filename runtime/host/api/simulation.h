// What public logs show of muBLASLt 1.12 on an M1000. Where they show nothing,
// the simulated device behaves well.
#pragma once

#include "core/failure.h"
#include "core/problem.h"

namespace mublaslt::host {

inline void refuseExtensions(const Problem &problem) {
  const bool isDocumented = problem.activation == Activation::None ||
                            problem.activation == Activation::Relu ||
                            problem.activation == Activation::GeluErf;
  requireSupported(isDocumented && !problem.frozenToken && !problem.d.tabled,
                   "the simulated device has no extensions");
}

// Only the matmul refuses: the heuristic query approves all of these.
inline void simulateFaults(Problem &problem) {
  const Type input = problem.product.w.type;
  requireSupported(input != Type::F16 || problem.d.type != Type::F16,
                   "the simulated device refuses f16 input with f16 output");
  requireSupported(!isByteInteger(input),
                   "the simulated device refuses int8 input");
  if (problem.product.batches == 1)
    return;
  // It reports success, and returns the product without its epilogue.
  problem.biasRole = BiasRole::None;
  problem.activation = Activation::None;
  problem.usesAux = problem.backward = false;
}

} // namespace mublaslt::host
