/* The dialect for MLIR's C API, and so for bindings in any language. */
#ifndef MUBLASLT_C_DIALECT_H
#define MUBLASLT_C_DIALECT_H

#include "mlir-c/IR.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Declares mlirGetDialectHandle__mublaslt__. */
MLIR_DECLARE_CAPI_DIALECT_REGISTRATION(Mublaslt, mublaslt);

#ifdef __cplusplus
}
#endif

#endif /* MUBLASLT_C_DIALECT_H */
