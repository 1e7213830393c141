// A matmul as the planner sees it: every operand is a batch of matrices.
#pragma once

#include "driver/gemm.h"
#include "support/array.h"

namespace mublasltrt {

const char *roleName(int role);
bool isOutput(int role, const Attributes &attributes);

// Plans outlive addresses, so they name memory by operand. The buffer after
// the operands' is the plan's scratch memory, and the next its copy of a frozen
// B.
constexpr int scratchBuffer = operandCount, preparedBuffer = operandCount + 1;
struct Place {
  int buffer = 0;
  int64_t offset = 0; // In bytes.
};

// The size of the problem that an axis follows.
enum class Dimension { M, N, K, Other };

struct Axis {
  int64_t size = 1, stride = 0;
  Dimension dimension = Dimension::Other;
};

// A vector is one row, and a scalar one element. Strides count elements.
struct Operand {
  bool present = false;
  int32_t type = 0;
  Place place;
  int64_t alignment = fullAlignment;
  Axis rows, columns;
  std::vector<int64_t> batchStrides; // 0 where it is shared.

  // Null if it has no such axis.
  Axis *axisOf(Dimension dimension);
  bool shared() const;
  bool isRowMajor() const;
  bool isColumnMajor() const;
  void transpose() { std::swap(rows, columns); }
};

enum class Aliasing { None, SameAddress, Overlap }; // Of C with D.

// A is op(A), M by K, and B is op(B), K by N, whatever their storage.
struct Problem {
  std::vector<int64_t> batch;
  int64_t m = 0, n = 0, k = 0;
  PerOperand<Operand> operands;
  Attributes attributes;
  bool conjugateA = false, conjugateB = false;
  // A copy of a frozen B is made once, and not in each call.
  bool preparesB = false;
  int32_t scaleType = 0;
  PointerMode pointerMode = PointerMode::Host;

  Operand &operator[](int role) { return operands[role]; }
  const Operand &operator[](int role) const { return operands[role]; }
  bool has(int role) const { return operands[role].present; }
  int64_t batchCount() const;
  bool hasEpilogue() const;
  // Whether the library's result for a row depends on no other row.
  bool rowsAreIndependent() const;
};

// The arrays of one execution; null where an operand is not given.
using OperandArrays = PerOperand<const Array *>;

// Fails, naming the operand, if the arrays do not fit together.
Problem readProblem(const Attributes &attributes, const OperandArrays &arrays);

} // namespace mublasltrt
