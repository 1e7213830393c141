#pragma once

#include "core/types.h"

#include <algorithm>

namespace mublaslt::host {

// An operand as a BLAS wants it: lines that are rows of a matrix, or columns.
struct BlasLayout {
  BlasLayout(const Operand &operand, Index lines, Index depth)
      : linesAreRows(operand.step == 1 &&
                     (lines == 1 || operand.line >= depth)),
        leading(linesAreRows ? std::max(operand.line, depth)
                             : std::max(operand.step, lines)) {}

  bool linesAreRows;
  Index leading;
};

} // namespace mublaslt::host
