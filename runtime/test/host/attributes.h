// The attributes of the API reference, with the sizes and defaults that it
// gives.
#pragma once

#include <mublasLt.h>
#include <vector>

template <class Id> struct Attribute {
  const char *name;
  Id id;
  size_t size;
  int64_t initial;
};

#define ATTRIBUTE(name, size, initial)                                         \
  {#name, MUBLASLT_MATMUL_DESC_##name, size, initial}
inline const std::vector<Attribute<mublasLtMatmulDescAttributes_t>>
    kMatmulAttributes = {
        ATTRIBUTE(COMPUTE_TYPE, 4, MUBLAS_COMPUTE_32F),
        ATTRIBUTE(SCALE_TYPE, 4, MUSA_R_32F),
        ATTRIBUTE(POINTER_MODE, 4, MUBLASLT_POINTER_MODE_HOST),
        ATTRIBUTE(TRANSA, 4, MUBLAS_OP_N),
        ATTRIBUTE(TRANSB, 4, MUBLAS_OP_N),
        ATTRIBUTE(TRANSC, 4, MUBLAS_OP_N),
        ATTRIBUTE(FILL_MODE, 4, MUBLAS_FILL_MODE_FULL),
        ATTRIBUTE(EPILOGUE, 4, MUBLASLT_EPILOGUE_DEFAULT),
        ATTRIBUTE(BIAS_POINTER, 8, 0),
        ATTRIBUTE(BIAS_BATCH_STRIDE, 8, 0),
        ATTRIBUTE(EPILOGUE_AUX_POINTER, 8, 0),
        ATTRIBUTE(EPILOGUE_AUX_LD, 8, 0),
        ATTRIBUTE(EPILOGUE_AUX_BATCH_STRIDE, 8, 0),
        ATTRIBUTE(ALPHA_VECTOR_BATCH_STRIDE, 8, 0),
        ATTRIBUTE(SM_COUNT_TARGET, 4, 0),
        ATTRIBUTE(A_SCALE_POINTER, 8, 0),
        ATTRIBUTE(B_SCALE_POINTER, 8, 0),
        ATTRIBUTE(C_SCALE_POINTER, 8, 0),
        ATTRIBUTE(D_SCALE_POINTER, 8, 0),
        ATTRIBUTE(AMAX_D_POINTER, 8, 0),
        ATTRIBUTE(EPILOGUE_AUX_DATA_TYPE, 4, -1),
        ATTRIBUTE(EPILOGUE_AUX_SCALE_POINTER, 8, 0),
        ATTRIBUTE(EPILOGUE_AUX_AMAX_POINTER, 8, 0),
        ATTRIBUTE(FAST_ACCUM, 1, 0),
        ATTRIBUTE(BIAS_DATA_TYPE, 4, -1),
        ATTRIBUTE(A_SCALE_MODE, 4, 0),
        ATTRIBUTE(B_SCALE_MODE, 4, 0),
        ATTRIBUTE(C_SCALE_MODE, 4, 0),
        ATTRIBUTE(D_SCALE_MODE, 4, 0),
        ATTRIBUTE(EPILOGUE_AUX_SCALE_MODE, 4, 0),
        ATTRIBUTE(D_OUT_SCALE_POINTER, 8, 0),
        ATTRIBUTE(D_OUT_SCALE_MODE, 4, 0),
        ATTRIBUTE(EMULATION_DESCRIPTOR, 8, 0),
        ATTRIBUTE(ALPHA_BATCH_STRIDE, 8, 0),
        ATTRIBUTE(BETA_BATCH_STRIDE, 8, 0),
};
#undef ATTRIBUTE

#define ATTRIBUTE(name, size, initial)                                         \
  {#name, MUBLASLT_EMULATION_DESC_##name, size, initial}
inline const std::vector<Attribute<mublasLtEmulationDescAttributes_t>>
    kEmulationAttributes = {
        ATTRIBUTE(STRATEGY, 4, 0),
        ATTRIBUTE(SPECIAL_VALUES_SUPPORT, 4, 0xFFFF),
        ATTRIBUTE(FIXEDPOINT_MANTISSA_CONTROL, 4, 0),
        ATTRIBUTE(FIXEDPOINT_MAX_MANTISSA_BIT_COUNT, 4, 0),
        ATTRIBUTE(FIXEDPOINT_MANTISSA_BIT_OFFSET, 4, 0),
        ATTRIBUTE(FIXEDPOINT_MANTISSA_BIT_COUNT_POINTER, 8, 0),
};
#undef ATTRIBUTE
