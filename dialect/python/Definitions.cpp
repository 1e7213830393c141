// What the Python package reads of the dialect's definitions, through ctypes.
#include "mlir/CAPI/IR.h"
#include "mublaslt/Dialect.h"

extern "C" const char *mublasltDefinitions() {
  return
#include "Definitions.inc"
      ;
}

/// Gives an epilogue's four parameters, or returns 0 for another attribute.
extern "C" int mublasltReadEpilogue(MlirAttribute attribute, int32_t *to) {
  auto epilogue =
      llvm::dyn_cast<mlir::mublaslt::EpilogueAttr>(unwrap(attribute));
  if (!epilogue)
    return 0;
  to[0] = epilogue.getBias();
  to[1] = int32_t(epilogue.getActivation());
  to[2] = epilogue.getAux();
  to[3] = int32_t(epilogue.getBiasGrad());
  return 1;
}
