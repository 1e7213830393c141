// Batches whose entries the library finds through tables of their addresses.
#ifndef MUBLASLTRT_MATMUL_POINTER_TABLES_H
#define MUBLASLTRT_MATMUL_POINTER_TABLES_H

#include "core/target.h"
#include "matmul/plan.h"

namespace mublasltrt {

int64_t tableBytes(const PlannedGemm &planned);

// Writes the tables at `tables`, in stream order, for the matrices in
// `arguments`, and puts the tables in their place.
void fillTables(Target &target, const PlannedGemm &planned, void *tables,
                void *stream, GemmArguments &arguments);

// The same for a call. Returns scratch memory to release after the GEMM, or
// null: a graph keeps its tables, which are filled only once.
void *provideTables(mublasltrt_call &call, const PlannedGemm &planned,
                    GemmArguments &arguments);

} // namespace mublasltrt

#endif
