// A task's first rows, which are multiplied while its W is being packed.
#pragma once

#include "kernels/multiply.h"
#include "kernels/packing.h"

namespace mublaslt::host {
namespace {

// A tile fetches two lines, so one panel's tiles fetch all of the next panel.
constexpr int kFirstRows = kPanelCols / 2 * kStripRows;

// Panel by panel, so that W's way from memory is hidden behind the arithmetic.
void packAndMultiply(const Lines &x, const Lines &w, float *to,
                     const Output &out) {
  const Index depth = x.length;
  Prefetcher idle({}, 1);
  const float *lines = static_cast<const float *>(w.data);
  for (Index col = 0; col < w.lines; col += kPanelCols) {
    packCachedPanel(lines, w.stride, depth, to + col * depth);
    lines += kPanelCols * w.stride;
    Strip strip = {static_cast<const float *>(x.data), x.stride, depth,
                   Panels{to, kPanelCols * depth}, out};
    for (Index line = 0; line < kPanelCols; line += 2) {
      multiplyStrip<kStripRows, kPanelVectors>(
          strip, col, 1, {lines + line * w.stride, w.stride}, idle);
      strip.moveDown(kStripRows);
    }
  }
}

} // namespace
} // namespace mublaslt::host
