#include "fixture.h"

#include "products/algorithm.h"

#include <algorithm>
#include <map>

namespace {

class Layout {
public:
  Layout(const Matrix &matrix, bool tabled) {
    CHECK(mublasLtMatrixLayoutCreate(&layout, matrix.type, matrix.rows,
                                     matrix.cols, matrix.ld) == kSuccess);
    set(MUBLASLT_MATRIX_LAYOUT_ORDER,
        matrix.byRow ? MUBLASLT_ORDER_ROW : MUBLASLT_ORDER_COL);
    set(MUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, int32_t(matrix.batches));
    if (tabled)
      set(MUBLASLT_MATRIX_LAYOUT_BATCH_MODE, MUBLASLT_BATCH_MODE_POINTER_ARRAY);
    else
      set(MUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrix.batchStride);
  }
  ~Layout() { mublasLtMatrixLayoutDestroy(layout); }
  operator mublasLtMatrixLayout_t() const { return layout; }

private:
  template <class T>
  void set(mublasLtMatrixLayoutAttribute_t attribute, T value) {
    CHECK(mublasLtMatrixLayoutSetAttribute(layout, attribute, &value,
                                           sizeof value) == kSuccess);
  }
  mublasLtMatrixLayout_t layout;
};

Type scaleTypeOf(Type input, Type output) {
  return input == F64 || input == C64 || input == C128 ? input
         : output == I32                               ? I32
                                                       : F32;
}

mublasComputeType_t computeTypeOf(Type input) {
  return input == F64 || input == C128 ? MUBLAS_COMPUTE_64F
         : input == I8 || input == U8  ? MUBLAS_COMPUTE_32I
                                       : MUBLAS_COMPUTE_32F;
}

} // namespace

Matmul::Matmul(Shape s, Type input, Type output)
    : shape(s),
      a(input, s.transposeA ? s.k : s.m, s.transposeA ? s.m : s.k, s.batches),
      b(input, s.transposeB ? s.n : s.k, s.transposeB ? s.k : s.n, s.batches),
      c(output, s.m, s.n, s.batches), d(output, s.m, s.n, s.batches),
      alpha(scaleTypeOf(input, output), 1), beta(alpha.type, 1) {
  alpha.fill(1);
  beta.fill(0);
  CHECK(mublasLtCreate(&handle) == kSuccess);
  CHECK(mublasLtMatmulDescCreate(&desc, computeTypeOf(input), alpha.type) ==
        kSuccess);
  CHECK(mublasLtEmulationDescInit(&emulation) == kSuccess);
  if (s.transposeA)
    set(MUBLASLT_MATMUL_DESC_TRANSA, MUBLAS_OP_T);
  if (s.transposeB)
    set(MUBLASLT_MATMUL_DESC_TRANSB, MUBLAS_OP_T);
}

Matmul::~Matmul() {
  mublasLtMatmulDescDestroy(desc);
  mublasLtDestroy(handle);
}

void Matmul::setEpilogue(mublasLtEpilogue_t epilogue, Matrix *bias,
                         Matrix *aux) {
  set(MUBLASLT_MATMUL_DESC_EPILOGUE, epilogue);
  set(MUBLASLT_MATMUL_DESC_BIAS_POINTER, bias ? bias->data() : nullptr);
  set(MUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE,
      bias && bias->batches > 1 ? bias->batchStride : 0);
  if (!aux)
    return;
  Index perElement = aux->type == U8 ? 8 : 1; // A mask counts bits.
  set(MUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, aux->data());
  set(MUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, aux->ld * perElement);
  set(MUBLASLT_MATMUL_DESC_EPILOGUE_AUX_BATCH_STRIDE,
      aux->batches > 1 ? aux->batchStride * perElement : 0);
}

mublasStatus_t Matmul::run(const mublasLtMatmulHeuristicResult_t *candidate) {
  std::vector<char> workspace(candidate ? candidate->workspaceSize : 0);
  Matrix &addend = inPlace ? d : c;
  std::map<Matrix *, std::vector<void *>> tables;
  for (Matrix *matrix : {&a, &b, &c, &d})
    for (Index batch = 0; batch < shape.batches; ++batch)
      tables[matrix].push_back(matrix->entry(batch));
  auto argument = [&](Matrix &matrix) {
    return tabled ? tables[&matrix].data() : matrix.data();
  };
  return mublasLtMatmul(
      handle, desc, alpha.data(), argument(a), Layout(a, tabled), argument(b),
      Layout(b, tabled), beta.data(), argument(addend), Layout(addend, tabled),
      argument(d), Layout(d, tabled), candidate ? &candidate->algo : nullptr,
      workspace.data(), workspace.size(), nullptr);
}

mublasStatus_t
Matmul::query(std::vector<mublasLtMatmulHeuristicResult_t> &results,
              uint64_t workspaceLimit) {
  mublasLtMatmulPreference_t preference;
  CHECK(mublasLtMatmulPreferenceCreate(&preference) == kSuccess);
  CHECK(mublasLtMatmulPreferenceSetAttribute(
            preference, MUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
            &workspaceLimit, sizeof workspaceLimit) == kSuccess);
  int count = 0;
  mublasStatus_t status = mublasLtMatmulAlgoGetHeuristic(
      handle, desc, Layout(a, tabled), Layout(b, tabled), Layout(c, tabled),
      Layout(d, tabled), preference, results.size(), results.data(), &count);
  mublasLtMatmulPreferenceDestroy(preference);
  results.resize(count);
  return status;
}

std::vector<mublasLtMatmulHeuristicResult_t>
Matmul::candidates(uint64_t workspaceLimit) {
  std::vector<mublasLtMatmulHeuristicResult_t> results(16);
  CHECK(query(results, workspaceLimit) == kSuccess && !results.empty());
  return results;
}

std::vector<mublasLtMatmulHeuristicResult_t> Matmul::everyAlgorithm() {
  using mublaslt::host::Engine;
  auto all = candidates();
  if (alpha.type == F64 || alpha.type == C128)
    return all;
  for (Engine engine : {Engine::Panels, Engine::FewRows})
    for (bool swapped : {false, true}) {
      mublasLtMatmulHeuristicResult_t other = {};
      other.algo = {{all[0].algo.data[0], uint64_t(engine), swapped}};
      if (std::none_of(all.begin(), all.end(), [&](const auto &known) {
            return nameOf(known) == nameOf(other);
          }))
        all.push_back(other);
    }
  return all;
}

std::string nameOf(const mublasLtMatmulHeuristicResult_t &candidate) {
  return " engine " + std::to_string(candidate.algo.data[1]) +
         (candidate.algo.data[2] ? " swapped" : "") +
         (candidate.algo.data[3] ? " in small blocks" : "");
}

double Matmul::left(Index batch, Index row, Index k, int part) const {
  return shape.transposeA ? a.get(batch, k, row, part)
                          : a.get(batch, row, k, part);
}

double Matmul::right(Index batch, Index k, Index col, int part) const {
  return shape.transposeB ? b.get(batch, col, k, part)
                          : b.get(batch, k, col, part);
}

double Matmul::product(Index batch, Index row, Index col) const {
  long double sum = 0;
  for (Index k = 0; k < shape.k; ++k)
    sum += static_cast<long double>(left(batch, row, k)) * right(batch, k, col);
  return sum;
}

void Matmul::expect(const Expected &expected, double tolerance) {
  if (run() != kSuccess)
    failAt(__FILE__, __LINE__, mublasLtExtLastError());
  expectEqual(d, expected, tolerance);
}

void Matmul::expectOfEveryAlgorithm(const Expected &expected,
                                    double tolerance) {
  Matrix wanted(F64, d.rows, d.cols, d.batches), before = d;
  wanted.fill(expected);
  const std::string context = testContext;
  for (const auto &candidate : candidates()) {
    testContext = context + nameOf(candidate);
    d = before;
    if (run(&candidate) != kSuccess)
      failAt(__FILE__, __LINE__, mublasLtExtLastError());
    expectEqual(
        d, [&](Index b, Index i, Index j) { return wanted.get(b, i, j); },
        tolerance);
    // Whatever lies between D's columns is not ours.
    d.fill([&](Index b, Index i, Index j) { return before.get(b, i, j); });
    CHECK(d.bytes == before.bytes || d.type == C64 || d.type == C128);
  }
  testContext = context;
}
