// Chooses the compute type, the type of alpha and beta, and where they lie.
#pragma once

#include "matmul/plan/plan.h"

namespace mublasltrt {

// Afterwards alpha and beta are each present once, in a pairing that one of the
// library's pointer modes takes. C is dropped if a constant beta is 0.
void planFactors(Plan &plan, Problem &problem);

} // namespace mublasltrt
