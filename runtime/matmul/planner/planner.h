// Turns a matmul's layouts into a plan, by one of several routes.
#pragma once

#include "device/target.h"
#include "matmul/plan/plan.h"

namespace mublasltrt {

// Each route after the first asks less of the library, at a higher cost.
constexpr size_t routeCount = 8;

// The alignment that plans count on; addresses of one class share their plans.
int64_t alignmentClass(const Array &array, const Device &device);

Aliasing aliasingOf(const OperandArrays &arrays);

// Its GEMMs have no algorithms yet.
Plan makePlan(const Attributes &attributes, const OperandArrays &arrays,
              Target &target, size_t route);

} // namespace mublasltrt
