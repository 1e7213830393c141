#include "core/operands.h"

#include "core/elements.h"
#include "core/scales.h"
#include "kernels/kernels.h"

namespace mublaslt::host {
namespace {

void widenToFloats(const Operand &from, const OperandShape &shape,
                   int threadLimit, float *to) {
  constexpr Index kLines = 16;
  Index groups = ceilDiv(shape.lines, kLines);
  const int threads = threadsToCopy(shape, threadLimit);
  parallelForEach(threads, shape.batches * groups, [&](Index task) {
    Index batch = task / groups, line = task % groups * kLines;
    Index lines = std::min(kLines, shape.lines - line);
    const void *in = addressOf(from, batch, line, 0);
    float *out = to + (batch * shape.lines + line) * shape.depth;
    if (from.step == 1)
      kernels().widen({in, from.type, from.line, lines, shape.depth}, out,
                      shape.depth);
    else
      kernels().transpose({in, from.type, from.step, shape.depth, lines}, out,
                          shape.depth);
  });
}

// TF32 has f32's exponent and ten bits of mantissa.
void roundToTf32(float *values, Index count) {
  for (Index i = 0; i < count; ++i) {
    const auto bits = bitCast<uint32_t>(values[i]);
    const uint32_t rounded = (bits + 0xfff + (bits >> 13 & 1)) & ~0x1fffu;
    values[i] = bitCast<float>(values[i] == values[i] ? rounded : bits);
  }
}

void roundAsComputed(Compute compute, float *values, Index count) {
  if (compute == Compute::FastTF32)
    return roundToTf32(values, count);
  for (Index i = 0; i < count; i += kRun)
    roundTo(compute == Compute::FastF16 ? Type::F16 : Type::BF16, values + i,
            std::min(kRun, count - i));
}

Operand scaledAndRounded(const Problem &p, const Operand &from,
                         const OperandShape &shape, const Scale &scale,
                         Scratch &memory) {
  bool rounds = from.type == Type::F32 && (p.compute == Compute::FastF16 ||
                                           p.compute == Compute::FastBF16 ||
                                           p.compute == Compute::FastTF32);
  if (!rounds && !scale.isBlocked())
    return from;
  Operand copy = widened(from, shape, Type::F32, p.threadLimit, memory);
  ScaleLayout layout(scale.mode, shape.lines, shape.depth);
  forEachLine(shape, p.threadLimit, [&](Index batch, Index line) {
    auto *values = const_cast<float *>(addressOf<float>(copy, batch, line, 0));
    if (rounds)
      roundAsComputed(p.compute, values, shape.depth);
    if (scale.isBlocked())
      layout.apply(scale.data, batch, line, 0, values, shape.depth);
  });
  return copy;
}

// A complex product is a real one of twice the depth and twice the columns. A
// line of X holds (re, im) pairs; W gets one line for each part of the result.
template <class T>
Product embedComplex(const Problem &p, Type type, Scratch &xMemory,
                     Scratch &wMemory) {
  const Product &given = p.product;
  Product real = {
      {}, {}, given.batches, given.rows, 2 * given.cols, 2 * given.depth};
  const T xSign = p.conjugateX ? -1 : 1, wSign = p.conjugateW ? -1 : 1;

  OperandShape xShape = shapeOfX(given), wShape = shapeOfW(given);
  T *x = xMemory.take<T>(xShape.batches, real.rows, real.depth);
  real.x = packedOperand(x, type, {xShape.batches, real.rows, real.depth});
  forEachLine(xShape, p.threadLimit, [&](Index batch, Index line) {
    T *out = x + (batch * real.rows + line) * real.depth;
    for (Index k = 0; k < given.depth; ++k) {
      const T *in = addressOf<T>(given.x, batch, line, k);
      out[2 * k] = in[0];
      out[2 * k + 1] = xSign * in[1];
    }
  });

  T *w = wMemory.take<T>(wShape.batches, real.cols, real.depth);
  real.w = packedOperand(w, type, {wShape.batches, real.cols, real.depth});
  forEachLine(wShape, p.threadLimit, [&](Index batch, Index line) {
    T *forReal = w + (batch * real.cols + 2 * line) * real.depth,
      *forImag = forReal + real.depth;
    for (Index k = 0; k < given.depth; ++k) {
      const T *in = addressOf<T>(given.w, batch, line, k);
      forReal[2 * k] = forImag[2 * k + 1] = in[0];
      forImag[2 * k] = wSign * in[1];
      forReal[2 * k + 1] = -forImag[2 * k];
    }
  });
  return real;
}

} // namespace

Operand widened(const Operand &from, const OperandShape &shape, Type type,
                int threadLimit, Scratch &memory) {
  void *to =
      memory.take<char>(shape.batches, shape.lines, shape.depth * sizeOf(type));
  if (type == Type::F32)
    widenToFloats(from, shape, threadLimit, static_cast<float *>(to));
  else
    forEachLine(shape, threadLimit, [&](Index batch, Index line) {
      double *out = static_cast<double *>(to) +
                    (batch * shape.lines + line) * shape.depth;
      for (Index k = 0; k < shape.depth; k += kRun)
        readRun(addressOf(from, batch, line, k), from.type, from.step,
                std::min(kRun, shape.depth - k), out + k);
    });
  return packedOperand(to, type, shape);
}

Product realProduct(const Problem &p, Scratch &xMemory, Scratch &wMemory) {
  Product product = p.product;
  if (product.x.type == Type::C64)
    return embedComplex<float>(p, Type::F32, xMemory, wMemory);
  if (product.x.type == Type::C128)
    return embedComplex<double>(p, Type::F64, xMemory, wMemory);
  auto prepared = [&](const Operand &from, const OperandShape &shape,
                      const Scale &scale, Scratch &memory) {
    if (p.isDouble() && from.type != Type::F64)
      return widened(from, shape, Type::F64, p.threadLimit, memory);
    return scaledAndRounded(p, from, shape, scale, memory);
  };
  product.x = prepared(product.x, shapeOfX(product), p.scaleX, xMemory);
  product.w = prepared(product.w, shapeOfW(product), p.scaleW, wMemory);
  return product;
}

} // namespace mublaslt::host
