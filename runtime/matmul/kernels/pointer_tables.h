// Batches whose entries the library finds through tables of their addresses.
#pragma once

#include "device/target.h"
#include "matmul/plan/plan.h"

namespace mublasltrt {

int64_t tableBytes(const PlannedGemm &planned);

// Writes the tables at `tables`, in stream order, for the matrices in
// `arguments`, and puts the tables in their place.
void fillTables(Target &target, const PlannedGemm &planned, void *tables,
                void *stream, GemmArguments &arguments);

// The same for a call. Returns scratch memory to release after the GEMM, or
// null: a graph keeps its tables, which are filled only once.
void *provideTables(CallContext &call, const PlannedGemm &planned,
                    GemmArguments &arguments);

} // namespace mublasltrt
