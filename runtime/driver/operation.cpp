#include "driver/operation.h"

#include "driver/enums.h"
#include "support/array.h"

namespace mublasltrt {
namespace {

using Attribute = mublasLtMatmulDescAttributes_t;

// The library's A is our B.
Attribute pointerAttributeOf(int which) {
  switch (which) {
  case role::aux:
    return MUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER;
  case role::scaleA:
    return MUBLASLT_MATMUL_DESC_B_SCALE_POINTER;
  case role::scaleB:
    return MUBLASLT_MATMUL_DESC_A_SCALE_POINTER;
  case role::scaleC:
    return MUBLASLT_MATMUL_DESC_C_SCALE_POINTER;
  case role::scaleD:
    return MUBLASLT_MATMUL_DESC_D_SCALE_POINTER;
  case role::scaleAux:
    return MUBLASLT_MATMUL_DESC_EPILOGUE_AUX_SCALE_POINTER;
  case role::scaleDOut:
    return MUBLASLT_MATMUL_DESC_D_OUT_SCALE_POINTER;
  case role::amaxD:
    return MUBLASLT_MATMUL_DESC_AMAX_D_POINTER;
  case role::amaxAux:
    return MUBLASLT_MATMUL_DESC_EPILOGUE_AUX_AMAX_POINTER;
  default:
    return MUBLASLT_MATMUL_DESC_BIAS_POINTER;
  }
}

Attribute modeAttributeOf(int which) {
  switch (which) {
  case role::scaleA:
    return MUBLASLT_MATMUL_DESC_B_SCALE_MODE;
  case role::scaleB:
    return MUBLASLT_MATMUL_DESC_A_SCALE_MODE;
  case role::scaleC:
    return MUBLASLT_MATMUL_DESC_C_SCALE_MODE;
  case role::scaleD:
    return MUBLASLT_MATMUL_DESC_D_SCALE_MODE;
  case role::scaleAux:
    return MUBLASLT_MATMUL_DESC_EPILOGUE_AUX_SCALE_MODE;
  default:
    return MUBLASLT_MATMUL_DESC_D_OUT_SCALE_MODE;
  }
}

// No attribute gives a scale's type, so the library could not object to it.
int32_t impliedType(const GemmSpec &spec, int which, int64_t mode) {
  if (mode == MUBLASLTRT_SCALE_BLOCK16)
    return MUBLASLTRT_F8E4M3;
  if (mode == MUBLASLTRT_SCALE_BLOCK32)
    return MUBLASLTRT_F8E8M0;
  if (which < role::amaxD)
    return MUBLASLTRT_F32;
  const int64_t compute = spec.attributes[MUBLASLTRT_ATTR_COMPUTE_TYPE];
  return compute == MUBLASLTRT_COMPUTE_F64 ||
                 compute == MUBLASLTRT_COMPUTE_F64_PEDANTIC
             ? MUBLASLTRT_F64
             : MUBLASLTRT_F32;
}

// Bias and aux have D's type by default, but for exceptions with 8-bit inputs.
bool hasDefaultType(const GemmSpec &spec, int which) {
  return spec.operands[which].type == spec.operands[role::d].type &&
         elementBytes(spec.operands[role::a].type) > 1;
}

[[noreturn]] void refuseEmulation() {
  fail(MUBLASLTRT_NOT_SUPPORTED,
       "this version of the library has no emulation descriptor");
}

} // namespace

Operation::Operation(const Library &library, const GemmSpec &spec) {
  mublasLtMatmulDesc_t made = nullptr;
  CALL_LIBRARY(mublasLtMatmulDescCreate, &made, computeTypeOf(spec),
               dataTypeOf(spec.scaleType));
  descriptor = Handle(made, mublasLtMatmulDescDestroy);
  const Attributes &attributes = spec.attributes;
  set<int32_t>(MUBLASLT_MATMUL_DESC_TRANSA,
               operationOf(attributes[MUBLASLTRT_ATTR_TRANSPOSE_B]));
  set<int32_t>(MUBLASLT_MATMUL_DESC_TRANSB,
               operationOf(attributes[MUBLASLTRT_ATTR_TRANSPOSE_A]));
  // From here on defaults are left unset, so that a library that lacks an
  // attribute still runs what does not need it.
  if (const int64_t mode = attributes[MUBLASLTRT_ATTR_FILL_MODE])
    set<int32_t>(MUBLASLT_MATMUL_DESC_FILL_MODE, fillModeOf(mode));
  if (attributes[MUBLASLTRT_ATTR_FAST_ACCUM])
    set<int8_t>(MUBLASLT_MATMUL_DESC_FAST_ACCUM, 1);
  if (const int64_t count = attributes[MUBLASLTRT_ATTR_SM_COUNT_TARGET])
    set<int32_t>(MUBLASLT_MATMUL_DESC_SM_COUNT_TARGET, count);
#ifdef MUBLASLT_HOST_EXTENSIONS
  if (attributes[MUBLASLTRT_ATTR_FROZEN_B] &&
      library.traits.gelu == GeluForms::Both)
    set<int64_t>(MUBLASLT_MATMUL_DESC_EXT_FROZEN_A,
                 attributes[MUBLASLTRT_ATTR_FROZEN_B]);
#endif
  describeFactors(spec);
  describeEpilogue(spec);
  describeGelu(library, spec);
  describeScales(spec);
  describeEmulation(spec);
  for (int which = role::bias; which <= role::amaxAux; ++which)
    if (spec.has(which) && !role::isFactor(which))
      pointerAttributes.emplace_back(which, pointerAttributeOf(which));
}

void Operation::describeFactors(const GemmSpec &spec) {
  if (spec.pointerMode == PointerMode::Host)
    return;
  set<int32_t>(MUBLASLT_MATMUL_DESC_POINTER_MODE,
               pointerModeOf(spec.pointerMode));
  const int64_t alphaStride = spec.operands[role::alpha].batchStride;
  if (alphaStride && spec.pointerMode == PointerMode::Device)
    set<int64_t>(MUBLASLT_MATMUL_DESC_ALPHA_BATCH_STRIDE, alphaStride);
  else if (alphaStride)
    set<int64_t>(MUBLASLT_MATMUL_DESC_ALPHA_VECTOR_BATCH_STRIDE, alphaStride);
  if (const int64_t stride = spec.operands[role::beta].batchStride)
    set<int64_t>(MUBLASLT_MATMUL_DESC_BETA_BATCH_STRIDE, stride);
}

void Operation::describeEpilogue(const GemmSpec &spec) {
  const int vector = spec.has(role::bias) ? role::bias : role::biasGrad;
  if (activationOf(spec.attributes) || spec.has(vector))
    set<uint32_t>(MUBLASLT_MATMUL_DESC_EPILOGUE, epilogueOf(spec));
  if (const GemmOperand &bias = spec.operands[vector]; bias.present) {
    if (!hasDefaultType(spec, vector))
      set<int32_t>(MUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, dataTypeOf(bias.type));
    if (bias.batchStride)
      set<int64_t>(MUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE, bias.batchStride);
  }
  const GemmOperand &aux = spec.operands[role::aux];
  if (!aux.present)
    return;
  const bool mask = auxIsMask(spec.attributes);
  const int64_t unit = mask ? 8 : 1; // A mask's strides count bits.
  set<int64_t>(MUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD,
               aux.leadingDimension * unit);
  if (aux.batchStride)
    set<int64_t>(MUBLASLT_MATMUL_DESC_EPILOGUE_AUX_BATCH_STRIDE,
                 aux.batchStride * unit);
  if (!mask && !hasDefaultType(spec, role::aux))
    set<int32_t>(MUBLASLT_MATMUL_DESC_EPILOGUE_AUX_DATA_TYPE,
                 dataTypeOf(aux.type));
}

void Operation::describeGelu(const Library &library, const GemmSpec &spec) {
  const int64_t activation = spec.attributes[MUBLASLTRT_ATTR_ACTIVATION];
  if (library.traits.gelu == GeluForms::TanhOnly &&
      (activation == MUBLASLTRT_ACTIVATION_GELU_ERF ||
       activation == MUBLASLTRT_ACTIVATION_DGELU_ERF))
    fail(MUBLASLTRT_NOT_SUPPORTED,
         "the library has only the tanh form of GELU, not the erf form");
#ifdef MUBLASLT_HOST_EXTENSIONS
  if (library.traits.gelu == GeluForms::Both &&
      (activation == MUBLASLTRT_ACTIVATION_GELU_TANH ||
       activation == MUBLASLTRT_ACTIVATION_DGELU_TANH))
    set<int32_t>(MUBLASLT_MATMUL_DESC_EXT_GELU_FORM, MUBLASLT_EXT_GELU_TANH);
#endif
}

void Operation::describeScales(const GemmSpec &spec) {
  for (int which = role::scaleA; which <= role::amaxAux; ++which) {
    if (!spec.has(which))
      continue;
    const int64_t mode = scaleMode(which, spec.attributes);
    const int32_t type = impliedType(spec, which, mode);
    if (spec.operands[which].type != type)
      fail(MUBLASLTRT_NOT_SUPPORTED, "a scale or amax is ",
           typeName(spec.operands[which].type),
           ", but in this mode and compute type the library takes ",
           typeName(type));
    if (mode != MUBLASLTRT_SCALE_SCALAR)
      set<int32_t>(modeAttributeOf(which), scaleModeOf(mode));
  }
}

#ifdef LACKS_mublasLtEmulationDescCreate

void Operation::describeEmulation(const GemmSpec &spec) {
  if (spec.attributes[MUBLASLTRT_ATTR_EMULATION_KIND])
    refuseEmulation();
}

void Operation::bindMantissaBits(void *) {}

#else

void Operation::describeEmulation(const GemmSpec &spec) {
  const Attributes &attributes = spec.attributes;
  if (!attributes[MUBLASLTRT_ATTR_EMULATION_KIND])
    return;
  if (!AVAILABLE(mublasLtEmulationDescCreate) ||
      !AVAILABLE(mublasLtEmulationDescSetAttribute) ||
      !AVAILABLE(mublasLtEmulationDescDestroy))
    refuseEmulation();
  mublasLtEmulationDesc_t made = nullptr;
  CALL_LIBRARY(mublasLtEmulationDescCreate, &made);
  emulation = Handle(made, mublasLtEmulationDescDestroy);
  const auto put = [&](mublasLtEmulationDescAttributes_t name, int32_t value) {
    CALL_LIBRARY(mublasLtEmulationDescSetAttribute, made, name, &value,
                 sizeof value);
  };
  if (const int64_t strategy = attributes[MUBLASLTRT_ATTR_EMULATION_STRATEGY])
    put(MUBLASLT_EMULATION_DESC_STRATEGY, emulationStrategyOf(strategy));
  if (const int64_t mask = attributes[MUBLASLTRT_ATTR_EMULATION_SPECIAL_VALUES];
      (mask & 3) != 3)
    put(MUBLASLT_EMULATION_DESC_SPECIAL_VALUES_SUPPORT, specialValuesOf(mask));
  if (attributes[MUBLASLTRT_ATTR_EMULATION_MANTISSA_CONTROL])
    put(MUBLASLT_EMULATION_DESC_FIXEDPOINT_MANTISSA_CONTROL,
        MUSA_EMULATION_MANTISSA_CONTROL_FIXED);
  if (const int64_t bits =
          attributes[MUBLASLTRT_ATTR_EMULATION_MAX_MANTISSA_BITS])
    put(MUBLASLT_EMULATION_DESC_FIXEDPOINT_MAX_MANTISSA_BIT_COUNT, bits);
  if (const int64_t offset =
          attributes[MUBLASLTRT_ATTR_EMULATION_MANTISSA_BIT_OFFSET])
    put(MUBLASLT_EMULATION_DESC_FIXEDPOINT_MANTISSA_BIT_OFFSET, offset);
  set<void *>(MUBLASLT_MATMUL_DESC_EMULATION_DESCRIPTOR, made);
  reportsMantissaBits = spec.has(role::mantissaBits);
}

void Operation::bindMantissaBits(void *pointer) {
  CALL_LIBRARY(mublasLtEmulationDescSetAttribute,
               static_cast<mublasLtEmulationDesc_t>(emulation.get()),
               MUBLASLT_EMULATION_DESC_FIXEDPOINT_MANTISSA_BIT_COUNT_POINTER,
               &pointer, sizeof pointer);
  // The library may have kept a copy of the descriptor, not its address.
  set<void *>(MUBLASLT_MATMUL_DESC_EMULATION_DESCRIPTOR, emulation.get());
}

#endif

void Operation::bind(const PerOperand<void *> &pointers) {
  for (const auto &[which, attribute] : pointerAttributes)
    set<void *>(attribute, pointers[which]);
  if (reportsMantissaBits)
    bindMantissaBits(pointers[role::mantissaBits]);
}

void Operation::bindPermanently(const PerOperand<void *> &pointers,
                                std::vector<Handle> &inUse) {
  if (!permanentPointers) {
    bind(pointers);
    permanentPointers = pointers;
  }
  inUse.push_back(descriptor);
  if (emulation)
    inUse.push_back(emulation);
}

bool Operation::accepts(const PerOperand<void *> &pointers) const {
  if (!permanentPointers)
    return true;
  const auto isSame = [&](int which) {
    return (*permanentPointers)[which] == pointers[which];
  };
  for (const auto &[which, attribute] : pointerAttributes)
    if (!isSame(which))
      return false;
  return !reportsMantissaBits || isSame(role::mantissaBits);
}

} // namespace mublasltrt
