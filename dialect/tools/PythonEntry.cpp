// What the Python package calls through ctypes.
#include "mlir/CAPI/IR.h"
#include "mublaslt/Dialect.h"

extern "C" void mublasltRegisterDialect(MlirDialectRegistry registry) {
  unwrap(registry)->insert<mlir::mublaslt::MublasltDialect>();
}

extern "C" void mublasltEmitRemark(MlirLocation location, const char *text) {
  mlir::emitRemark(unwrap(location), text);
}

extern "C" void mublasltLeavePassExecution(MlirContext context) {
  unwrap(context)->exitMultiThreadedExecution();
}

extern "C" void mublasltResumePassExecution(MlirContext context) {
  unwrap(context)->enterMultiThreadedExecution();
}
