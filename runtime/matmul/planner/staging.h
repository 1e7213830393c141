// Moves a problem's operands to scratch memory, in layouts that the library
// takes, and notes the copies in the plan.
#pragma once

#include "matmul/plan/plan.h"

namespace mublasltrt {

struct Staging {
  // Sizes to pad to with zeros; 0 keeps the size.
  int64_t rows = 0, columns = 0;
  bool columnMajor = false;
  // Gives every batch entry its own copy, unless all share one.
  bool wholeBatch = false;
};

void stage(Plan &plan, Problem &problem, int role, const Staging &staging);

// Whether a staged copy would keep the operand's columns together.
bool prefersColumnMajor(const Problem &problem, int role);

// Stages each operand that no descriptor can describe. False if there is none.
bool stageUndescribable(Plan &plan, Problem &problem, bool deviceMemory);

// Puts block scales in the library's own layouts.
void tileBlockScales(Plan &plan, Problem &problem);

// Replaces an operand by scratch memory of another size, shared by the batch.
// An input is filled with zeros; an output is thrown away.
void replaceByScratch(Plan &plan, Problem &problem, int role, int64_t rows,
                      int64_t columns);

void fillWithZeros(Plan &plan, const Problem &problem, int role);

// Makes the host's alpha or beta an operand in the target's memory.
void uploadFactor(Plan &plan, Problem &problem, int role);

} // namespace mublasltrt
