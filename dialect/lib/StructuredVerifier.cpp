// Verifies trsm, symm and dgmm.
#include "CommonVerifier.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::mublaslt;

namespace {

/// An operand, which may be absent. Each of its axes must be as long as the
/// axis of D that `axes` names.
struct Operand {
  StringRef name;
  Value value;
  SmallVector<unsigned, 2> axes;
};

LogicalResult verifyRankAndElement(Operation *op, const Operand &operand,
                                   Type element) {
  Type found = getElementTypeOrSelf(operand.value);
  if (found != element)
    return op->emitOpError() << operand.name << " holds " << found
                             << ", but must hold " << element << ", as d does";
  auto shaped = dyn_cast<ShapedType>(operand.value.getType());
  if (shaped && shaped.getShape().size() != operand.axes.size())
    return op->emitOpError() << operand.name << " has rank " << shaped.getRank()
                             << ", but must have rank " << operand.axes.size();
  return success();
}

/// `operands` starts with D.
LogicalResult verifyOperands(Operation *op, ArrayRef<Operand> operands) {
  if (failed(verifyNoStrayAttribute(op)) ||
      failed(verifyAllTensorsOrMemRefs(op)))
    return failure();
  Type element = getElementTypeOrSelf(operands.front().value);
  if (!element.isF32() && !element.isF64())
    return op->emitOpError()
           << "d holds " << element << ", but must hold f32 or f64";
  int64_t sizes[] = {ShapedType::kDynamic, ShapedType::kDynamic};
  for (const Operand &operand : operands) {
    if (!operand.value)
      continue;
    if (failed(verifyRankAndElement(op, operand, element)))
      return failure();
    for (auto [axis, axisOfD] : llvm::enumerate(operand.axes)) {
      int64_t size = cast<ShapedType>(operand.value.getType()).getDimSize(axis);
      if (ShapedType::isDynamic(sizes[axisOfD]))
        sizes[axisOfD] = size;
      if (!ShapedType::isDynamic(size) && size != sizes[axisOfD])
        return op->emitOpError()
               << "axis " << axis << " of " << operand.name << " has size "
               << size << ", but must have size " << sizes[axisOfD];
    }
  }
  return success();
}

} // namespace

LogicalResult TrsmOp::verify() {
  unsigned side = getRight();
  return verifyOperands(*this, {{"d", getD(), {0, 1}},
                                {"b", getB(), {0, 1}},
                                {"a", getA(), {side, side}},
                                {"alpha", getAlpha(), {}}});
}

LogicalResult SymmOp::verify() {
  if (failed(verifyRequired(*this, {0, 1, 5})))
    return failure();
  if (getBeta() && !getC())
    return emitOpError() << "has beta, which needs the operand c";
  unsigned side = getRight();
  return verifyOperands(*this, {{"d", getD(), {0, 1}},
                                {"b", getB(), {0, 1}},
                                {"c", getC(), {0, 1}},
                                {"a", getA(), {side, side}},
                                {"alpha", getAlpha(), {}},
                                {"beta", getBeta(), {}}});
}

LogicalResult DgmmOp::verify() {
  unsigned side = getRight();
  return verifyOperands(
      *this,
      {{"d", getD(), {0, 1}}, {"b", getB(), {0, 1}}, {"a", getA(), {side}}});
}
