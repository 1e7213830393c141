// Making descriptors, and setting and getting their attributes. Values are
// checked when a descriptor is used, since they depend on one another.
#include "api/descriptors.h"

#include <cstring>
#include <new>

using mublaslt::host::EmulationDescriptor;

namespace {

// Where an attribute is stored; null for one that does not exist.
struct Field {
  Field() = default;
  template <class T> Field(T &value) : data(&value), size(sizeof value) {}
  void *data = nullptr;
  size_t size = 0;
};

Field fieldOf(mublasLtMatmulDescStruct &d, int attribute) {
  switch (attribute) {
  case MUBLASLT_MATMUL_DESC_COMPUTE_TYPE:
    return d.computeType;
  case MUBLASLT_MATMUL_DESC_SCALE_TYPE:
    return d.scaleType;
  case MUBLASLT_MATMUL_DESC_POINTER_MODE:
    return d.pointerMode;
  case MUBLASLT_MATMUL_DESC_TRANSA:
    return d.transA;
  case MUBLASLT_MATMUL_DESC_TRANSB:
    return d.transB;
  case MUBLASLT_MATMUL_DESC_TRANSC:
    return d.transC;
  case MUBLASLT_MATMUL_DESC_FILL_MODE:
    return d.fillMode;
  case MUBLASLT_MATMUL_DESC_EPILOGUE:
    return d.epilogue;
  case MUBLASLT_MATMUL_DESC_BIAS_POINTER:
    return d.bias;
  case MUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE:
    return d.biasBatchStride;
  case MUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER:
    return d.aux;
  case MUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD:
    return d.auxLd;
  case MUBLASLT_MATMUL_DESC_EPILOGUE_AUX_BATCH_STRIDE:
    return d.auxBatchStride;
  case MUBLASLT_MATMUL_DESC_ALPHA_VECTOR_BATCH_STRIDE:
    return d.alphaVectorBatchStride;
  case MUBLASLT_MATMUL_DESC_SM_COUNT_TARGET:
    return d.smCountTarget;
  case MUBLASLT_MATMUL_DESC_A_SCALE_POINTER:
    return d.scaleA.pointer;
  case MUBLASLT_MATMUL_DESC_B_SCALE_POINTER:
    return d.scaleB.pointer;
  case MUBLASLT_MATMUL_DESC_C_SCALE_POINTER:
    return d.scaleC.pointer;
  case MUBLASLT_MATMUL_DESC_D_SCALE_POINTER:
    return d.scaleD.pointer;
  case MUBLASLT_MATMUL_DESC_AMAX_D_POINTER:
    return d.amaxD;
  case MUBLASLT_MATMUL_DESC_EPILOGUE_AUX_DATA_TYPE:
    return d.auxType;
  case MUBLASLT_MATMUL_DESC_EPILOGUE_AUX_SCALE_POINTER:
    return d.scaleAux.pointer;
  case MUBLASLT_MATMUL_DESC_EPILOGUE_AUX_AMAX_POINTER:
    return d.amaxAux;
  case MUBLASLT_MATMUL_DESC_FAST_ACCUM:
    return d.fastAccum;
  case MUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE:
    return d.biasType;
  case MUBLASLT_MATMUL_DESC_A_SCALE_MODE:
    return d.scaleA.mode;
  case MUBLASLT_MATMUL_DESC_B_SCALE_MODE:
    return d.scaleB.mode;
  case MUBLASLT_MATMUL_DESC_C_SCALE_MODE:
    return d.scaleC.mode;
  case MUBLASLT_MATMUL_DESC_D_SCALE_MODE:
    return d.scaleD.mode;
  case MUBLASLT_MATMUL_DESC_EPILOGUE_AUX_SCALE_MODE:
    return d.scaleAux.mode;
  case MUBLASLT_MATMUL_DESC_D_OUT_SCALE_POINTER:
    return d.scaleOut.pointer;
  case MUBLASLT_MATMUL_DESC_D_OUT_SCALE_MODE:
    return d.scaleOut.mode;
  case MUBLASLT_MATMUL_DESC_EMULATION_DESCRIPTOR:
    return d.emulation;
  case MUBLASLT_MATMUL_DESC_ALPHA_BATCH_STRIDE:
    return d.alphaBatchStride;
  case MUBLASLT_MATMUL_DESC_BETA_BATCH_STRIDE:
    return d.betaBatchStride;
  case MUBLASLT_MATMUL_DESC_EXT_GELU_FORM:
    return d.geluForm;
  case MUBLASLT_MATMUL_DESC_EXT_FROZEN_A:
    return d.frozenToken;
  default:
    return {};
  }
}

Field fieldOf(mublasLtMatrixLayoutStruct &layout, int attribute) {
  switch (attribute) {
  case MUBLASLT_MATRIX_LAYOUT_TYPE:
    return layout.type;
  case MUBLASLT_MATRIX_LAYOUT_ORDER:
    return layout.order;
  case MUBLASLT_MATRIX_LAYOUT_ROWS:
    return layout.rows;
  case MUBLASLT_MATRIX_LAYOUT_COLS:
    return layout.cols;
  case MUBLASLT_MATRIX_LAYOUT_LD:
    return layout.ld;
  case MUBLASLT_MATRIX_LAYOUT_BATCH_COUNT:
    return layout.batchCount;
  case MUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET:
    return layout.batchOffset;
  case MUBLASLT_MATRIX_LAYOUT_BATCH_MODE:
    return layout.batchMode;
  default:
    return {};
  }
}

Field fieldOf(mublasLtMatmulPreferenceStruct &preference, int attribute) {
  switch (attribute) {
  case MUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES:
    return preference.maxWorkspaceBytes;
  case MUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES:
    return preference.alignmentA;
  case MUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES:
    return preference.alignmentB;
  case MUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES:
    return preference.alignmentC;
  case MUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES:
    return preference.alignmentD;
  default:
    return {};
  }
}

Field fieldOf(mublasLtEmulationDescOpaque_t &storage, int attribute) {
  auto &d = *std::launder(reinterpret_cast<EmulationDescriptor *>(&storage));
  switch (attribute) {
  case MUBLASLT_EMULATION_DESC_STRATEGY:
    return d.strategy;
  case MUBLASLT_EMULATION_DESC_SPECIAL_VALUES_SUPPORT:
    return d.specialValues;
  case MUBLASLT_EMULATION_DESC_FIXEDPOINT_MANTISSA_CONTROL:
    return d.mantissaControl;
  case MUBLASLT_EMULATION_DESC_FIXEDPOINT_MAX_MANTISSA_BIT_COUNT:
    return d.maxMantissaBits;
  case MUBLASLT_EMULATION_DESC_FIXEDPOINT_MANTISSA_BIT_OFFSET:
    return d.mantissaBitOffset;
  case MUBLASLT_EMULATION_DESC_FIXEDPOINT_MANTISSA_BIT_COUNT_POINTER:
    return d.mantissaBitCount;
  default:
    return {};
  }
}

template <class Descriptor>
mublasStatus_t set(Descriptor *descriptor, int attribute, const void *buffer,
                   size_t size) {
  Field field = descriptor ? fieldOf(*descriptor, attribute) : Field();
  if (!field.data || !buffer || size != field.size)
    return MUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(field.data, buffer, size);
  return MUBLAS_STATUS_SUCCESS;
}

template <class Descriptor>
mublasStatus_t get(Descriptor *descriptor, int attribute, void *buffer,
                   size_t size, size_t *written) {
  Field field = descriptor ? fieldOf(*descriptor, attribute) : Field();
  if (!field.data || (size == 0 ? !written : !buffer || size != field.size))
    return MUBLAS_STATUS_INVALID_VALUE;
  if (size)
    std::memcpy(buffer, field.data, size);
  if (written)
    *written = field.size;
  return MUBLAS_STATUS_SUCCESS;
}

template <class Descriptor>
mublasStatus_t create(Descriptor **result, const Descriptor &initial = {}) {
  if (!result)
    return MUBLAS_STATUS_INVALID_VALUE;
  *result = new (std::nothrow) Descriptor(initial);
  return *result ? MUBLAS_STATUS_SUCCESS : MUBLAS_STATUS_ALLOC_FAILED;
}

template <class Descriptor> mublasStatus_t destroy(Descriptor *descriptor) {
  delete descriptor;
  return MUBLAS_STATUS_SUCCESS;
}

} // namespace

mublasStatus_t mublasLtCreate(mublasLtHandle_t *handle) {
  return create(handle);
}

mublasStatus_t mublasLtDestroy(mublasLtHandle_t handle) {
  return handle ? destroy(handle) : MUBLAS_STATUS_NOT_INITIALIZED;
}

mublasStatus_t mublasLtMatmulDescCreate(mublasLtMatmulDesc_t *desc,
                                        mublasComputeType_t computeType,
                                        musaDataType_t scaleType) {
  mublasLtMatmulDescStruct initial;
  initial.computeType = computeType;
  initial.scaleType = scaleType;
  return create(desc, initial);
}

mublasStatus_t mublasLtMatmulDescDestroy(mublasLtMatmulDesc_t desc) {
  return destroy(desc);
}

mublasStatus_t
mublasLtMatmulDescSetAttribute(mublasLtMatmulDesc_t desc,
                               mublasLtMatmulDescAttributes_t attr,
                               const void *buf, size_t size) {
  return set(desc, attr, buf, size);
}

mublasStatus_t
mublasLtMatmulDescGetAttribute(mublasLtMatmulDesc_t desc,
                               mublasLtMatmulDescAttributes_t attr, void *buf,
                               size_t size, size_t *written) {
  return get(desc, attr, buf, size, written);
}

mublasStatus_t mublasLtMatrixLayoutCreate(mublasLtMatrixLayout_t *layout,
                                          musaDataType_t type, uint64_t rows,
                                          uint64_t cols, int64_t ld) {
  return create(layout, {uint32_t(type), rows, cols, ld});
}

mublasStatus_t mublasLtMatrixLayoutDestroy(mublasLtMatrixLayout_t layout) {
  return destroy(layout);
}

mublasStatus_t
mublasLtMatrixLayoutSetAttribute(mublasLtMatrixLayout_t layout,
                                 mublasLtMatrixLayoutAttribute_t attr,
                                 const void *buf, size_t size) {
  return set(layout, attr, buf, size);
}

mublasStatus_t
mublasLtMatrixLayoutGetAttribute(mublasLtMatrixLayout_t layout,
                                 mublasLtMatrixLayoutAttribute_t attr,
                                 void *buf, size_t size, size_t *written) {
  return get(layout, attr, buf, size, written);
}

mublasStatus_t
mublasLtMatmulPreferenceCreate(mublasLtMatmulPreference_t *pref) {
  return create(pref);
}

mublasStatus_t
mublasLtMatmulPreferenceDestroy(mublasLtMatmulPreference_t pref) {
  return destroy(pref);
}

mublasStatus_t
mublasLtMatmulPreferenceSetAttribute(mublasLtMatmulPreference_t pref,
                                     mublasLtMatmulPreferenceAttributes_t attr,
                                     const void *buf, size_t size) {
  return set(pref, attr, buf, size);
}

mublasStatus_t
mublasLtMatmulPreferenceGetAttribute(mublasLtMatmulPreference_t pref,
                                     mublasLtMatmulPreferenceAttributes_t attr,
                                     void *buf, size_t size, size_t *written) {
  return get(pref, attr, buf, size, written);
}

mublasStatus_t mublasLtEmulationDescInit_internal(mublasLtEmulationDesc_t desc,
                                                  size_t size) {
  if (size < sizeof *desc)
    return MUBLAS_STATUS_ALLOC_FAILED;
  if (!desc)
    return MUBLAS_STATUS_INVALID_VALUE;
  new (desc) EmulationDescriptor;
  return MUBLAS_STATUS_SUCCESS;
}

mublasStatus_t mublasLtEmulationDescCreate(mublasLtEmulationDesc_t *desc) {
  mublasStatus_t status = create(desc);
  return status == MUBLAS_STATUS_SUCCESS ? mublasLtEmulationDescInit(*desc)
                                         : status;
}

mublasStatus_t mublasLtEmulationDescDestroy(mublasLtEmulationDesc_t desc) {
  return destroy(desc);
}

mublasStatus_t
mublasLtEmulationDescSetAttribute(mublasLtEmulationDesc_t desc,
                                  mublasLtEmulationDescAttributes_t attr,
                                  const void *buf, size_t size) {
  return set(desc, attr, buf, size);
}

mublasStatus_t
mublasLtEmulationDescGetAttribute(mublasLtEmulationDesc_t desc,
                                  mublasLtEmulationDescAttributes_t attr,
                                  void *buf, size_t size, size_t *written) {
  return get(desc, attr, buf, size, written);
}
