// An f32 is exactly the sum of three bf16 values, so a product of two is the
// sum of nine exact bf16 products. They are joined along the depth into one
// product.
#include "core/elements.h"
#include "core/operands.h"
#include "emulation/emulation.h"
#include "products/products.h"

#include <cmath>

namespace mublaslt::host {
namespace {

constexpr int kSlices = 3, kTerms = 9;
// The slices that each term takes, the smallest terms first.
constexpr int kSliceOfX[kTerms] = {2, 2, 1, 2, 0, 1, 1, 0, 0};
constexpr int kSliceOfW[kTerms] = {2, 1, 2, 0, 2, 1, 0, 1, 0};
// Below this, a product of low slices could be subnormal and lose bits.
constexpr float kSmallest = 0x1p-40f;

void split(float value, uint16_t (&slices)[kSlices]) {
  for (uint16_t &slice : slices) {
    slice = bitCast<uint32_t>(value) >> 16;
    value -= bitCast<float>(uint32_t(slice) << 16);
  }
}

// Returns false if some value cannot be sliced.
bool slice(const Problem &problem, Operand &operand, const OperandShape &shape,
           const int (&sliceOf)[kTerms], Scratch &memory) {
  uint16_t *joined =
      memory.take<uint16_t>(shape.batches, shape.lines, kTerms * shape.depth);
  std::atomic<bool> sliceable{true};
  forEachLine(shape, problem.threadLimit, [&](Index batch, Index line) {
    uint16_t *to = joined + (batch * shape.lines + line) * kTerms * shape.depth;
    for (Index k = 0; k < shape.depth; ++k) {
      float value = *addressOf<float>(operand, batch, line, k);
      if (mustKeep(problem.emulation, value) ||
          (value != 0 && std::fabs(value) < kSmallest))
        sliceable = false;
      uint16_t slices[kSlices];
      split(std::isfinite(value) ? value : 0, slices);
      for (int term = 0; term < kTerms; ++term)
        to[term * shape.depth + k] = slices[sliceOf[term]];
    }
  });
  operand = packedOperand(joined, Type::BF16,
                          {shape.batches, shape.lines, kTerms * shape.depth});
  return sliceable;
}

} // namespace

bool emulateBf16x9(const Problem &problem, const Product &product,
                   Epilogue &epilogue) {
  // Nine products cost more than one in f32 on the CPUs that we know.
  if (!problem.emulation.eager || product.x.type != Type::F32 ||
      product.w.type != Type::F32 || product.depth == 0)
    return false;
  Product joined = product;
  Scratch xMemory, wMemory;
  if (!slice(problem, joined.x, shapeOfX(product), kSliceOfX, xMemory) ||
      !slice(problem, joined.w, shapeOfW(product), kSliceOfW, wMemory))
    return false;
  joined.depth *= kTerms;
  multiply(problem, joined, preferredAlgorithm(problem, joined), nullptr,
           epilogue);
  return true;
}

} // namespace mublaslt::host
