// Makes the dialect's ops known to one-shot bufferization.
#include "mlir/Dialect/Bufferization/IR/DstBufferizableOpInterfaceImpl.h"
#include "mublaslt/Dialect.h"

using namespace mlir;
using namespace mlir::bufferization;
using namespace mlir::mublaslt;

namespace {

/// C and D may share a buffer if they index it alike.
bool mayShareBuffer(MatmulOp op, ArrayRef<OpOperand *> operands) {
  if (!op.getC() || op.getPermuteCAttr() != op.getPermuteDAttr() ||
      op.getC().getType() != op.getD().getType())
    return false;
  return llvm::all_of(operands, [&](OpOperand *operand) {
    return operand == &op.getCMutable()[0] || operand == &op.getDMutable();
  });
}

bool mayShareBuffer(Operation *, ArrayRef<OpOperand *>) { return false; }

template <typename Op>
struct Model : DstBufferizableOpInterfaceExternalModel<Model<Op>, Op> {
  bool bufferizesToMemoryRead(Operation *op, OpOperand &operand,
                              const AnalysisState &) const {
    return cast<Op>(op).readsOperand(operand);
  }

  bool bufferizesToElementwiseAccess(Operation *op, const AnalysisState &,
                                     ArrayRef<OpOperand *> operands) const {
    return mayShareBuffer(cast<Op>(op), operands);
  }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options,
                          BufferizationState &state) const {
    SmallVector<Value> operands = op->getOperands();
    for (Value &operand : operands) {
      if (!isa<TensorType>(operand.getType()))
        continue;
      FailureOr<Value> buffer = getBuffer(rewriter, operand, options, state);
      if (failed(buffer))
        return failure();
      operand = *buffer;
    }
    OperationState onBuffers(op->getLoc(), op->getName(), operands, TypeRange(),
                             op->getAttrDictionary().getValue());
    for (Region &region : op->getRegions())
      onBuffers.addRegion()->takeBody(region);
    rewriter.create(onBuffers);
    replaceOpWithBufferizedValues(
        rewriter, op, ArrayRef(operands).take_back(op->getNumResults()));
    return success();
  }
};

} // namespace

void MublasltDialect::attachBufferization() {
  MLIRContext &context = *getContext();
  MatmulOp::attachInterface<Model<MatmulOp>>(context);
  AttentionOp::attachInterface<Model<AttentionOp>>(context);
  LaunchOp::attachInterface<Model<LaunchOp>>(context);
  TrsmOp::attachInterface<Model<TrsmOp>>(context);
  SymmOp::attachInterface<Model<SymmOp>>(context);
  DgmmOp::attachInterface<Model<DgmmOp>>(context);
}
