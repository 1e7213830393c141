// Making descriptors, and setting and getting their attributes. Values are
// checked when a descriptor is used, since they depend on one another.
#include "api/descriptors.h"

#include <cstring>
#include <new>

using namespace mublaslt::host;

void (*mublaslt::host::descriptorWatcher)(const void *) = nullptr;

namespace {

// Where an attribute is stored; null for one that does not exist.
struct Field {
  Field() = default;
  template <class T>
  Field(int attribute, T &value)
      : attribute(attribute), data(&value), size(sizeof value) {}
  int attribute = 0;
  void *data = nullptr;
  size_t size = 0;
};

template <size_t N> Field find(const Field (&fields)[N], int attribute) {
  for (const Field &field : fields)
    if (field.attribute == attribute)
      return field;
  return {};
}

Field fieldOf(mublasLtMatmulDescStruct &d, int attribute) {
  const Field fields[] = {
      {MUBLASLT_MATMUL_DESC_COMPUTE_TYPE, d.computeType},
      {MUBLASLT_MATMUL_DESC_SCALE_TYPE, d.scaleType},
      {MUBLASLT_MATMUL_DESC_POINTER_MODE, d.pointerMode},
      {MUBLASLT_MATMUL_DESC_TRANSA, d.transA},
      {MUBLASLT_MATMUL_DESC_TRANSB, d.transB},
      {MUBLASLT_MATMUL_DESC_TRANSC, d.transC},
      {MUBLASLT_MATMUL_DESC_FILL_MODE, d.fillMode},
      {MUBLASLT_MATMUL_DESC_EPILOGUE, d.epilogue},
      {MUBLASLT_MATMUL_DESC_BIAS_POINTER, d.bias},
      {MUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE, d.biasBatchStride},
      {MUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, d.aux},
      {MUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, d.auxLd},
      {MUBLASLT_MATMUL_DESC_EPILOGUE_AUX_BATCH_STRIDE, d.auxBatchStride},
      {MUBLASLT_MATMUL_DESC_ALPHA_VECTOR_BATCH_STRIDE,
       d.alphaVectorBatchStride},
      {MUBLASLT_MATMUL_DESC_SM_COUNT_TARGET, d.smCountTarget},
      {MUBLASLT_MATMUL_DESC_A_SCALE_POINTER, d.scaleA.pointer},
      {MUBLASLT_MATMUL_DESC_B_SCALE_POINTER, d.scaleB.pointer},
      {MUBLASLT_MATMUL_DESC_C_SCALE_POINTER, d.scaleC.pointer},
      {MUBLASLT_MATMUL_DESC_D_SCALE_POINTER, d.scaleD.pointer},
      {MUBLASLT_MATMUL_DESC_AMAX_D_POINTER, d.amaxD},
      {MUBLASLT_MATMUL_DESC_EPILOGUE_AUX_DATA_TYPE, d.auxType},
      {MUBLASLT_MATMUL_DESC_EPILOGUE_AUX_SCALE_POINTER, d.scaleAux.pointer},
      {MUBLASLT_MATMUL_DESC_EPILOGUE_AUX_AMAX_POINTER, d.amaxAux},
      {MUBLASLT_MATMUL_DESC_FAST_ACCUM, d.fastAccum},
      {MUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, d.biasType},
      {MUBLASLT_MATMUL_DESC_A_SCALE_MODE, d.scaleA.mode},
      {MUBLASLT_MATMUL_DESC_B_SCALE_MODE, d.scaleB.mode},
      {MUBLASLT_MATMUL_DESC_C_SCALE_MODE, d.scaleC.mode},
      {MUBLASLT_MATMUL_DESC_D_SCALE_MODE, d.scaleD.mode},
      {MUBLASLT_MATMUL_DESC_EPILOGUE_AUX_SCALE_MODE, d.scaleAux.mode},
      {MUBLASLT_MATMUL_DESC_D_OUT_SCALE_POINTER, d.scaleOut.pointer},
      {MUBLASLT_MATMUL_DESC_D_OUT_SCALE_MODE, d.scaleOut.mode},
      {MUBLASLT_MATMUL_DESC_EMULATION_DESCRIPTOR, d.emulation},
      {MUBLASLT_MATMUL_DESC_ALPHA_BATCH_STRIDE, d.alphaBatchStride},
      {MUBLASLT_MATMUL_DESC_BETA_BATCH_STRIDE, d.betaBatchStride},
      {MUBLASLT_MATMUL_DESC_EXT_GELU_FORM, d.geluForm},
      {MUBLASLT_MATMUL_DESC_EXT_FROZEN_A, d.frozenToken},
  };
  return find(fields, attribute);
}

Field fieldOf(mublasLtMatrixLayoutStruct &layout, int attribute) {
  const Field fields[] = {
      {MUBLASLT_MATRIX_LAYOUT_TYPE, layout.type},
      {MUBLASLT_MATRIX_LAYOUT_ORDER, layout.order},
      {MUBLASLT_MATRIX_LAYOUT_ROWS, layout.rows},
      {MUBLASLT_MATRIX_LAYOUT_COLS, layout.cols},
      {MUBLASLT_MATRIX_LAYOUT_LD, layout.ld},
      {MUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, layout.batchCount},
      {MUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, layout.batchOffset},
      {MUBLASLT_MATRIX_LAYOUT_BATCH_MODE, layout.batchMode},
  };
  return find(fields, attribute);
}

Field fieldOf(mublasLtMatmulPreferenceStruct &preference, int attribute) {
  const Field fields[] = {
      {MUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, preference.maxWorkspaceBytes},
      {MUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, preference.alignmentA},
      {MUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, preference.alignmentB},
      {MUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, preference.alignmentC},
      {MUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, preference.alignmentD},
  };
  return find(fields, attribute);
}

Field fieldOf(mublasLtEmulationDescOpaque_t &storage, int attribute) {
  auto &d = *std::launder(reinterpret_cast<EmulationDescriptor *>(&storage));
  const Field fields[] = {
      {MUBLASLT_EMULATION_DESC_STRATEGY, d.strategy},
      {MUBLASLT_EMULATION_DESC_SPECIAL_VALUES_SUPPORT, d.specialValues},
      {MUBLASLT_EMULATION_DESC_FIXEDPOINT_MANTISSA_CONTROL, d.mantissaControl},
      {MUBLASLT_EMULATION_DESC_FIXEDPOINT_MAX_MANTISSA_BIT_COUNT,
       d.maxMantissaBits},
      {MUBLASLT_EMULATION_DESC_FIXEDPOINT_MANTISSA_BIT_OFFSET,
       d.mantissaBitOffset},
      {MUBLASLT_EMULATION_DESC_FIXEDPOINT_MANTISSA_BIT_COUNT_POINTER,
       d.mantissaBitCount},
  };
  return find(fields, attribute);
}

template <class Descriptor>
mublasStatus_t set(Descriptor *descriptor, int attribute, const void *buffer,
                   size_t size) {
  if (descriptorWatcher)
    descriptorWatcher(descriptor);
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
  if (descriptorWatcher)
    descriptorWatcher(descriptor);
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

mublasStatus_t mublasLtMatrixLayoutCreate(mublasLtMatrixLayout_t *layout,
                                          musaDataType_t type, uint64_t rows,
                                          uint64_t cols, int64_t ld) {
  return create(layout, {uint32_t(type), rows, cols, ld});
}

mublasStatus_t
mublasLtMatmulPreferenceCreate(mublasLtMatmulPreference_t *pref) {
  return create(pref);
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

// Every kind of descriptor has a Destroy, a SetAttribute and a GetAttribute.
#define DEFINE_FUNCTIONS(Kind, Attribute)                                      \
  mublasStatus_t Kind##Destroy(Kind##_t desc) { return destroy(desc); }        \
  mublasStatus_t Kind##SetAttribute(Kind##_t desc, Attribute attr,             \
                                    const void *buf, size_t size) {            \
    return set(desc, attr, buf, size);                                         \
  }                                                                            \
  mublasStatus_t Kind##GetAttribute(Kind##_t desc, Attribute attr, void *buf,  \
                                    size_t size, size_t *written) {            \
    return get(desc, attr, buf, size, written);                                \
  }

DEFINE_FUNCTIONS(mublasLtMatmulDesc, mublasLtMatmulDescAttributes_t)
DEFINE_FUNCTIONS(mublasLtMatrixLayout, mublasLtMatrixLayoutAttribute_t)
DEFINE_FUNCTIONS(mublasLtMatmulPreference, mublasLtMatmulPreferenceAttributes_t)
DEFINE_FUNCTIONS(mublasLtEmulationDesc, mublasLtEmulationDescAttributes_t)
