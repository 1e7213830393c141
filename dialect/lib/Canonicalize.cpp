// The tensor dialect's own patterns fold tensor.cast into any op in
// destination style, and tensor.dim out of one.
#include "mublaslt/Dialect.h"

#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

#include <complex>

using namespace mlir;
using namespace mlir::mublaslt;

namespace {

using Number = std::complex<double>;

/// The one number that a constant holds.
std::optional<Number> asNumber(Attribute constant) {
  if (auto splat = dyn_cast<SplatElementsAttr>(constant))
    return asNumber(splat.getSplatValue<Attribute>());
  if (auto real = dyn_cast<FloatAttr>(constant))
    return real.getValueAsDouble();
  if (auto integer = dyn_cast<IntegerAttr>(constant))
    return integer.getValue().getSExtValue();
  auto parts = dyn_cast<ArrayAttr>(constant);
  if (!parts || parts.size() != 2 ||
      !llvm::all_of(parts, llvm::IsaPred<FloatAttr>))
    return std::nullopt;
  return Number(asNumber(parts[0])->real(), asNumber(parts[1])->real());
}

/// Moves a constant `alpha` or `beta` from its operand into its attributes.
bool foldFactor(MatmulOp op, const std::string &name,
                MutableOperandRange operand, PatternRewriter &rewriter) {
  Attribute constant;
  if (operand.empty() || !matchPattern(operand[0].get(), m_Constant(&constant)))
    return false;
  std::optional<Number> number = asNumber(constant);
  // An i32 result allows only integers in the attribute.
  bool losesType = op.getD().getType().getElementType().isInteger(32) &&
                   !getElementTypeOrSelf(operand[0].get()).isInteger();
  if (!number || losesType)
    return false;
  rewriter.modifyOpInPlace(op, [&] {
    operand.clear();
    op->removeAttr(name + "_vector");
    if (*number != 1.0)
      op->setAttr(name, rewriter.getF64FloatAttr(number->real()));
    if (number->imag() != 0.0)
      op->setAttr(name + "_imag", rewriter.getF64FloatAttr(number->imag()));
  });
  return true;
}

bool dropIdentity(MatmulOp op, StringRef name, DenseI64ArrayAttr permutation,
                  PatternRewriter &rewriter) {
  if (!permutation || !llvm::is_sorted(permutation.asArrayRef()))
    return false;
  rewriter.modifyOpInPlace(op, [&] { op->removeAttr(name); });
  return true;
}

} // namespace

LogicalResult MatmulOp::canonicalize(MatmulOp op, PatternRewriter &rewriter) {
  if (foldFactor(op, "alpha", op.getAlphaValueMutable(), rewriter) ||
      foldFactor(op, "beta", op.getBetaValueMutable(), rewriter) ||
      dropIdentity(op, "permute_a", op.getPermuteAAttr(), rewriter) ||
      dropIdentity(op, "permute_b", op.getPermuteBAttr(), rewriter) ||
      dropIdentity(op, "permute_c", op.getPermuteCAttr(), rewriter) ||
      dropIdentity(op, "permute_d", op.getPermuteDAttr(), rewriter))
    return success();
  return rewriter.notifyMatchFailure(
      op, "no constant factor and no identity permutation");
}
