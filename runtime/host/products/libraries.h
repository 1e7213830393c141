// oneDNN and OpenBLAS, opened on first use. Either may be missing.
#pragma once

#include "core/types.h"

#include <algorithm>

#ifdef MUBLASLT_ONEDNN_PATH
#include <oneapi/dnnl/dnnl.h>

// clang-format off
#define MUBLASLT_ONEDNN_FUNCTIONS(X)                                           \
  X(version) X(get_effective_cpu_isa) X(engine_create) X(gemm_s8s8s32)         \
  X(stream_create) X(stream_wait) X(stream_destroy)                            \
  X(memory_desc_create_with_strides) X(memory_desc_get_size)                   \
  X(memory_desc_destroy) X(memory_create) X(memory_destroy)                    \
  X(primitive_attr_create) X(primitive_attr_set_scratchpad_mode)               \
  X(primitive_attr_set_fpmath_mode) X(primitive_attr_destroy)                  \
  X(matmul_primitive_desc_create) X(primitive_desc_query_md)                   \
  X(primitive_desc_destroy)                                                    \
  X(primitive_create) X(primitive_execute) X(primitive_destroy)
// clang-format on
#endif

namespace mublaslt::host {

struct OneDnn {
  int major, minor, patch;
  bool hasVnni; // Without it, int8 sums saturate unless values are small.
  bool hasBf16;
#ifdef MUBLASLT_ONEDNN_PATH
  dnnl_engine_t engine;
#define X(name) decltype(&dnnl_##name) name;
  MUBLASLT_ONEDNN_FUNCTIONS(X)
#undef X
#endif
};

// CBLAS with 32-bit sizes, held to one thread: the tiles are what is shared
// out.
struct Blas {
  template <class T>
  using Gemm = void (*)(int order, int transposeA, int transposeB, int m, int n,
                        int k, T alpha, const T *a, int lda, const T *b,
                        int ldb, T beta, T *c, int ldc);
  Gemm<float> sgemm;
  Gemm<double> dgemm;
  // It has buffers for only so many calls at once, and exits if it runs out.
  int mostCallers;
};

// An operand as a BLAS wants it: lines that are rows of a matrix, or columns.
struct BlasLayout {
  BlasLayout(const Operand &operand, Index lines, Index depth)
      : linesAreRows(operand.step == 1 &&
                     (lines == 1 || operand.line >= depth)),
        leading(linesAreRows ? std::max(operand.line, depth)
                             : std::max(operand.step, lines)) {}

  bool linesAreRows;
  Index leading;
};

const OneDnn *oneDnn();
const Blas *blas();

} // namespace mublaslt::host
