/* The muBLASLt C API, as our CPU library implements it.
 *
 * This is not the vendor's header, and its numbers are not the vendor's: write
 * against the names. Names that the API reference does not give mirror
 * cuBLASLt's. Matrices are column-major; D is m x n, and op(A) is m x k.
 * Every call has finished when it returns, and "device" memory is host memory.
 */
#pragma once

#include <musa_runtime.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum mublasStatus_t {
  MUBLAS_STATUS_SUCCESS = 0,
  MUBLAS_STATUS_NOT_INITIALIZED = 1,
  MUBLAS_STATUS_ALLOC_FAILED = 3,
  MUBLAS_STATUS_INVALID_VALUE = 7,
  MUBLAS_STATUS_NOT_SUPPORTED = 8,
  MUBLAS_STATUS_ARCH_MISMATCH = 9,
  MUBLAS_STATUS_EXECUTION_FAILED = 13,
} mublasStatus_t;

typedef enum mublasOperation_t {
  MUBLAS_OP_N = 111,
  MUBLAS_OP_T = 112,
  MUBLAS_OP_C = 113,
} mublasOperation_t;

/* The part of D that is written, diagonal included. The rest is left alone. */
typedef enum mublasFillMode_t {
  MUBLAS_FILL_MODE_UPPER = 121,
  MUBLAS_FILL_MODE_LOWER = 122,
  MUBLAS_FILL_MODE_FULL = 123,
} mublasFillMode_t;

typedef enum mublasComputeType_t {
  MUBLAS_COMPUTE_16F = 64,
  MUBLAS_COMPUTE_16F_PEDANTIC = 65,
  MUBLAS_COMPUTE_32F = 68,
  MUBLAS_COMPUTE_32F_PEDANTIC = 69,
  MUBLAS_COMPUTE_64F = 70,
  MUBLAS_COMPUTE_64F_PEDANTIC = 71,
  MUBLAS_COMPUTE_32I = 72,
  MUBLAS_COMPUTE_32I_PEDANTIC = 73,
  MUBLAS_COMPUTE_32F_FAST_16F = 74,
  MUBLAS_COMPUTE_32F_FAST_16BF = 75,
  MUBLAS_COMPUTE_32F_FAST_TF32 = 77,
  MUBLAS_COMPUTE_32F_EMULATED_16BFX9 = 78,
  MUBLAS_COMPUTE_64F_EMULATED_FIXEDPOINT = 79,
} mublasComputeType_t;

/* A vector holds one value per row of D. */
typedef enum mublasLtPointerMode_t {
  MUBLASLT_POINTER_MODE_HOST = 0,
  MUBLASLT_POINTER_MODE_DEVICE = 1,
  MUBLASLT_POINTER_MODE_DEVICE_VECTOR = 2,
  MUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_ZERO = 3,
  MUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_HOST = 4,
} mublasLtPointerMode_t;

/* ReLU's aux is a bit mask, whose leading dimension and batch stride count bits
 * and are multiples of 128. GELU's is its input; they are multiples of 8. */
typedef enum mublasLtEpilogue_t {
  MUBLASLT_EPILOGUE_DEFAULT = 1,
  MUBLASLT_EPILOGUE_RELU = 2,
  MUBLASLT_EPILOGUE_BIAS = 4,
  MUBLASLT_EPILOGUE_RELU_BIAS = 6,
  MUBLASLT_EPILOGUE_GELU = 32,
  MUBLASLT_EPILOGUE_GELU_BIAS = 36,
  MUBLASLT_EPILOGUE_RELU_AUX = 130,
  MUBLASLT_EPILOGUE_RELU_AUX_BIAS = 134,
  MUBLASLT_EPILOGUE_DRELU = 136,
  MUBLASLT_EPILOGUE_DRELU_BGRAD = 152,
  MUBLASLT_EPILOGUE_GELU_AUX = 160,
  MUBLASLT_EPILOGUE_GELU_AUX_BIAS = 164,
  MUBLASLT_EPILOGUE_DGELU = 192,
  MUBLASLT_EPILOGUE_DGELU_BGRAD = 208,
  MUBLASLT_EPILOGUE_BGRADA = 256,
  MUBLASLT_EPILOGUE_BGRADB = 512,
} mublasLtEpilogue_t;

/* The scales' layouts are cuBLASLt's; docs/host-library.md gives them. */
typedef enum mublasLtMatmulMatrixScale_t {
  MUBLASLT_MATMUL_MATRIX_SCALE_SCALAR_32F = 0,
  MUBLASLT_MATMUL_MATRIX_SCALE_VEC16_UE4M3 = 1,
  MUBLASLT_MATMUL_MATRIX_SCALE_VEC32_UE8M0 = 2,
  MUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F = 3,
  MUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F = 4,
  MUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F = 5,
} mublasLtMatmulMatrixScale_t;

/* Pointers are passed as pointers, strides and leading dimensions as int64_t,
 * FAST_ACCUM as int8_t, and everything else in 32 bits. */
typedef enum mublasLtMatmulDescAttributes_t {
  MUBLASLT_MATMUL_DESC_COMPUTE_TYPE = 0,
  MUBLASLT_MATMUL_DESC_SCALE_TYPE = 1,
  MUBLASLT_MATMUL_DESC_POINTER_MODE = 2,
  MUBLASLT_MATMUL_DESC_TRANSA = 3,
  MUBLASLT_MATMUL_DESC_TRANSB = 4,
  MUBLASLT_MATMUL_DESC_TRANSC = 5,
  MUBLASLT_MATMUL_DESC_FILL_MODE = 6,
  MUBLASLT_MATMUL_DESC_EPILOGUE = 7,
  MUBLASLT_MATMUL_DESC_BIAS_POINTER = 8,
  MUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE = 10,
  MUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER = 11,
  MUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD = 12,
  MUBLASLT_MATMUL_DESC_EPILOGUE_AUX_BATCH_STRIDE = 13,
  MUBLASLT_MATMUL_DESC_ALPHA_VECTOR_BATCH_STRIDE = 14,
  MUBLASLT_MATMUL_DESC_SM_COUNT_TARGET = 15,
  MUBLASLT_MATMUL_DESC_A_SCALE_POINTER = 17,
  MUBLASLT_MATMUL_DESC_B_SCALE_POINTER = 18,
  MUBLASLT_MATMUL_DESC_C_SCALE_POINTER = 19,
  MUBLASLT_MATMUL_DESC_D_SCALE_POINTER = 20,
  MUBLASLT_MATMUL_DESC_AMAX_D_POINTER = 21,
  MUBLASLT_MATMUL_DESC_EPILOGUE_AUX_DATA_TYPE = 22,
  MUBLASLT_MATMUL_DESC_EPILOGUE_AUX_SCALE_POINTER = 23,
  MUBLASLT_MATMUL_DESC_EPILOGUE_AUX_AMAX_POINTER = 24,
  MUBLASLT_MATMUL_DESC_FAST_ACCUM = 25,
  MUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE = 26,
  MUBLASLT_MATMUL_DESC_A_SCALE_MODE = 31,
  MUBLASLT_MATMUL_DESC_B_SCALE_MODE = 32,
  MUBLASLT_MATMUL_DESC_C_SCALE_MODE = 33,
  MUBLASLT_MATMUL_DESC_D_SCALE_MODE = 34,
  MUBLASLT_MATMUL_DESC_EPILOGUE_AUX_SCALE_MODE = 35,
  MUBLASLT_MATMUL_DESC_D_OUT_SCALE_POINTER = 36,
  MUBLASLT_MATMUL_DESC_D_OUT_SCALE_MODE = 37,
  MUBLASLT_MATMUL_DESC_EMULATION_DESCRIPTOR = 38,
  MUBLASLT_MATMUL_DESC_ALPHA_BATCH_STRIDE = 39,
  MUBLASLT_MATMUL_DESC_BETA_BATCH_STRIDE = 40,
  /* BEGIN EXTENSIONS */
  /* int32_t, a mublasLtExtGeluForm_t; erf by default. */
  MUBLASLT_MATMUL_DESC_EXT_GELU_FORM = 100,
  /* int64_t. A token other than 0 promises that the data at A's address never
   * changes, so it may be packed once. Descriptors with one token share their
   * packed copies, which last as long as a descriptor uses them. */
  MUBLASLT_MATMUL_DESC_EXT_FROZEN_A = 101,
  /* END EXTENSIONS */
} mublasLtMatmulDescAttributes_t;

typedef enum mublasLtEmulationDescAttributes_t {
  MUBLASLT_EMULATION_DESC_STRATEGY = 0,
  MUBLASLT_EMULATION_DESC_SPECIAL_VALUES_SUPPORT = 1,
  MUBLASLT_EMULATION_DESC_FIXEDPOINT_MANTISSA_CONTROL = 2,
  MUBLASLT_EMULATION_DESC_FIXEDPOINT_MAX_MANTISSA_BIT_COUNT = 3,
  MUBLASLT_EMULATION_DESC_FIXEDPOINT_MANTISSA_BIT_OFFSET = 4,
  MUBLASLT_EMULATION_DESC_FIXEDPOINT_MANTISSA_BIT_COUNT_POINTER = 5,
} mublasLtEmulationDescAttributes_t;

typedef enum mublasLtOrder_t {
  MUBLASLT_ORDER_COL = 0,
  MUBLASLT_ORDER_ROW = 1,
} mublasLtOrder_t;

typedef enum mublasLtMatrixLayoutAttribute_t {
  MUBLASLT_MATRIX_LAYOUT_TYPE = 0,                 /* uint32_t */
  MUBLASLT_MATRIX_LAYOUT_ORDER = 1,                /* int32_t */
  MUBLASLT_MATRIX_LAYOUT_ROWS = 2,                 /* uint64_t */
  MUBLASLT_MATRIX_LAYOUT_COLS = 3,                 /* uint64_t */
  MUBLASLT_MATRIX_LAYOUT_LD = 4,                   /* int64_t */
  MUBLASLT_MATRIX_LAYOUT_BATCH_COUNT = 5,          /* int32_t */
  MUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET = 6, /* int64_t, in elements */
  /* BEGIN EXTENSIONS */
  MUBLASLT_MATRIX_LAYOUT_BATCH_MODE = 100, /* uint32_t, a mublasLtBatchMode_t */
  /* END EXTENSIONS */
} mublasLtMatrixLayoutAttribute_t;

typedef enum mublasLtMatmulPreferenceAttributes_t {
  MUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES = 1,   /* uint64_t */
  MUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES = 5, /* uint32_t, like the rest */
  MUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES = 6,
  MUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES = 7,
  MUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES = 8,
} mublasLtMatmulPreferenceAttributes_t;

typedef struct mublasLtContext *mublasLtHandle_t;
typedef struct mublasLtMatmulDescStruct *mublasLtMatmulDesc_t;
typedef struct mublasLtMatrixLayoutStruct *mublasLtMatrixLayout_t;
typedef struct mublasLtMatmulPreferenceStruct *mublasLtMatmulPreference_t;

typedef struct {
  uint64_t data[8];
} mublasLtEmulationDescOpaque_t;
typedef mublasLtEmulationDescOpaque_t *mublasLtEmulationDesc_t;

/* Plain data: it may be saved, and used again with the same library version. */
typedef struct {
  uint64_t data[8];
} mublasLtMatmulAlgo_t;

typedef struct {
  mublasLtMatmulAlgo_t algo;
  size_t workspaceSize;
  mublasStatus_t state;
  float wavesCount;
  int reserved[4];
} mublasLtMatmulHeuristicResult_t;

mublasStatus_t mublasLtCreate(mublasLtHandle_t *lightHandle);
mublasStatus_t mublasLtDestroy(mublasLtHandle_t lightHandle);
size_t mublasLtGetVersion(void);
const char *mublasLtGetStatusName(mublasStatus_t status);
const char *mublasLtGetStatusString(mublasStatus_t status);

mublasStatus_t mublasLtMatmulDescCreate(mublasLtMatmulDesc_t *matmulDesc,
                                        mublasComputeType_t computeType,
                                        musaDataType_t scaleType);
mublasStatus_t mublasLtMatmulDescDestroy(mublasLtMatmulDesc_t matmulDesc);
mublasStatus_t
mublasLtMatmulDescSetAttribute(mublasLtMatmulDesc_t matmulDesc,
                               mublasLtMatmulDescAttributes_t attr,
                               const void *buf, size_t sizeInBytes);
mublasStatus_t
mublasLtMatmulDescGetAttribute(mublasLtMatmulDesc_t matmulDesc,
                               mublasLtMatmulDescAttributes_t attr, void *buf,
                               size_t sizeInBytes, size_t *sizeWritten);

mublasStatus_t mublasLtMatrixLayoutCreate(mublasLtMatrixLayout_t *matLayout,
                                          musaDataType_t type, uint64_t rows,
                                          uint64_t cols, int64_t ld);
mublasStatus_t mublasLtMatrixLayoutDestroy(mublasLtMatrixLayout_t matLayout);
mublasStatus_t
mublasLtMatrixLayoutSetAttribute(mublasLtMatrixLayout_t matLayout,
                                 mublasLtMatrixLayoutAttribute_t attr,
                                 const void *buf, size_t sizeInBytes);
mublasStatus_t mublasLtMatrixLayoutGetAttribute(
    mublasLtMatrixLayout_t matLayout, mublasLtMatrixLayoutAttribute_t attr,
    void *buf, size_t sizeInBytes, size_t *sizeWritten);

mublasStatus_t mublasLtMatmulPreferenceCreate(mublasLtMatmulPreference_t *pref);
mublasStatus_t mublasLtMatmulPreferenceDestroy(mublasLtMatmulPreference_t pref);
mublasStatus_t
mublasLtMatmulPreferenceSetAttribute(mublasLtMatmulPreference_t pref,
                                     mublasLtMatmulPreferenceAttributes_t attr,
                                     const void *buf, size_t sizeInBytes);
mublasStatus_t mublasLtMatmulPreferenceGetAttribute(
    mublasLtMatmulPreference_t pref, mublasLtMatmulPreferenceAttributes_t attr,
    void *buf, size_t sizeInBytes, size_t *sizeWritten);

mublasStatus_t
mublasLtEmulationDescInit_internal(mublasLtEmulationDesc_t emulationDesc,
                                   size_t size);
static inline mublasStatus_t
mublasLtEmulationDescInit(mublasLtEmulationDesc_t emulationDesc) {
  return mublasLtEmulationDescInit_internal(emulationDesc,
                                            sizeof(*emulationDesc));
}
mublasStatus_t
mublasLtEmulationDescCreate(mublasLtEmulationDesc_t *emulationDesc);
mublasStatus_t
mublasLtEmulationDescDestroy(mublasLtEmulationDesc_t emulationDesc);
mublasStatus_t
mublasLtEmulationDescSetAttribute(mublasLtEmulationDesc_t emulationDesc,
                                  mublasLtEmulationDescAttributes_t attr,
                                  const void *buf, size_t sizeInBytes);
mublasStatus_t
mublasLtEmulationDescGetAttribute(mublasLtEmulationDesc_t emulationDesc,
                                  mublasLtEmulationDescAttributes_t attr,
                                  void *buf, size_t sizeInBytes,
                                  size_t *sizeWritten);

/* Lists algorithms, the likely fastest first. It reads no data. */
mublasStatus_t mublasLtMatmulAlgoGetHeuristic(
    mublasLtHandle_t lightHandle, mublasLtMatmulDesc_t operationDesc,
    mublasLtMatrixLayout_t Adesc, mublasLtMatrixLayout_t Bdesc,
    mublasLtMatrixLayout_t Cdesc, mublasLtMatrixLayout_t Ddesc,
    mublasLtMatmulPreference_t preference, int requestedAlgoCount,
    mublasLtMatmulHeuristicResult_t heuristicResultsArray[],
    int *returnAlgoCount);

/* `algo` may be NULL. Where beta is 0, C is not read and may be NULL. Threads
 * may share a handle, and descriptors that none of them changes. */
mublasStatus_t mublasLtMatmul(mublasLtHandle_t lightHandle,
                              mublasLtMatmulDesc_t computeDesc,
                              const void *alpha, const void *A,
                              mublasLtMatrixLayout_t Adesc, const void *B,
                              mublasLtMatrixLayout_t Bdesc, const void *beta,
                              const void *C, mublasLtMatrixLayout_t Cdesc,
                              void *D, mublasLtMatrixLayout_t Ddesc,
                              const mublasLtMatmulAlgo_t *algo, void *workspace,
                              size_t workspaceSizeInBytes, musaStream_t stream);

/* BEGIN EXTENSIONS */
/* The API reference has none of the names between such markers. */
#define MUBLASLT_HOST_EXTENSIONS 1

/* As in cuBLASLt, whose names these have. With a pointer array, the matrix's
 * argument is a table of each entry's address. The epilogue must be the
 * default, and there may be no scale. */
typedef enum mublasLtBatchMode_t {
  MUBLASLT_BATCH_MODE_STRIDED = 0,
  MUBLASLT_BATCH_MODE_POINTER_ARRAY = 1,
} mublasLtBatchMode_t;

typedef enum mublasLtExtGeluForm_t {
  MUBLASLT_EXT_GELU_ERF = 0,
  MUBLASLT_EXT_GELU_TANH = 1,
} mublasLtExtGeluForm_t;

/* Makes a handle behave as muBLASLt 1.12 is reported to on an M1000, faults
 * included. It then refuses descriptors that use an extension. */
mublasStatus_t mublasLtExtSimulateDevice(mublasLtHandle_t lightHandle);

/* 1 for the result of a heuristic query that is probably fastest. That need not
 * be the first, since the results keep their order from release to release. */
int mublasLtExtIsPreferred(const mublasLtMatmulAlgo_t *algo);

/* Why this thread's last failed matmul or heuristic query failed. */
const char *mublasLtExtLastError(void);

/* The kernels and libraries in use, such as "avx2, oneDNN 3.2.0". */
const char *mublasLtExtDescription(void);

/* Calls `body` on ranges that cover [0, items), on the library's thread pool.
 * Ranges start at multiples of `grain`. Safe from any thread, nested, and after
 * a fork. */
void mublasLtExtParallelFor(int64_t items, int64_t grain,
                            void (*body)(void *context, int64_t begin,
                                         int64_t end),
                            void *context);
/* END EXTENSIONS */

#ifdef __cplusplus
}
#endif
