#include "core/scales.h"

#include "core/elements.h"

#include <algorithm>
#include <cmath>

namespace mublaslt::host {
namespace {

// One-byte scales lie in tiles of 128 lines by 4 blocks.
constexpr Index kTileLines = 128, kTileBlocks = 4;
constexpr int kExponentBias = 127, kExponentNan = 255;

Index blockLengthOf(ScaleMode mode, Index length) {
  switch (mode) {
  case ScaleMode::Scalar:
  case ScaleMode::Vector:
    return std::max<Index>(length, 1);
  case ScaleMode::Block16:
    return 16;
  case ScaleMode::Block32:
    return 32;
  default:
    return 128;
  }
}

uint8_t exponentAtLeast(float value) {
  if (!std::isfinite(value))
    return std::isnan(value) ? kExponentNan : kExponentNan - 1;
  if (value == 0)
    return 0;
  int exponent;
  bool isPowerOfTwo = std::frexp(value, &exponent) == 0.5f;
  return std::clamp(exponent - isPowerOfTwo + kExponentBias, 0,
                    kExponentNan - 1);
}

} // namespace

ScaleLayout::ScaleLayout(ScaleMode mode, Index lines, Index length)
    : mode(mode), lines(lines), block(blockLengthOf(mode, length)),
      paddedBlocks(roundUp(ceilDiv(length, block), kTileBlocks)) {
  if (mode == ScaleMode::Block128)
    perBatch = lines * ceilDiv(length, block);
  else if (mode == ScaleMode::Block128x128)
    perBatch = ceilDiv(lines, kTileLines) * paddedBlocks;
  else
    perBatch = roundUp(lines, kTileLines) * paddedBlocks;
}

Index ScaleLayout::indexOf(Index batch, Index line, Index position) const {
  Index start = batch * perBatch, along = position / block;
  switch (mode) {
  case ScaleMode::Scalar:
    return 0;
  case ScaleMode::Vector:
    return line;
  case ScaleMode::Block128:
    return start + along * lines + line;
  case ScaleMode::Block128x128:
    return start + line / kTileLines * paddedBlocks + along;
  default:
    Index tile =
        line / kTileLines * (paddedBlocks / kTileBlocks) + along / kTileBlocks;
    return start + tile * kTileLines * kTileBlocks + line % 32 * 16 +
           line % kTileLines / 32 * 4 + along % kTileBlocks;
  }
}

float ScaleLayout::read(const void *scales, Index index) const {
  if (mode != ScaleMode::Block16 && mode != ScaleMode::Block32)
    return static_cast<const float *>(scales)[index];
  uint8_t code = static_cast<const uint8_t *>(scales)[index];
  if (mode == ScaleMode::Block32)
    return code == kExponentNan ? NAN : std::ldexp(1.0f, code - kExponentBias);
  return std::fabs(readReal(&code, Type::E4M3));
}

void ScaleLayout::write(void *scales, Index index, float value) const {
  if (mode == ScaleMode::Block32)
    static_cast<uint8_t *>(scales)[index] = exponentAtLeast(value);
  else if (mode == ScaleMode::Block16)
    writeRun(&value, 1, Type::E4M3, 1, static_cast<uint8_t *>(scales) + index);
  else
    static_cast<float *>(scales)[index] = value;
}

} // namespace mublaslt::host
