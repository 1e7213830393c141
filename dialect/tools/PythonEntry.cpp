// What the Python package calls through ctypes.
#include "mlir/CAPI/IR.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "mlir/Interfaces/ViewLikeInterface.h"
#include "mlir/Parser/Parser.h"
#include "mublaslt-c/Dialect.h"

using namespace mlir;

extern "C" void mublasltRegisterDialect(MlirDialectRegistry registry) {
  mlirDialectHandleInsertDialect(mlirGetDialectHandle__mublaslt__(), registry);
}

/// Appends the ops in `text` to the first block of `parent`.
extern "C" bool mublasltParseUnverified(MlirOperation parent, const char *text,
                                        size_t size) {
  Operation *op = unwrap(parent);
  ParserConfig config(op->getContext(), /*verifyAfterParse=*/false);
  return succeeded(
      parseSourceString({text, size}, &op->getRegion(0).front(), config));
}

/// Leaves out the attributes of the two ops' dialects. A name that our verifier
/// would take for a misspelling gets the prefix "user.".
extern "C" void mublasltCopyAnnotations(MlirOperation from, MlirOperation to) {
  Operation *source = unwrap(from), *target = unwrap(to);
  for (NamedAttribute named : source->getDiscardableAttrs()) {
    Dialect *owner = named.getNameDialect();
    if (owner == source->getDialect() || owner == target->getDialect())
      continue;
    StringRef name = named.getName();
    bool isBare = !name.contains('.') && !name.starts_with("__");
    target->setDiscardableAttr(((isBare ? "user." : "") + name).str(),
                               named.getValue());
  }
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

/// Whether the op, with all that it holds, at most allocates.
extern "C" int mublasltTouchesNoMemory(MlirOperation op) {
  auto effects = getEffectsRecursively(unwrap(op));
  return effects && llvm::all_of(*effects, [](const auto &each) {
           return isa<MemoryEffects::Allocate>(each.getEffect());
         });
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
