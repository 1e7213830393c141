// Verifies the element types of mublaslt.matmul.
#include "MatmulVerifier.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/TypeUtilities.h"

#include <cmath>

using namespace mlir;
using namespace mlir::mublaslt;

namespace {

using Types = SmallVector<Type>;

Types operator+(Types left, const Types &right) {
  left.append(right);
  return left;
}

/// The element type, in which a signed integer counts as a signless one.
Type elementOf(Value value) {
  Type type = getElementTypeOrSelf(value);
  if (!type.isSignedInteger())
    return type;
  return IntegerType::get(type.getContext(), type.getIntOrFloatBitWidth());
}

/// Each check does nothing once one has failed.
class TypeVerifier {
public:
  explicit TypeVerifier(MatmulOp op) : op(op), builder(op.getContext()) {}

  LogicalResult run() {
    checkMatrices();
    checkFactors();
    checkScales();
    checkSettings();
    return result;
  }

private:
  void check(StringRef name, Value value, const Types &allowed,
             const Twine &reason = "") {
    if (failed(result) || !value || is_contained(allowed, elementOf(value)))
      return;
    InFlightDiagnostic error = op.emitOpError();
    error << name << " has element type " << getElementTypeOrSelf(value)
          << ", but must have ";
    for (auto [index, type] : llvm::enumerate(allowed))
      error << (!index                       ? ""
                : index + 1 < allowed.size() ? ", "
                                             : " or ")
            << type;
    result = error << reason;
  }

  /// The types in which a product of A and B can be stored.
  Types storageTypes() const {
    if (input == i8)
      return {i32, i8, f32};
    if (input == f64 || isa<ComplexType>(input))
      return {input};
    return floats + fp8;
  }

  Types inputsFor(ComputeType compute) const {
    switch (compute) {
    case ComputeType::F16:
    case ComputeType::F16Pedantic:
      return {f16};
    case ComputeType::F32:
    case ComputeType::F32Pedantic:
      return floats + fp8 + Types{i8, c64};
    case ComputeType::F32FastF16:
    case ComputeType::F32FastBF16:
    case ComputeType::F32FastTF32:
      return {f32, c64};
    case ComputeType::F64:
    case ComputeType::F64Pedantic:
      return {f64, c128};
    case ComputeType::I32:
    case ComputeType::I32Pedantic:
      return {i8};
    }
    llvm_unreachable("unknown compute type");
  }

  void checkMatrices() {
    check("A", op.getA(), Types{f64} + floats + fp8 + Types{i8, c64, c128});
    check("B", op.getB(), is_contained(fp8, input) ? fp8 : Types{input}, withA);
    Types stored = storageTypes();
    check("D", op.getD(), stored, withA);
    check("C", op.getC(), stored, withA);
    check("bias", op.getBias(), stored, withA);
    check("bias_grad", op.getBiasGrad(), stored, withA);
    bool isMask = getEpilogueOrEmpty(op).hasMask();
    Types aux = isMask ? Types{i8} : stored;
    StringRef reason = isMask ? ", as ReLU's mask" : withA;
    check("aux", op.getAux(), aux, reason);
    check("aux_in", op.getAuxIn(), aux, reason);
    check("mantissa_bits", op.getMantissaBits(), {i32});
  }

  void checkFactors() {
    Types factors = Types{f64} + floats;
    if (input == i8)
      factors = {i32, f32};
    if (isa<ComplexType>(input))
      factors = {input};
    check("alpha", op.getAlphaValue(), factors, withA);
    check("beta", op.getBetaValue(), factors, withA);
    checkWhole("alpha", op.getAlphaAttr());
    checkWhole("beta", op.getBetaAttr());
    if (op.getAlphaImag() || op.getBetaImag())
      check("A", op.getA(), {c64, c128}, " for an imaginary factor");
  }

  void checkWhole(StringRef name, FloatAttr factor) {
    if (failed(result) || !factor || elementOf(op.getD()) != i32)
      return;
    double value = factor.getValueAsDouble();
    if (value != std::trunc(value) || value < INT32_MIN || value > INT32_MAX)
      result = op.emitOpError()
               << name << " is " << value
               << ", but must be a 32-bit integer when D has i32";
  }

  void checkScales() {
    Types plain = input == f64 ? Types{f32, f64} : Types{f32};
    Types block = {f32, fp8[0], Float8E8M0FNUType::get(op.getContext())};
    for (const Scale &scale : getScales(op))
      check(scale.name, scale.value,
            scale.mode() > ScaleMode::Vector ? block : plain,
            " in mode " + stringifyEnum(scale.mode()));
    check("amax_d", op.getAmaxD(), plain);
    check("amax_aux", op.getAmaxAux(), plain);
  }

  void checkSettings() {
    if (std::optional<ComputeType> compute = op.getCompute())
      check("A", op.getA(), inputsFor(*compute),
            " for compute type " + stringifyEnum(*compute));
    if (EmulationAttr emulation = op.getEmulationAttr())
      check("A", op.getA(),
            emulation.getKind() == EmulationKind::BF16x9 ? Types{f32, c64}
                                                         : Types{f64, c128},
            " for " + stringifyEnum(emulation.getKind()) + " emulation");
    if (op.getConjugateA() || op.getConjugateB())
      check("A", op.getA(), {c64, c128}, " to be conjugated");
    Activation activation = getEpilogueOrEmpty(op).getActivation();
    if (activation != Activation::None)
      check("A", op.getA(), Types{f64} + floats + fp8 + Types{i8},
            " for " + stringifyEnum(activation));
  }

  MatmulOp op;
  Builder builder;
  LogicalResult result = success();
  const StringRef withA = ", to go with A";
  const Type input = elementOf(op.getA());
  const Type f64 = builder.getF64Type(), f32 = builder.getF32Type(),
             f16 = builder.getF16Type(), i8 = builder.getI8Type(),
             i32 = builder.getI32Type(), c64 = ComplexType::get(f32),
             c128 = ComplexType::get(f64);
  const Types floats = {f32, f16, builder.getBF16Type()};
  const Types fp8 = {builder.getType<Float8E4M3FNType>(),
                     builder.getType<Float8E5M2Type>()};
};

} // namespace

LogicalResult mublaslt::verifyTypes(MatmulOp op) {
  return TypeVerifier(op).run();
}
