// The dialect, and what its ops have in common.
#include "mublaslt/Dialect.h"

#include "Tiling.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/InliningUtils.h"

#include "mublaslt/Dialect.cpp.inc"

using namespace mlir;
using namespace mlir::mublaslt;

namespace {

using Effects = SmallVectorImpl<MemoryEffects::EffectInstance>;

struct Inliner : DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;

  bool isLegalToInline(Operation *, Region *, bool, IRMapping &) const final {
    return true;
  }
};

template <typename Op> void addEffects(Op op, Effects &effects) {
  for (OpOperand &operand : op->getOpOperands()) {
    if (!isa<MemRefType>(operand.get().getType()))
      continue;
    if (op.readsOperand(operand))
      effects.emplace_back(MemoryEffects::Read::get(), &operand);
    if (op.isDpsInit(&operand))
      effects.emplace_back(MemoryEffects::Write::get(), &operand);
  }
  // A kernel that runs for its checks must not be erased.
  if constexpr (std::is_same_v<Op, LaunchOp>)
    if (op.getChecked() || op.getOutputs().empty())
      effects.emplace_back(MemoryEffects::Write::get());
}

LogicalResult reifyFromOutputs(DestinationStyleOpInterface op,
                               OpBuilder &builder,
                               ReifiedRankedShapedTypeDims &shapes) {
  for (Value output : op.getDpsInits())
    if (isa<TensorType>(output.getType()))
      shapes.push_back(tensor::getMixedSizes(builder, op.getLoc(), output));
  return success();
}

} // namespace

#define GET_OP_CLASSES
#include "mublaslt/Ops.cpp.inc"

void MublasltDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "mublaslt/Ops.cpp.inc"
      >();
  registerAttributes();
  addInterfaces<Inliner>();
  attachBufferization();
  attachTiling(*getContext());
}

MutableOperandRange MatmulOp::getDpsInitsMutable() {
  unsigned first = getDMutable().getOperandNumber();
  return MutableOperandRange(*this, first, getNumOperands() - first);
}

bool MatmulOp::readsOperand(OpOperand &operand) {
  if (&operand == &getDMutable())
    return getFillMode().value_or(FillMode::Full) != FillMode::Full;
  return !isDpsInit(&operand);
}

MutableOperandRange LaunchOp::getDpsInitsMutable() {
  return getOutputsMutable();
}

bool LaunchOp::readsOperand(OpOperand &operand) {
  return getReadsOuts() || !isDpsInit(&operand);
}

MutableOperandRange AttentionOp::getDpsInitsMutable() {
  unsigned last = getOutMutable().getOperandNumber();
  return MutableOperandRange(*this, last, 1);
}

bool AttentionOp::readsOperand(OpOperand &operand) {
  return !isDpsInit(&operand);
}
