#include "mlir/CAPI/IR.h"
#include "mlir/InitAllDialects.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mublaslt-c/Dialect.h"
#include "mublaslt/Dialect.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  mlir::registerAllDialects(registry);
  registry.insert<mlir::mublaslt::MublasltDialect>();
  // The C API's way to do the same.
  mlirDialectHandleInsertDialect(mlirGetDialectHandle__mublaslt__(),
                                 wrap(&registry));
  return mlir::asMainReturnCode(
      mlir::MlirOptMain(argc, argv, "own-opt", registry));
}
