// The dialect, and what its ops have in common.
#include "mublaslt/Dialect.h"

#include "Bufferization.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/InliningUtils.h"

#include "mublaslt/Dialect.cpp.inc"

#define GET_OP_CLASSES
#include "mublaslt/Ops.cpp.inc"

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

template <typename Op> void addMemRefEffects(Op op, Effects &effects) {
  for (OpOperand &operand : op->getOpOperands()) {
    if (!isa<MemRefType>(operand.get().getType()))
      continue;
    if (op.readsOperand(operand))
      effects.emplace_back(MemoryEffects::Read::get(), &operand);
    if (op.isDpsInit(&operand))
      effects.emplace_back(MemoryEffects::Write::get(), &operand);
  }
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

void MublasltDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "mublaslt/Ops.cpp.inc"
      >();
  registerAttributes();
  addInterfaces<Inliner>();
  attachBufferization(*getContext());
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

void MatmulOp::getEffects(Effects &effects) {
  addMemRefEffects(*this, effects);
}

LogicalResult MatmulOp::reifyResultShapes(OpBuilder &builder,
                                          ReifiedRankedShapedTypeDims &shapes) {
  return reifyFromOutputs(*this, builder, shapes);
}

MutableOperandRange LaunchOp::getDpsInitsMutable() {
  return getOutputsMutable();
}

bool LaunchOp::readsOperand(OpOperand &operand) {
  return getReadsOuts() || !isDpsInit(&operand);
}

void LaunchOp::getEffects(Effects &effects) {
  addMemRefEffects(*this, effects);
  // A kernel that runs for its checks must not be erased.
  if (getChecked() || getOutputs().empty())
    effects.emplace_back(MemoryEffects::Write::get());
}

LogicalResult LaunchOp::reifyResultShapes(OpBuilder &builder,
                                          ReifiedRankedShapedTypeDims &shapes) {
  return reifyFromOutputs(*this, builder, shapes);
}

MutableOperandRange AttentionOp::getDpsInitsMutable() {
  unsigned last = getOutMutable().getOperandNumber();
  return MutableOperandRange(*this, last, 1);
}

bool AttentionOp::readsOperand(OpOperand &operand) {
  return !isDpsInit(&operand);
}

void AttentionOp::getEffects(Effects &effects) {
  addMemRefEffects(*this, effects);
}

LogicalResult
AttentionOp::reifyResultShapes(OpBuilder &builder,
                               ReifiedRankedShapedTypeDims &shapes) {
  return reifyFromOutputs(*this, builder, shapes);
}

void TrsmOp::getEffects(Effects &effects) { addMemRefEffects(*this, effects); }

LogicalResult TrsmOp::reifyResultShapes(OpBuilder &builder,
                                        ReifiedRankedShapedTypeDims &shapes) {
  return reifyFromOutputs(*this, builder, shapes);
}

void SymmOp::getEffects(Effects &effects) { addMemRefEffects(*this, effects); }

LogicalResult SymmOp::reifyResultShapes(OpBuilder &builder,
                                        ReifiedRankedShapedTypeDims &shapes) {
  return reifyFromOutputs(*this, builder, shapes);
}

void DgmmOp::getEffects(Effects &effects) { addMemRefEffects(*this, effects); }

LogicalResult DgmmOp::reifyResultShapes(OpBuilder &builder,
                                        ReifiedRankedShapedTypeDims &shapes) {
  return reifyFromOutputs(*this, builder, shapes);
}
