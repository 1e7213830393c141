// Both sides of the limits that plans fall back to, on a library that refuses
// large calls. This program's matmul stands in front of the test SDK's.
#include "support/matmul.h"

#include <dlfcn.h>
#include <mublasLt.h>

using namespace mublasltrt;

namespace {

struct {
  int64_t rows, batch;
} limits;

// Returns how many calls the library accepted.
int64_t callsWithin(int64_t rows, int64_t batch, const Matmul &matmul) {
  const FreshCache cache;
  limits = {rows, batch};
  return matmul.check().counter("gemm_calls");
}

// Each part must find its own rows of C and of A's scales.
Matmul tall(int64_t rows) {
  Matmul matmul(f32, rows, 1, 1);
  matmul.operands[role::b].fill(3);
  matmul.input(role::c, f32, {rows, 1});
  matmul.input(role::scaleA, f32, {rows});
  matmul.input(role::bias, f32, {1});
  matmul.attributes = {
      {MUBLASLTRT_ATTR_SCALE_A_MODE, MUBLASLTRT_SCALE_VECTOR},
      {MUBLASLTRT_ATTR_ACTIVATION, MUBLASLTRT_ACTIVATION_RELU}};
  return matmul;
}

} // namespace

__attribute__((visibility("default"))) mublasStatus_t mublasLtMatmul(
    mublasLtHandle_t handle, mublasLtMatmulDesc_t operation, const void *alpha,
    const void *a, mublasLtMatrixLayout_t layoutA, const void *b,
    mublasLtMatrixLayout_t layoutB, const void *beta, const void *c,
    mublasLtMatrixLayout_t layoutC, void *d, mublasLtMatrixLayout_t layoutD,
    const mublasLtMatmulAlgo_t *algorithm, void *workspace,
    size_t workspaceBytes, musaStream_t stream) {
  const auto read = [&](mublasLtMatrixLayoutAttribute_t name, auto value) {
    size_t written = 0;
    CHECK(mublasLtMatrixLayoutGetAttribute(layoutD, name, &value, sizeof value,
                                           &written) == MUBLAS_STATUS_SUCCESS);
    return value;
  };
  if (read(MUBLASLT_MATRIX_LAYOUT_COLS, int64_t()) > limits.rows ||
      read(MUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, int32_t()) > limits.batch)
    return MUBLAS_STATUS_NOT_SUPPORTED;
  return reinterpret_cast<decltype(&mublasLtMatmul)>(
      dlsym(RTLD_NEXT, "mublasLtMatmul"))(
      handle, operation, alpha, a, layoutA, b, layoutB, beta, c, layoutC, d,
      layoutD, algorithm, workspace, workspaceBytes, stream);
}

TEST(call_limits, rows) {
  for (const int64_t most : {32768, 4096}) {
    CHECK_EQUAL(callsWithin(most, 1, tall(most)), 1);
    CHECK_EQUAL(callsWithin(most, 1, tall(most + 1)), 2);
    CHECK_EQUAL(callsWithin(most, 1, tall(2 * most + 3)), 3);
  }
}

TEST(call_limits, batchEntries) {
  for (const auto &[entries, calls] : {std::pair(1024, 1), {1025, 2}}) {
    Matmul matmul(f32, 2, 4, 3, {entries});
    matmul.operands[role::c] = matmul.operands[role::d].randomize();
    matmul.input(role::bias, f32, {entries, 4});
    CHECK_EQUAL(callsWithin(2, 1024, matmul), calls);
  }
}

TEST(call_limits, aSumOrMaximumOverRowsIsRefusedAndNotSplit) {
  Matmul withAmax(f32, 32769, 1, 1), withGradient = withAmax;
  withAmax.output(role::amaxD, f32, {});
  withGradient.input(role::aux, f32, {32769, 1});
  withGradient.output(role::biasGrad, f32, {1});
  withGradient.attributes = {
      {MUBLASLTRT_ATTR_ACTIVATION, MUBLASLTRT_ACTIVATION_DGELU_ERF},
      {MUBLASLTRT_ATTR_BIAS_GRAD, MUBLASLTRT_BIAS_GRAD_D}};
  for (const Matmul &matmul : {withAmax, withGradient}) {
    CHECK_EQUAL(callsWithin(32769, 1, matmul), 1);
    failureOf(MUBLASLTRT_NOT_SUPPORTED, [&] { callsWithin(32768, 1, matmul); });
  }
}
