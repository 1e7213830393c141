// What the Python package calls through ctypes.
#include "mlir/CAPI/IR.h"
#include "mlir/Interfaces/ViewLikeInterface.h"
#include "mublaslt/Dialect.h"

using namespace mlir;

extern "C" void mublasltRegisterDialect(MlirDialectRegistry registry) {
  unwrap(registry)->insert<mublaslt::MublasltDialect>();
}

extern "C" void mublasltEmitRemark(MlirLocation location, const char *text) {
  emitRemark(unwrap(location), text);
}

extern "C" void mublasltLeavePassExecution(MlirContext context) {
  unwrap(context)->exitMultiThreadedExecution();
}

extern "C" void mublasltResumePassExecution(MlirContext context) {
  unwrap(context)->enterMultiThreadedExecution();
}

/// The bits of `Effect` in interfaces.py.
extern "C" int mublasltEffectsOnOperand(MlirOperation op, int number) {
  auto interface = dyn_cast<MemoryEffectOpInterface>(unwrap(op));
  if (!interface)
    return 0;
  Value value = interface->getOperand(number);
  return (interface.getEffectOnValue<MemoryEffects::Read>(value) ? 1 : 0) |
         (interface.getEffectOnValue<MemoryEffects::Write>(value) ? 2 : 0) |
         (interface.getEffectOnValue<MemoryEffects::Free>(value) ? 4 : 0);
}

/// Returns how many there are. They are consecutive operands.
extern "C" int mublasltGetDestinations(MlirOperation op, int *first) {
  auto interface = dyn_cast<DestinationStyleOpInterface>(unwrap(op));
  if (!interface || !interface.getNumDpsInits())
    return 0;
  *first = interface.getDpsInits().getBeginOperandIndex();
  return interface.getNumDpsInits();
}

/// Returns an operand's number, or -1.
extern "C" int mublasltGetViewSource(MlirOperation op) {
  if (auto view = dyn_cast<ViewLikeOpInterface>(unwrap(op)))
    for (OpOperand &operand : view->getOpOperands())
      if (operand.get() == view.getViewSource())
        return operand.getOperandNumber();
  return -1;
}
