#include "mublaslt-c/Dialect.h"

#include "mlir/CAPI/Registration.h"
#include "mublaslt/Dialect.h"

MLIR_DEFINE_CAPI_DIALECT_REGISTRATION(Mublaslt, mublaslt,
                                      mlir::mublaslt::MublasltDialect)
