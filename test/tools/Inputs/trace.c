/* Preloaded, it prints each call of these functions of the MUSA SDK. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mublasLt.h>
#include <musa_runtime.h>
#include <stdio.h>

#define TRACED(name, stream, ...)                                              \
  (fprintf(stderr, "%s %p\n", #name, (void *)(stream)),                        \
   ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))(__VA_ARGS__))

musaError_t musaStreamSynchronize(musaStream_t stream) {
  return TRACED(musaStreamSynchronize, stream, stream);
}

musaError_t musaEventSynchronize(musaEvent_t event) {
  return TRACED(musaEventSynchronize, NULL, event);
}

musaError_t musaMalloc(void **data, size_t bytes) {
  return TRACED(musaMalloc, NULL, data, bytes);
}

musaError_t musaFree(void *data) { return TRACED(musaFree, NULL, data); }

musaError_t musaMemcpyAsync(void *to, const void *from, size_t bytes,
                            musaMemcpyKind kind, musaStream_t stream) {
  return TRACED(musaMemcpyAsync, stream, to, from, bytes, kind, stream);
}

mublasStatus_t
mublasLtMatmul(mublasLtHandle_t handle, mublasLtMatmulDesc_t operation,
               const void *alpha, const void *a, mublasLtMatrixLayout_t ofA,
               const void *b, mublasLtMatrixLayout_t ofB, const void *beta,
               const void *c, mublasLtMatrixLayout_t ofC, void *d,
               mublasLtMatrixLayout_t ofD, const mublasLtMatmulAlgo_t *algo,
               void *workspace, size_t bytes, musaStream_t stream) {
  return TRACED(mublasLtMatmul, stream, handle, operation, alpha, a, ofA, b,
                ofB, beta, c, ofC, d, ofD, algo, workspace, bytes, stream);
}
