// Verifies which operands and attributes go together.
#include "CommonVerifier.h"
#include "MatmulVerifier.h"

using namespace mlir;
using namespace mlir::mublaslt;

namespace {

constexpr size_t maxLaunchWords = 64;
constexpr unsigned segmentOfD = 12;

/// If the op `has` the subject, it must be `given` the object.
struct Need {
  bool has;
  StringRef subject;
  bool given;
  StringRef object;
  enum { OneWay, Mutual } direction = OneWay;
};

LogicalResult verifyNeeds(MatmulOp op) {
  EpilogueAttr epilogue = getEpilogueOrEmpty(op);
  bool sums = epilogue.getBiasGrad() != BiasGrad::None;
  bool savesGelu = epilogue.getAux() && !epilogue.hasMask();
  bool hasBeta = op.getBetaValue() || op.getBeta() || op.getBetaImag();
  bool fixedPoint = op.getEmulation() &&
                    op.getEmulation()->getKind() == EmulationKind::FixedPoint;
  auto isArray = [](Value value) {
    return value && isa<ShapedType>(value.getType());
  };
  const Need needs[] = {
      {epilogue.getBias(), "bias in its epilogue", !!op.getBias(),
       "the operand bias", Need::Mutual},
      {epilogue.getAux(), "aux in its epilogue", !!op.getAux(),
       "the output aux", Need::Mutual},
      {epilogue.isBackward(), "a backward activation", !!op.getAuxIn(),
       "the operand aux_in", Need::Mutual},
      {sums, "a bias gradient in its epilogue", !!op.getBiasGrad(),
       "the output bias_grad", Need::Mutual},
      {!!op.getScaleAux(), "scale_aux", savesGelu, "the aux output of a GELU"},
      {!!op.getAmaxAux(), "amax_aux", savesGelu, "the aux output of a GELU"},
      {hasBeta, "beta", !!op.getC(), "the operand c"},
      {!!op.getScaleC(), "scale_c", !!op.getC(), "the operand c"},
      {!!op.getPermuteCAttr(), "permute_c", !!op.getC(), "the operand c"},
      {op.getConjugateA(), "conjugate_a", op.getTransposeA(), "transpose_a"},
      {op.getConjugateB(), "conjugate_b", op.getTransposeB(), "transpose_b"},
      {op.getAlphaVector(), "alpha_vector", isArray(op.getAlphaValue()),
       "an array as alpha"},
      {op.getBetaVector(), "beta_vector", isArray(op.getBetaValue()),
       "an array as beta"},
      {!!op.getMantissaBits(), "mantissa_bits", fixedPoint,
       "fixed_point emulation"},
  };
  for (auto [has, subject, given, object, direction] : needs) {
    if (given && !has && direction == Need::Mutual)
      std::swap(subject, object);
    else if (given || !has)
      continue;
    return op.emitOpError() << "has " << subject << ", which needs " << object;
  }
  return success();
}

LogicalResult verifyFactors(MatmulOp op) {
  bool alphaTwice = op.getAlphaValue() && (op.getAlpha() || op.getAlphaImag());
  bool betaTwice = op.getBetaValue() && (op.getBeta() || op.getBetaImag());
  if (!alphaTwice && !betaTwice)
    return success();
  return op.emitOpError() << "has " << (alphaTwice ? "alpha" : "beta")
                          << " as an operand and as an attribute, but must "
                             "have only one";
}

LogicalResult verifyScaleModes(MatmulOp op) {
  for (auto [index, scale] : llvm::enumerate(getScales(op))) {
    if (scale.modeAttr && !scale.value)
      return op.emitOpError()
             << "has " << scale.name << "_mode, which needs the operand "
             << scale.name;
    if (scale.mode() == ScaleMode::Vector && index >= 2)
      return op.emitOpError()
             << scale.name << "_mode is vector, but must be scalar or a block";
  }
  return success();
}

} // namespace

std::array<Scale, 6> mublaslt::getScales(MatmulOp op) {
  return {{{"scale_a", op.getScaleA(), op.getScaleAModeAttr()},
           {"scale_b", op.getScaleB(), op.getScaleBModeAttr()},
           {"scale_c", op.getScaleC(), op.getScaleCModeAttr()},
           {"scale_d", op.getScaleD(), op.getScaleDModeAttr()},
           {"scale_aux", op.getScaleAux(), op.getScaleAuxModeAttr()},
           {"scale_d_out", op.getScaleDOut(), op.getScaleDOutModeAttr()}}};
}

EpilogueAttr mublaslt::getEpilogueOrEmpty(MatmulOp op) {
  if (EpilogueAttr epilogue = op.getEpilogueAttr())
    return epilogue;
  return EpilogueAttr::get(op.getContext(), false, Activation::None, false,
                           BiasGrad::None);
}

LogicalResult MatmulOp::verify() {
  IntegerAttr count = getSmCountTargetAttr();
  if (count && (count.getInt() < 0 || count.getInt() > INT32_MAX))
    return emitOpError() << "sm_count_target is " << count.getInt()
                         << ", but must be from 0 to " << INT32_MAX;
  return success(
      succeeded(verifyRequired(*this, {0, 1, segmentOfD})) &&
      succeeded(verifyNoStrayAttribute(*this)) &&
      succeeded(verifyAllTensorsOrMemRefs(*this)) &&
      succeeded(verifyNeeds(*this)) && succeeded(verifyFactors(*this)) &&
      succeeded(verifyScaleModes(*this)) && succeeded(verifyTypes(*this)) &&
      succeeded(verifyShapes(*this)));
}

LogicalResult LaunchOp::verify() {
  if (failed(verifyRequired(*this, {0, 1})))
    return failure();
  size_t words = getInputs().size() + getOutputs().size();
  if (words > maxLaunchWords)
    return emitOpError() << "has " << words << " ins and outs, but must have "
                         << maxLaunchWords << " at most";
  for (Type type : getOperandTypes()) {
    if (type.isIntOrFloat() && type.getIntOrFloatBitWidth() > 64)
      return emitOpError() << "has an operand of type " << type
                           << ", but a number must fit in 64 bits";
    if (getStrided() && isa<TensorType>(type))
      return emitOpError() << "has an operand of type " << type
                           << ", but strided needs memrefs";
  }
  return verifyAllTensorsOrMemRefs(*this);
}

LogicalResult LaunchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  Operation *kernel = symbols.lookupNearestSymbolFrom(*this, getKernelAttr());
  if (kernel && kernel->hasAttr("mublaslt.kernel"))
    return success();
  return emitOpError() << getKernelAttr() << " is "
                       << (kernel ? "not a kernel" : "not defined")
                       << ", but must be a function with the attribute "
                          "mublaslt.kernel";
}
