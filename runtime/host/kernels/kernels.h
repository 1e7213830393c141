// The vectorised inner loops. kernels.cpp is compiled once per instruction set,
// and kernels() picks the widest that the CPU has.
#pragma once

#include "core/types.h"

namespace mublaslt::host {

// out = activation(alpha * sum + beta * addend + bias), all in f32.
struct Output {
  float *data = nullptr;
  Index line = 0;
  float alpha = 1, beta = 0;
  const float *addend = nullptr;
  Index addendLine = 0;
  const float *bias = nullptr;
  Activation activation = Activation::None;

  // Inlined, so that no instruction set's copy is shared with another's code.
  __attribute__((always_inline)) void moveDown(Index rows) {
    data += rows * line;
    if (addend)
      addend += rows * addendLine;
  }
};

// W's element [c][k] is at c / panelCols * panel + k * panelCols + c %
// panelCols. Its last vector is readable in full.
struct Panels {
  const float *data;
  Index panel;
};

// `lines` runs of `length` contiguous elements.
struct Lines {
  const void *data;
  Type type;
  Index stride, lines, length;
};

// Memory that will be needed soon.
struct Upcoming {
  Lines regions[4];
  int count = 0;
};

struct Magnitudes {
  float least; // Other than zero; infinity if there is none.
  bool areFinite;
};

constexpr Index kFewRows = 4;
static constexpr bool hasFewRowsKernels(Type type) {
  return type == Type::F32 || type == Type::F16 || type == Type::BF16 ||
         type == Type::I8;
}

struct Kernels {
  const char *name;
  Index lanes, stripRows, panelCols, firstRows;

  // The product of `x`, in f32, with `cols` columns of `w`. Meanwhile it
  // fetches `upcoming` into the cache.
  void (*multiply)(const Lines &x, const Panels &w, Index cols,
                   const Output &out, const Upcoming &upcoming);
  // The same for firstRows lines of `x`, and whole panels' worth of f32 lines
  // of `w`, which it packs at `to`. It fetches the panel that follows them.
  void (*packAndMultiply)(const Lines &x, const Lines &w, float *to,
                          const Output &out);
  // Up to kFewRows lines of `x`, in f32, times an unpacked `w` whose lines run
  // along the depth (dots) or along the columns (weightedSums).
  void (*dots)(const Lines &x, const Lines &w, float *out, Index outLine);
  void (*weightedSums)(const Lines &x, const Lines &w, float *out,
                       Index outLine);
  // Applies `out` to sums that exist already. They may be at out.data.
  void (*finish)(const Lines &sums, const Output &out);

  // These widen to f32. `spread` cuts each line into panels.
  void (*widen)(const Lines &from, float *to, Index toLine);
  void (*transpose)(const Lines &from, float *to, Index toLine);
  void (*spread)(const Lines &from, float *to, Index panel);
  // Rounds to nearest even. FP8 and integers saturate.
  void (*narrow)(const float *from, Index count, Type type, void *to);
  Magnitudes (*magnitudesOfBf16)(const Lines &values);

  void (*activate)(Activation activation, float *values, Index count);
  // Multiplies `values` by GELU's slope at `inputs`.
  void (*scaleBySlope)(Activation gelu, const float *inputs, float *values,
                       Index count);
};

const Kernels &kernels();

// Whether two sets give the same results on small problems with ragged edges.
bool agree(const Kernels &first, const Kernels &second);

} // namespace mublaslt::host
