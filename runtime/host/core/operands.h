// Copies of operands in the form that a product needs.
#pragma once

#include "core/problem.h"
#include "core/scratch.h"
#include "core/tasks.h"

namespace mublaslt::host {

struct OperandShape {
  Index batches, lines, depth;
};

// An operand that every batch shares is copied only once.
inline OperandShape shapeOfX(const Product &p) {
  return {p.x.batch ? p.batches : 1, p.rows, p.depth};
}
inline OperandShape shapeOfW(const Product &p) {
  return {p.w.batch ? p.batches : 1, p.cols, p.depth};
}

inline int threadsToCopy(const OperandShape &shape, int limit) {
  constexpr double kWorkPerElement = 16;
  return threadsFor(kWorkPerElement * shape.batches * shape.lines * shape.depth,
                    limit);
}

// Calls f(batch, line) for every line, in parallel.
template <class F>
void forEachLine(const OperandShape &shape, int threadLimit, const F &f) {
  parallelForEach(threadsToCopy(shape, threadLimit),
                  shape.batches * shape.lines,
                  [&](Index i) { f(i / shape.lines, i % shape.lines); });
}

// Describes memory that holds `shape` with nothing between its lines.
inline Operand packedOperand(const void *data, Type type,
                             const OperandShape &shape) {
  return {data, type, shape.depth, 1,
          shape.batches > 1 ? shape.lines * shape.depth : 0};
}

// A packed copy in `type`, which is f32 or f64.
Operand widened(const Operand &from, const OperandShape &shape, Type type,
                int threadLimit, Scratch &memory);

// The problem's product over real numbers, with block scales and the compute
// type's rounding applied. Its operands may live in `xMemory` and `wMemory`.
Product realProduct(const Problem &problem, Scratch &xMemory, Scratch &wMemory);

} // namespace mublaslt::host
