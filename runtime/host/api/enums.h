// From the API's numbers to the library's own names.
#pragma once

#include "core/failure.h"
#include "core/problem.h"

#include <mublasLt.h>

namespace mublaslt::host {

template <class T> struct Row {
  int64_t number;
  T value;
};

template <class T, size_t N>
T lookUp(const Row<T> (&rows)[N], int64_t number, const char *otherwise) {
  for (const Row<T> &row : rows)
    if (row.number == number)
      return row.value;
  throw Failure{Failure::Invalid, otherwise};
}

inline Type typeOf(int32_t type) {
  static constexpr Row<Type> kRows[] = {
      {MUSA_R_32F, Type::F32},      {MUSA_R_64F, Type::F64},
      {MUSA_R_16F, Type::F16},      {MUSA_R_16BF, Type::BF16},
      {MUSA_R_8F_E4M3, Type::E4M3}, {MUSA_R_8F_E5M2, Type::E5M2},
      {MUSA_R_8I, Type::I8},        {MUSA_R_8U, Type::U8},
      {MUSA_R_32I, Type::I32},      {MUSA_C_32F, Type::C64},
      {MUSA_C_64F, Type::C128},
  };
  return lookUp(kRows, type, "unknown data type");
}

constexpr Row<Compute> kComputeTypes[] = {
    {MUBLAS_COMPUTE_16F, Compute::F16},
    {MUBLAS_COMPUTE_16F_PEDANTIC, Compute::F16},
    {MUBLAS_COMPUTE_32F, Compute::F32},
    {MUBLAS_COMPUTE_32F_PEDANTIC, Compute::F32},
    {MUBLAS_COMPUTE_32F_FAST_16F, Compute::FastF16},
    {MUBLAS_COMPUTE_32F_FAST_16BF, Compute::FastBF16},
    {MUBLAS_COMPUTE_32F_FAST_TF32, Compute::FastTF32},
    {MUBLAS_COMPUTE_32F_EMULATED_16BFX9, Compute::BF16x9},
    {MUBLAS_COMPUTE_64F, Compute::F64},
    {MUBLAS_COMPUTE_64F_PEDANTIC, Compute::F64},
    {MUBLAS_COMPUTE_64F_EMULATED_FIXEDPOINT, Compute::FixedPoint},
    {MUBLAS_COMPUTE_32I, Compute::I32},
    {MUBLAS_COMPUTE_32I_PEDANTIC, Compute::I32},
};

constexpr Row<Fill> kFillModes[] = {
    {MUBLAS_FILL_MODE_FULL, Fill::Full},
    {MUBLAS_FILL_MODE_LOWER, Fill::Lower},
    {MUBLAS_FILL_MODE_UPPER, Fill::Upper},
};

constexpr Row<ScaleMode> kScaleModes[] = {
    {MUBLASLT_MATMUL_MATRIX_SCALE_SCALAR_32F, ScaleMode::Scalar},
    {MUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F, ScaleMode::Vector},
    {MUBLASLT_MATMUL_MATRIX_SCALE_VEC16_UE4M3, ScaleMode::Block16},
    {MUBLASLT_MATMUL_MATRIX_SCALE_VEC32_UE8M0, ScaleMode::Block32},
    {MUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F, ScaleMode::Block128},
    {MUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F, ScaleMode::Block128x128},
};

struct EpilogueParts {
  Activation activation;
  BiasRole biasRole;
  bool usesAux = false, backward = false;
};

inline EpilogueParts epilogueOf(uint32_t epilogue, Activation gelu) {
  constexpr Activation none = Activation::None, relu = Activation::Relu;
  const Row<EpilogueParts> rows[] = {
      {MUBLASLT_EPILOGUE_DEFAULT, {none, BiasRole::None}},
      {MUBLASLT_EPILOGUE_BIAS, {none, BiasRole::Add}},
      {MUBLASLT_EPILOGUE_BGRADA, {none, BiasRole::GradientOfW}},
      {MUBLASLT_EPILOGUE_BGRADB, {none, BiasRole::GradientOfX}},
      {MUBLASLT_EPILOGUE_RELU, {relu, BiasRole::None}},
      {MUBLASLT_EPILOGUE_RELU_BIAS, {relu, BiasRole::Add}},
      {MUBLASLT_EPILOGUE_RELU_AUX, {relu, BiasRole::None, true}},
      {MUBLASLT_EPILOGUE_RELU_AUX_BIAS, {relu, BiasRole::Add, true}},
      {MUBLASLT_EPILOGUE_DRELU, {relu, BiasRole::None, true, true}},
      {MUBLASLT_EPILOGUE_DRELU_BGRAD,
       {relu, BiasRole::GradientOfD, true, true}},
      {MUBLASLT_EPILOGUE_GELU, {gelu, BiasRole::None}},
      {MUBLASLT_EPILOGUE_GELU_BIAS, {gelu, BiasRole::Add}},
      {MUBLASLT_EPILOGUE_GELU_AUX, {gelu, BiasRole::None, true}},
      {MUBLASLT_EPILOGUE_GELU_AUX_BIAS, {gelu, BiasRole::Add, true}},
      {MUBLASLT_EPILOGUE_DGELU, {gelu, BiasRole::None, true, true}},
      {MUBLASLT_EPILOGUE_DGELU_BGRAD,
       {gelu, BiasRole::GradientOfD, true, true}},
  };
  return lookUp(rows, epilogue, "unknown epilogue");
}

} // namespace mublaslt::host
