#include "mlir/InitAllDialects.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mublaslt/Dialect.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  mlir::registerAllDialects(registry);
  registry.insert<mlir::mublaslt::MublasltDialect>();
  return mlir::asMainReturnCode(
      mlir::MlirOptMain(argc, argv, "own-opt", registry));
}
