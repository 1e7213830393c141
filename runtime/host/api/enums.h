// From the API's numbers to the library's own names.
#pragma once

#include "core/failure.h"
#include "core/problem.h"

#include <mublasLt.h>

namespace mublaslt::host {

inline Type typeOf(int32_t type) {
  switch (type) {
  case MUSA_R_32F:
    return Type::F32;
  case MUSA_R_64F:
    return Type::F64;
  case MUSA_R_16F:
    return Type::F16;
  case MUSA_R_16BF:
    return Type::BF16;
  case MUSA_R_8F_E4M3:
    return Type::E4M3;
  case MUSA_R_8F_E5M2:
    return Type::E5M2;
  case MUSA_R_8I:
    return Type::I8;
  case MUSA_R_8U:
    return Type::U8;
  case MUSA_R_32I:
    return Type::I32;
  case MUSA_C_32F:
    return Type::C64;
  case MUSA_C_64F:
    return Type::C128;
  }
  throw Failure{Failure::Invalid, "unknown data type"};
}

inline Compute computeOf(int32_t type) {
  switch (type) {
  case MUBLAS_COMPUTE_16F:
  case MUBLAS_COMPUTE_16F_PEDANTIC:
    return Compute::F16;
  case MUBLAS_COMPUTE_32F:
  case MUBLAS_COMPUTE_32F_PEDANTIC:
    return Compute::F32;
  case MUBLAS_COMPUTE_32F_FAST_16F:
    return Compute::FastF16;
  case MUBLAS_COMPUTE_32F_FAST_16BF:
    return Compute::FastBF16;
  case MUBLAS_COMPUTE_32F_FAST_TF32:
    return Compute::FastTF32;
  case MUBLAS_COMPUTE_32F_EMULATED_16BFX9:
    return Compute::BF16x9;
  case MUBLAS_COMPUTE_64F:
  case MUBLAS_COMPUTE_64F_PEDANTIC:
    return Compute::F64;
  case MUBLAS_COMPUTE_64F_EMULATED_FIXEDPOINT:
    return Compute::FixedPoint;
  case MUBLAS_COMPUTE_32I:
  case MUBLAS_COMPUTE_32I_PEDANTIC:
    return Compute::I32;
  }
  throw Failure{Failure::Invalid, "unknown compute type"};
}

inline Fill fillOf(int32_t mode) {
  switch (mode) {
  case MUBLAS_FILL_MODE_FULL:
    return Fill::Full;
  case MUBLAS_FILL_MODE_LOWER:
    return Fill::Lower;
  case MUBLAS_FILL_MODE_UPPER:
    return Fill::Upper;
  }
  throw Failure{Failure::Invalid, "unknown fill mode"};
}

inline ScaleMode scaleModeOf(int32_t mode) {
  switch (mode) {
  case MUBLASLT_MATMUL_MATRIX_SCALE_SCALAR_32F:
    return ScaleMode::Scalar;
  case MUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F:
    return ScaleMode::Vector;
  case MUBLASLT_MATMUL_MATRIX_SCALE_VEC16_UE4M3:
    return ScaleMode::Block16;
  case MUBLASLT_MATMUL_MATRIX_SCALE_VEC32_UE8M0:
    return ScaleMode::Block32;
  case MUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F:
    return ScaleMode::Block128;
  case MUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F:
    return ScaleMode::Block128x128;
  }
  throw Failure{Failure::Invalid, "unknown scale mode"};
}

struct EpilogueParts {
  Activation activation;
  BiasRole biasRole;
  bool usesAux = false, backward = false;
};

inline EpilogueParts epilogueOf(uint32_t epilogue, Activation gelu) {
  constexpr Activation none = Activation::None, relu = Activation::Relu;
  switch (epilogue) {
  case MUBLASLT_EPILOGUE_DEFAULT:
    return {none, BiasRole::None};
  case MUBLASLT_EPILOGUE_BIAS:
    return {none, BiasRole::Add};
  case MUBLASLT_EPILOGUE_BGRADA:
    return {none, BiasRole::GradientOfW};
  case MUBLASLT_EPILOGUE_BGRADB:
    return {none, BiasRole::GradientOfX};
  case MUBLASLT_EPILOGUE_RELU:
    return {relu, BiasRole::None};
  case MUBLASLT_EPILOGUE_RELU_BIAS:
    return {relu, BiasRole::Add};
  case MUBLASLT_EPILOGUE_RELU_AUX:
    return {relu, BiasRole::None, true};
  case MUBLASLT_EPILOGUE_RELU_AUX_BIAS:
    return {relu, BiasRole::Add, true};
  case MUBLASLT_EPILOGUE_DRELU:
    return {relu, BiasRole::None, true, true};
  case MUBLASLT_EPILOGUE_DRELU_BGRAD:
    return {relu, BiasRole::GradientOfD, true, true};
  case MUBLASLT_EPILOGUE_GELU:
    return {gelu, BiasRole::None};
  case MUBLASLT_EPILOGUE_GELU_BIAS:
    return {gelu, BiasRole::Add};
  case MUBLASLT_EPILOGUE_GELU_AUX:
    return {gelu, BiasRole::None, true};
  case MUBLASLT_EPILOGUE_GELU_AUX_BIAS:
    return {gelu, BiasRole::Add, true};
  case MUBLASLT_EPILOGUE_DGELU:
    return {gelu, BiasRole::None, true, true};
  case MUBLASLT_EPILOGUE_DGELU_BGRAD:
    return {gelu, BiasRole::GradientOfD, true, true};
  }
  throw Failure{Failure::Invalid, "unknown epilogue"};
}

} // namespace mublaslt::host
