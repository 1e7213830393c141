// The parts of the epilogue whose arithmetic is not f32: f64, complex, integer.
#pragma once

#include "core/problem.h"

namespace mublaslt::host {

void activate(Activation activation, double *values, Index count);
void scaleBySlope(Activation gelu, const double *inputs, double *values,
                  Index count);

// Each finishes one row of a tile and stores it in D.
template <class T>
void applyComplex(const Problem &problem, const Tile &row, const T *parts);
// Wraps around in 32 bits, and overwrites `sums`.
void applyInteger(const Problem &problem, const Tile &row, int32_t *sums);

} // namespace mublaslt::host
