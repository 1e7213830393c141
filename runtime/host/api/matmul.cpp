// The matmul and the heuristic query.
#include "api/descriptors.h"
#include "api/simulation.h"
#include "products/products.h"

#include <exception>
#include <new>

using namespace mublaslt::host;

namespace {

// "mublas", then the version of an algorithm descriptor's format.
constexpr uint64_t kAlgorithmFormat = 0x6d75626c61730001;

thread_local const char *lastError = "";

mublasLtMatmulAlgo_t encode(const Algorithm &algorithm, bool isPreferred) {
  return {{kAlgorithmFormat, uint64_t(algorithm.engine), algorithm.swapped,
           algorithm.smallBlocks, isPreferred}};
}

Algorithm decode(const mublasLtMatmulAlgo_t &algo) {
  require(algo.data[0] == kAlgorithmFormat &&
              algo.data[1] <= uint64_t(Engine::Loops),
          "the algorithm is not one of this library's");
  return {Engine(algo.data[1]), algo.data[2] != 0, algo.data[3] != 0};
}

mublasStatus_t fail(mublasStatus_t status, const char *reason) {
  lastError = reason;
  return status;
}

template <class Body>
mublasStatus_t guarded(mublasLtHandle_t handle, const Body &body) {
  if (!handle)
    return fail(MUBLAS_STATUS_NOT_INITIALIZED, "the handle is NULL");
  try {
    body();
    return MUBLAS_STATUS_SUCCESS;
  } catch (const Failure &failure) {
    if (failure.kind == Failure::Execution)
      return fail(MUBLAS_STATUS_EXECUTION_FAILED, failure.reason);
    return fail(failure.kind == Failure::Invalid ? MUBLAS_STATUS_INVALID_VALUE
                                                 : MUBLAS_STATUS_NOT_SUPPORTED,
                failure.reason);
  } catch (const std::bad_alloc &) {
    return fail(MUBLAS_STATUS_ALLOC_FAILED,
                "there is no memory for a copy of an operand");
  } catch (const std::exception &) {
    return fail(MUBLAS_STATUS_EXECUTION_FAILED,
                "the system refused a thread or a lock");
  }
}

} // namespace

mublasStatus_t
mublasLtMatmul(mublasLtHandle_t handle, mublasLtMatmulDesc_t desc,
               const void *alpha, const void *A, mublasLtMatrixLayout_t Adesc,
               const void *B, mublasLtMatrixLayout_t Bdesc, const void *beta,
               const void *C, mublasLtMatrixLayout_t Cdesc, void *D,
               mublasLtMatrixLayout_t Ddesc, const mublasLtMatmulAlgo_t *algo,
               void *workspace, size_t workspaceSize, musaStream_t) {
  return guarded(handle, [&] {
    Problem problem = problemOf(
        {desc, Adesc, Bdesc, Cdesc, Ddesc, true, alpha, A, B, beta, C, D});
    if (handle->simulatesDevice) {
      refuseExtensions(problem);
      simulateFaults(problem);
    }
    Algorithm algorithm = {};
    if (algo) {
      algorithm = decode(*algo);
      requireSupported(
          canRun(algorithm, problem),
          "the algorithm does not suit these types, or its library is missing");
      require(workspaceBytes(algorithm, problem) <=
                  (workspace ? workspaceSize : 0),
              "the workspace is smaller than the algorithm needs");
    }
    if (!handle->onlyChecks)
      run(problem, algo ? &algorithm : nullptr, algo ? workspace : nullptr);
  });
}

mublasStatus_t mublasLtMatmulAlgoGetHeuristic(
    mublasLtHandle_t handle, mublasLtMatmulDesc_t desc,
    mublasLtMatrixLayout_t Adesc, mublasLtMatrixLayout_t Bdesc,
    mublasLtMatrixLayout_t Cdesc, mublasLtMatrixLayout_t Ddesc,
    mublasLtMatmulPreference_t preference, int requested,
    mublasLtMatmulHeuristicResult_t results[], int *returned) {
  return guarded(handle, [&] {
    require(preference && results && returned && requested > 0,
            "the query needs a preference and room for a result");
    *returned = 0;
    Problem problem = problemOf({desc, Adesc, Bdesc, Cdesc, Ddesc});
    if (handle->simulatesDevice)
      refuseExtensions(problem);
    // Listing the others may load libraries that the first does not need.
    bool onlyFirst = requested == 1 || handle->simulatesDevice;
    const std::vector<Algorithm> candidates =
        onlyFirst ? std::vector{firstCandidate(problem, problem.product)}
                  : candidatesFor(problem);
    const Algorithm preferred = preferredAlgorithm(problem, problem.product);
    for (const Algorithm &algorithm : candidates) {
      size_t bytes = workspaceBytes(algorithm, problem);
      if (*returned == requested || bytes > preference->maxWorkspaceBytes)
        continue;
      mublasLtMatmulHeuristicResult_t &result = results[(*returned)++];
      result.algo = encode(algorithm, algorithm == preferred);
      result.workspaceSize = bytes;
      result.wavesCount = 1;
      if (!handle->simulatesDevice) // The device leaves it unwritten.
        result.state = MUBLAS_STATUS_SUCCESS;
    }
  });
}

mublasStatus_t mublasLtExtSimulateDevice(mublasLtHandle_t handle) {
  return guarded(handle, [&] { handle->simulatesDevice = true; });
}

int mublasLtExtIsPreferred(const mublasLtMatmulAlgo_t *algo) {
  return algo && algo->data[4];
}

const char *mublasLtExtLastError(void) { return lastError; }
