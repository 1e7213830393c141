// The peer that calls cuBLASLt itself: y = gelu(x @ w.T + bias) in bf16, with
// kept descriptors and the heuristic's first candidate.
#include <cstdint>
#include <cublasLt.h>
#include <cuda_runtime_api.h>
#include <memory>

namespace {

constexpr uint64_t workspaceBytes = 32 << 20;

struct Plan {
  ~Plan() {
    for (cublasLtMatrixLayout_t layout : {x, w, y})
      cublasLtMatrixLayoutDestroy(layout);
    cublasLtMatmulPreferenceDestroy(preference);
    cublasLtMatmulDescDestroy(operation);
    cublasLtDestroy(handle);
    cudaFree(workspace);
  }

  template <typename Value>
  cublasStatus_t set(cublasLtMatmulDescAttributes_t attribute, Value value) {
    return cublasLtMatmulDescSetAttribute(operation, attribute, &value,
                                          sizeof value);
  }

  cublasLtHandle_t handle = nullptr;
  cublasLtMatmulDesc_t operation = nullptr;
  cublasLtMatmulPreference_t preference = nullptr;
  cublasLtMatrixLayout_t x = nullptr, w = nullptr, y = nullptr;
  cublasLtMatmulHeuristicResult_t first = {};
  void *workspace = nullptr;
};

} // namespace

// Null on failure. The library is column-major, so it computes y.T = w @ x.T.
extern "C" void *direct_create(int64_t m, int64_t n, int64_t k) {
  auto plan = std::make_unique<Plan>();
  int found = 0;
  const bool failed =
      cudaMalloc(&plan->workspace, workspaceBytes) ||
      cublasLtCreate(&plan->handle) ||
      cublasLtMatmulDescCreate(&plan->operation, CUBLAS_COMPUTE_32F,
                               CUDA_R_32F) ||
      plan->set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T) ||
      plan->set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_GELU_BIAS) ||
      plan->set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, plan->workspace) ||
      cublasLtMatrixLayoutCreate(&plan->w, CUDA_R_16BF, k, n, k) ||
      cublasLtMatrixLayoutCreate(&plan->x, CUDA_R_16BF, k, m, k) ||
      cublasLtMatrixLayoutCreate(&plan->y, CUDA_R_16BF, n, m, n) ||
      cublasLtMatmulPreferenceCreate(&plan->preference) ||
      cublasLtMatmulPreferenceSetAttribute(
          plan->preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
          &workspaceBytes, sizeof workspaceBytes) ||
      cublasLtMatmulAlgoGetHeuristic(plan->handle, plan->operation, plan->w,
                                     plan->x, plan->y, plan->y,
                                     plan->preference, 1, &plan->first, &found);
  return failed || found == 0 ? nullptr : plan.release();
}

// Returns the library's status.
extern "C" int direct_run(void *opaque, const void *x, const void *w,
                          const void *bias, void *y, void *stream) {
  Plan &plan = *static_cast<Plan *>(opaque);
  const float one = 1, zero = 0;
  if (const int status = plan.set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias))
    return status;
  return cublasLtMatmul(plan.handle, plan.operation, &one, w, plan.w, x, plan.x,
                        &zero, y, plan.y, y, plan.y, &plan.first.algo,
                        plan.workspace, workspaceBytes,
                        static_cast<cudaStream_t>(stream));
}

extern "C" void direct_destroy(void *plan) { delete static_cast<Plan *>(plan); }
