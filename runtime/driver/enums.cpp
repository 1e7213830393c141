#include "driver/enums.h"

#include "support/array.h"

namespace mublasltrt {
namespace {

uint32_t reluEpilogue(bool aux, bool bias) {
  if (aux && bias)
    return MUBLASLT_EPILOGUE_RELU_AUX_BIAS;
  if (aux)
    return MUBLASLT_EPILOGUE_RELU_AUX;
  if (bias)
    return MUBLASLT_EPILOGUE_RELU_BIAS;
  return MUBLASLT_EPILOGUE_RELU;
}

uint32_t geluEpilogue(bool aux, bool bias) {
  if (aux && bias)
    return MUBLASLT_EPILOGUE_GELU_AUX_BIAS;
  if (aux)
    return MUBLASLT_EPILOGUE_GELU_AUX;
  if (bias)
    return MUBLASLT_EPILOGUE_GELU_BIAS;
  return MUBLASLT_EPILOGUE_GELU;
}

mublasComputeType_t plainComputeType(int64_t compute) {
  switch (compute) {
  case MUBLASLTRT_COMPUTE_F16:
    return MUBLAS_COMPUTE_16F;
  case MUBLASLTRT_COMPUTE_F16_PEDANTIC:
    return MUBLAS_COMPUTE_16F_PEDANTIC;
  case MUBLASLTRT_COMPUTE_F32_PEDANTIC:
    return MUBLAS_COMPUTE_32F_PEDANTIC;
  case MUBLASLTRT_COMPUTE_F32_FAST_F16:
    return MUBLAS_COMPUTE_32F_FAST_16F;
  case MUBLASLTRT_COMPUTE_F32_FAST_BF16:
    return MUBLAS_COMPUTE_32F_FAST_16BF;
  case MUBLASLTRT_COMPUTE_F32_FAST_TF32:
    return MUBLAS_COMPUTE_32F_FAST_TF32;
  case MUBLASLTRT_COMPUTE_F64:
    return MUBLAS_COMPUTE_64F;
  case MUBLASLTRT_COMPUTE_F64_PEDANTIC:
    return MUBLAS_COMPUTE_64F_PEDANTIC;
  case MUBLASLTRT_COMPUTE_I32:
    return MUBLAS_COMPUTE_32I;
  case MUBLASLTRT_COMPUTE_I32_PEDANTIC:
    return MUBLAS_COMPUTE_32I_PEDANTIC;
  default:
    return MUBLAS_COMPUTE_32F;
  }
}

} // namespace

musaDataType_t dataTypeOf(int32_t type) {
  switch (type) {
  case MUBLASLTRT_F32:
    return MUSA_R_32F;
  case MUBLASLTRT_F64:
    return MUSA_R_64F;
  case MUBLASLTRT_F16:
    return MUSA_R_16F;
  case MUBLASLTRT_BF16:
    return MUSA_R_16BF;
  case MUBLASLTRT_F8E4M3:
    return MUSA_R_8F_E4M3;
  case MUBLASLTRT_F8E5M2:
    return MUSA_R_8F_E5M2;
  case MUBLASLTRT_C64:
    return MUSA_C_32F;
  case MUBLASLTRT_C128:
    return MUSA_C_64F;
  case MUBLASLTRT_I8:
    return MUSA_R_8I;
  case MUBLASLTRT_U8:
    return MUSA_R_8U;
  case MUBLASLTRT_I32:
    return MUSA_R_32I;
  }
  fail(MUBLASLTRT_NOT_SUPPORTED, "the library has no matrices of type ",
       typeName(type));
}

mublasComputeType_t computeTypeOf(const GemmSpec &spec) {
  // The API reference names no such compute types. Without them the emulation
  // descriptor alone asks for it.
  [[maybe_unused]] const int64_t emulation =
      spec.attributes[MUBLASLTRT_ATTR_EMULATION_KIND];
#ifndef LACKS_MUBLAS_COMPUTE_32F_EMULATED_16BFX9
  if (emulation == MUBLASLTRT_EMULATION_KIND_BF16X9)
    return MUBLAS_COMPUTE_32F_EMULATED_16BFX9;
#endif
#ifndef LACKS_MUBLAS_COMPUTE_64F_EMULATED_FIXEDPOINT
  if (emulation == MUBLASLTRT_EMULATION_KIND_FIXED_POINT)
    return MUBLAS_COMPUTE_64F_EMULATED_FIXEDPOINT;
#endif
  return plainComputeType(spec.attributes[MUBLASLTRT_ATTR_COMPUTE_TYPE]);
}

int32_t operationOf(int64_t transpose) {
  if (transpose == 2)
    return MUBLAS_OP_C;
  if (transpose == 1)
    return MUBLAS_OP_T;
  return MUBLAS_OP_N;
}

int32_t fillModeOf(int64_t rowMajorMode) {
  if (rowMajorMode == MUBLASLTRT_FILL_MODE_LOWER)
    return MUBLAS_FILL_MODE_UPPER;
  return MUBLAS_FILL_MODE_LOWER;
}

int32_t pointerModeOf(PointerMode mode) {
  switch (mode) {
  case PointerMode::Device:
    return MUBLASLT_POINTER_MODE_DEVICE;
  case PointerMode::DeviceVector:
    return MUBLASLT_POINTER_MODE_DEVICE_VECTOR;
  case PointerMode::AlphaVectorBetaZero:
    // The next mode serves too, since the host's beta is 0.
#ifndef LACKS_MUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_ZERO
    return MUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_ZERO;
#endif
  case PointerMode::AlphaVectorBetaHost:
    return MUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_HOST;
  default:
    return MUBLASLT_POINTER_MODE_HOST;
  }
}

uint32_t epilogueOf(const GemmSpec &spec) {
  const bool aux = spec.has(role::aux), bias = spec.has(role::bias);
  const int64_t gradient = spec.attributes[MUBLASLTRT_ATTR_BIAS_GRAD];
  switch (activationOf(spec.attributes)) {
  case MUBLASLTRT_ACTIVATION_NONE:
    break;
  case MUBLASLTRT_ACTIVATION_RELU:
    return reluEpilogue(aux, bias);
  case MUBLASLTRT_ACTIVATION_GELU_ERF:
  case MUBLASLTRT_ACTIVATION_GELU_TANH:
    return geluEpilogue(aux, bias);
  case MUBLASLTRT_ACTIVATION_DRELU:
    if (gradient)
      return MUBLASLT_EPILOGUE_DRELU_BGRAD;
    return MUBLASLT_EPILOGUE_DRELU;
  case MUBLASLTRT_ACTIVATION_DGELU_ERF:
  case MUBLASLTRT_ACTIVATION_DGELU_TANH:
    if (gradient)
      return MUBLASLT_EPILOGUE_DGELU_BGRAD;
    return MUBLASLT_EPILOGUE_DGELU;
  }
  if (gradient == MUBLASLTRT_BIAS_GRAD_A)
    return MUBLASLT_EPILOGUE_BGRADB;
  if (gradient == MUBLASLTRT_BIAS_GRAD_B)
    return MUBLASLT_EPILOGUE_BGRADA;
  if (bias)
    return MUBLASLT_EPILOGUE_BIAS;
  return MUBLASLT_EPILOGUE_DEFAULT;
}

int32_t scaleModeOf(int64_t mode) {
  switch (mode) {
  case MUBLASLTRT_SCALE_VECTOR:
    return MUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F;
  case MUBLASLTRT_SCALE_BLOCK16:
    return MUBLASLT_MATMUL_MATRIX_SCALE_VEC16_UE4M3;
  case MUBLASLTRT_SCALE_BLOCK32:
    return MUBLASLT_MATMUL_MATRIX_SCALE_VEC32_UE8M0;
  case MUBLASLTRT_SCALE_BLOCK128:
    return MUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F;
  default:
    return MUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F;
  }
}

int32_t emulationStrategyOf(int64_t strategy) {
  if (strategy == MUBLASLTRT_EMULATION_STRATEGY_PERFORMANT)
    return MUSA_EMULATION_STRATEGY_PERFORMANT;
  return MUSA_EMULATION_STRATEGY_EAGER;
}

int32_t specialValuesOf(int64_t mask) {
  int32_t values = 0;
  if (mask & MUBLASLTRT_EMULATION_SPECIAL_VALUES_INFINITY)
    values |= int32_t(MUSA_EMULATION_SPECIAL_VALUES_SUPPORT_INFINITY);
  if (mask & MUBLASLTRT_EMULATION_SPECIAL_VALUES_NAN)
    values |= int32_t(MUSA_EMULATION_SPECIAL_VALUES_SUPPORT_NAN);
  return values;
}

} // namespace mublasltrt
