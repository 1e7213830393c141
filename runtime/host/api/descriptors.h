// What the API's handles point to. Each field has the size that the API gives
// its attribute, and its default.
#pragma once

#include "core/problem.h"

#include <mublasLt.h>

struct mublasLtContext {
  bool simulatesDevice = false;
  // A matmul gives its status and computes nothing, as when a device queues it.
  bool onlyChecks = false;
};

struct mublasLtMatrixLayoutStruct {
  uint32_t type;
  uint64_t rows, cols;
  int64_t ld;
  int32_t order = MUBLASLT_ORDER_COL;
  int32_t batchCount = 1;
  int64_t batchOffset = 0;
  uint32_t batchMode = MUBLASLT_BATCH_MODE_STRIDED;
};

struct mublasLtMatmulPreferenceStruct {
  uint64_t maxWorkspaceBytes = 0;
  // Every algorithm takes any alignment, so these rule none out.
  uint32_t alignmentA = 256, alignmentB = 256, alignmentC = 256,
           alignmentD = 256;
};

struct mublasLtMatmulDescStruct {
  struct Scale {
    void *pointer = nullptr;
    int32_t mode = MUBLASLT_MATMUL_MATRIX_SCALE_SCALAR_32F;
  };

  int32_t computeType, scaleType;
  int32_t pointerMode = MUBLASLT_POINTER_MODE_HOST;
  int32_t transA = MUBLAS_OP_N, transB = MUBLAS_OP_N, transC = MUBLAS_OP_N;
  int32_t fillMode = MUBLAS_FILL_MODE_FULL;
  uint32_t epilogue = MUBLASLT_EPILOGUE_DEFAULT;
  void *bias = nullptr, *aux = nullptr;
  int64_t biasBatchStride = 0, auxLd = 0, auxBatchStride = 0;
  int32_t biasType = -1, auxType = -1;
  int64_t alphaVectorBatchStride = 0, alphaBatchStride = 0, betaBatchStride = 0;
  int32_t smCountTarget = 0;
  int8_t fastAccum = 0;
  Scale scaleA, scaleB, scaleC, scaleD, scaleAux, scaleOut;
  void *amaxD = nullptr, *amaxAux = nullptr;
  mublasLtEmulationDesc_t emulation = nullptr;
  int32_t geluForm = MUBLASLT_EXT_GELU_ERF;
  int64_t frozenToken = 0;

  mublaslt::host::Memo memo;
};

namespace mublaslt::host {

// Lives in a mublasLtEmulationDescOpaque_t.
struct EmulationDescriptor {
  int32_t strategy = MUSA_EMULATION_STRATEGY_DEFAULT;
  int32_t specialValues = MUSA_EMULATION_SPECIAL_VALUES_SUPPORT_DEFAULT;
  int32_t mantissaControl = MUSA_EMULATION_MANTISSA_CONTROL_DYNAMIC;
  int32_t maxMantissaBits = 0, mantissaBitOffset = 0;
  int32_t *mantissaBitCount = nullptr;
};
static_assert(sizeof(EmulationDescriptor) <=
              sizeof(mublasLtEmulationDescOpaque_t));

// If set, it is told of each descriptor that is changed or destroyed.
extern void (*descriptorWatcher)(const void *descriptor);

// The arguments of a matmul. A heuristic query has only the descriptors.
struct Call {
  mublasLtMatmulDesc_t operation;
  mublasLtMatrixLayout_t layoutA, layoutB, layoutC, layoutD;
  bool hasData = false;
  const void *alpha = nullptr, *a = nullptr, *b = nullptr, *beta = nullptr,
             *c = nullptr;
  void *d = nullptr;
};

// Throws a Failure if the call is invalid or not supported.
Problem problemOf(const Call &call);

} // namespace mublaslt::host
