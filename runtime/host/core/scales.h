// Where the scale of each block lies, in cuBLASLt's layouts.
#pragma once

#include "core/problem.h"

namespace mublaslt::host {

// The scales of `lines` lines of `length` elements. Blocks run along the lines.
class ScaleLayout {
public:
  ScaleLayout(ScaleMode mode, Index lines, Index length);

  Index blockLength() const { return block; }
  Index count(Index batches) const {
    return mode == ScaleMode::Scalar ? 1 : batches * perBatch;
  }
  Index indexOf(Index batch, Index line, Index position) const;

  float read(const void *scales, Index index) const;
  // Stores `value` as the format allows, rounding a power of two upwards.
  void write(void *scales, Index index, float value) const;

  // Multiplies the `count` values from `position` on by their scales.
  template <class T>
  void apply(const void *scales, Index batch, Index line, Index position,
             T *values, Index count) const {
    for (Index i = 0; i < count;) {
      T factor = read(scales, indexOf(batch, line, position + i));
      for (Index end = i + block - (position + i) % block; i < end && i < count;
           ++i)
        values[i] *= factor;
    }
  }

private:
  ScaleMode mode;
  Index lines, block, paddedBlocks, perBatch;
};

} // namespace mublaslt::host
