// One GEMM's layouts and candidates, and the call of the library.
#include "driver/enums.h"
#include "driver/operation.h"
#include "support/array.h"

#include <algorithm>
#include <atomic>

namespace mublasltrt {
namespace {

constexpr int wantedCandidates = 8;
// Emulation keeps slices of whole operands in its workspace.
constexpr int64_t emulationWorkspaceLimit = int64_t(2) << 30;

[[maybe_unused]] constexpr int64_t counterBytes = 16;

// By rough figures for a large GPU.
[[maybe_unused]] bool isShort(const GemmSpec &spec) {
  constexpr double mostMicroseconds = 40, bytesPerMicrosecond = 2.5e6;
  const double in = elementBytes(spec.operands[role::a].type);
  const double out = elementBytes(spec.operands[role::d].type);
  const double termsPerMicrosecond = 600e6 / in;
  const double m = spec.m, n = spec.n, k = spec.k;
  return spec.batch *
             std::max(m * n * k / termsPerMicrosecond,
                      ((m + n) * k * in + m * n * out) / bytesPerMicrosecond) <
         mostMicroseconds;
}

// For a row-major matrix.
Handle makeLayout(const GemmOperand &operand, int64_t rows, int64_t columns,
                  const GemmSpec &spec) {
  if (std::max(rows, columns) > INT32_MAX)
    fail(MUBLASLTRT_NOT_SUPPORTED, "the library takes no side longer than ",
         INT32_MAX);
  mublasLtMatrixLayout_t made = nullptr;
  CALL_LIBRARY(mublasLtMatrixLayoutCreate, &made, dataTypeOf(operand.type),
               columns, rows, operand.leadingDimension);
  Handle layout(made, mublasLtMatrixLayoutDestroy);
  if (spec.batch == 1)
    return layout;
  if (!AVAILABLE(mublasLtMatrixLayoutSetAttribute))
    fail(MUBLASLTRT_NOT_SUPPORTED,
         "this version of the library has no batches");
  const int32_t count = spec.batch;
  CALL_LIBRARY(mublasLtMatrixLayoutSetAttribute, made,
               MUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &count, sizeof count);
#ifndef LACKS_MUBLASLT_BATCH_MODE_POINTER_ARRAY
  if (spec.pointerTables) {
    const uint32_t mode = MUBLASLT_BATCH_MODE_POINTER_ARRAY;
    CALL_LIBRARY(mublasLtMatrixLayoutSetAttribute, made,
                 MUBLASLT_MATRIX_LAYOUT_BATCH_MODE, &mode, sizeof mode);
    return layout;
  }
#endif
  CALL_LIBRARY(mublasLtMatrixLayoutSetAttribute, made,
               MUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
               &operand.batchStride, sizeof operand.batchStride);
  return layout;
}

// Even an absent C needs a layout, and beside an FP8 D one of 16 bits.
GemmOperand layoutOfC(const GemmSpec &spec) {
  GemmOperand c = spec.operands[spec.has(role::c) ? role::c : role::d];
  const GemmOperand &bias = spec.operands[role::bias];
  if (!spec.has(role::c) && isFloat8(c.type))
    c.type = bias.present && bias.type == MUBLASLTRT_F16 ? MUBLASLTRT_F16
                                                         : MUBLASLTRT_BF16;
  return c;
}

std::string withDetail(std::string said) {
#ifdef MUBLASLT_HOST_EXTENSIONS
  said += concat(" (", mublasLtExtLastError(), ")");
#endif
  return said;
}

// The descriptors that all calls of a GEMM share.
struct SharedDescriptors {
  Handle layouts[role::d + 1];
  std::vector<mublasLtMatmulAlgo_t> algorithms;
};

class LibraryGemm : public Gemm {
public:
  LibraryGemm(Library &library, const GemmSpec &spec)
      : library(library), spec(spec) {
    const auto input = [&](int which, int64_t rows, int64_t columns) {
      if (spec.attributes[MUBLASLTRT_ATTR_TRANSPOSE_A + which])
        std::swap(rows, columns);
      return makeLayout(spec.operands[which], rows, columns, spec);
    };
    layouts[role::a] = input(role::a, spec.m, spec.k);
    layouts[role::b] = input(role::b, spec.k, spec.n);
    layouts[role::d] = makeLayout(spec.operands[role::d], spec.m, spec.n, spec);
    dStandsForC = !spec.has(role::c) && !isFloat8(spec.operands[role::d].type);
    layouts[role::c] = dStandsForC
                           ? layouts[role::d]
                           : makeLayout(layoutOfC(spec), spec.m, spec.n, spec);
    auto operation = takeOperation();
    findCandidates(*operation);
    // Without an algorithm the library would choose, and ignore the mask.
    if (algorithms.empty() && spec.attributes[preference::implementationMask])
      fail(MUBLASLTRT_NOT_SUPPORTED,
           "the library offers no algorithm for the implementation mask");
    workspaceBytes.push_back(0);
    giveBack(std::move(operation));
  }

  ~LibraryGemm() override {
    for (auto &slot : idleOperations)
      delete slot.load();
  }

  int run(int candidate, const GemmArguments &arguments) override {
    const PerOperand<void *> &at = arguments.pointers;
    auto operation = takeOperation();
    if (library.traits.readsDescriptorsLate) {
      if (!operation->accepts(at))
        operation = std::make_unique<Operation>(library, spec);
      operation->bindPermanently(at, *arguments.inUse);
      arguments.inUse->push_back(shared);
    } else {
      operation->bind(at);
    }
    const mublasStatus_t status = mublasLtMatmul(
        library.handleFor(arguments.stream), operation->get(),
        at[spec.has(role::alpha) ? role::alpha : role::hostAlpha], at[role::b],
        layout(role::b), at[role::a], layout(role::a),
        at[spec.has(role::beta) ? role::beta : role::hostBeta],
        at[dStandsForC ? role::d : role::c], layout(role::c), at[role::d],
        layout(role::d),
        candidate < candidateCount() ? &algorithms[candidate] : nullptr,
        arguments.workspace, arguments.workspaceBytes,
        static_cast<musaStream_t>(arguments.stream));
    giveBack(std::move(operation));
#ifndef MUBLASLT_HOST_EXTENSIONS
    // muBLAS can leave an error behind that would fail the framework's next op.
    (void)musaGetLastError();
#endif
    if (status == MUBLAS_STATUS_SUCCESS)
      return 0;
    if (isOutOfMemory(status))
      checkStatus(SPELLING(mublasLtMatmul), status);
    if (isExecutionFailure(status))
      fail(MUBLASLTRT_LIBRARY_FAILURE, explain(status));
    return status;
  }

  std::string explain(int status) const override {
    return withDetail(
        describeStatus(SPELLING(mublasLtMatmul), mublasStatus_t(status)));
  }

private:
  mublasLtMatrixLayout_t layout(int which) const {
    return static_cast<mublasLtMatrixLayout_t>(layouts[which].get());
  }

  // A descriptor holds a call's pointers, so calls in flight each take one.
  std::unique_ptr<Operation> takeOperation() {
    for (auto &slot : idleOperations)
      if (Operation *operation = slot.exchange(nullptr))
        return std::unique_ptr<Operation>(operation);
    return std::make_unique<Operation>(library, spec);
  }

  void giveBack(std::unique_ptr<Operation> operation) {
    for (auto &slot : idleOperations)
      if (Operation *empty = nullptr;
          slot.compare_exchange_strong(empty, operation.get())) {
        (void)operation.release();
        return;
      }
  }

#if defined(LACKS_mublasLtMatmulAlgoGetHeuristic) ||                           \
    defined(LACKS_mublasLtMatmulPreferenceCreate)
  void findCandidates(Operation &) {}
#else
  void findCandidates(Operation &operation) {
    if (!AVAILABLE(mublasLtMatmulAlgoGetHeuristic) ||
        !AVAILABLE(mublasLtMatmulPreferenceCreate) ||
        !AVAILABLE(mublasLtMatmulPreferenceSetAttribute) ||
        !AVAILABLE(mublasLtMatmulPreferenceDestroy))
      return;
    // The heuristic reads only the alignment of these.
    PerOperand<void *> addresses = {};
    for (int which = 0; which < operandCount; ++which)
      addresses[which] =
          reinterpret_cast<void *>((1 << 20) + spec.operands[which].alignment);
    operation.bind(addresses);
    const int count = spec.attributes[preference::algorithmCount];
    heuristicFailure = askHeuristic(operation, workspaceLimit(),
                                    count ? count : wantedCandidates);
#ifdef MUBLASLT_HOST_EXTENSIONS
    for (size_t index = 0; index < algorithms.size(); ++index)
      if (mublasLtExtIsPreferred(&algorithms[index]))
        preferred = index;
#endif
    // A workspace of a few bytes is a counter of tiles, which each call clears
    // with a launch of its own. A short product does better without.
    if (!count && !algorithms.empty() && workspaceBytes[0] > 0 &&
        workspaceBytes[0] <= counterBytes) {
      const size_t listed = algorithms.size();
      askHeuristic(operation, 0, 1);
      additions = algorithms.size() - listed;
      if (additions && isShort(spec))
        preferred = listed;
    }
  }

  int64_t workspaceLimit() const {
    if (const int64_t given = spec.attributes[preference::workspaceLimit])
      return given - 1;
    return spec.attributes[MUBLASLTRT_ATTR_EMULATION_KIND]
               ? emulationWorkspaceLimit
               : library.traits.workspaceLimit;
  }

  // Adds its candidates. Returns what it said, if there is none.
  std::string askHeuristic(const Operation &operation, int64_t limit,
                           int wanted) {
    mublasLtMatmulPreference_t preference = nullptr;
    if (const mublasStatus_t status =
            mublasLtMatmulPreferenceCreate(&preference);
        status != MUBLAS_STATUS_SUCCESS)
      return describeStatus(SPELLING(mublasLtMatmulPreferenceCreate), status);
    const Handle owner(preference, mublasLtMatmulPreferenceDestroy);
    if (!describePreference(preference, limit))
      return "the heuristic cannot be told that an operand is not aligned";

    // Zeroed, since muBLASLt does not write every field.
    mublasLtMatmulHeuristicResult_t results[mostCandidates] = {};
    int count = 0;
    const mublasStatus_t status = mublasLtMatmulAlgoGetHeuristic(
        library.handleFor(nullptr), operation.get(), layout(role::b),
        layout(role::a), layout(role::c), layout(role::d), preference, wanted,
        results, &count);
    const char *function = SPELLING(mublasLtMatmulAlgoGetHeuristic);
    if (status != MUBLAS_STATUS_SUCCESS)
      return withDetail(describeStatus(function, status));
    for (int index = 0; index < std::min(count, wanted); ++index)
      if (results[index].state == MUBLAS_STATUS_SUCCESS &&
          results[index].workspaceSize <= size_t(limit)) {
        algorithms.push_back(results[index].algo);
        workspaceBytes.push_back(results[index].workspaceSize);
      }
    return algorithms.empty() ? concat(function, " found no algorithm") : "";
  }

  // Any attribute may be refused. That matters only for an alignment, since the
  // candidates might then need more than an operand has: it returns false.
  bool describePreference(mublasLtMatmulPreference_t preference,
                          [[maybe_unused]] uint64_t limit) const {
    [[maybe_unused]] const auto put = [&](auto attribute, auto value) {
      const mublasStatus_t status = mublasLtMatmulPreferenceSetAttribute(
          preference, attribute, &value, sizeof value);
      return status == MUBLAS_STATUS_SUCCESS;
    };
    bool knowsAlignments = true;
#ifndef LACKS_MUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES
    put(MUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, limit);
#endif
    if (const uint64_t mask =
            spec.attributes[mublasltrt::preference::implementationMask]) {
#ifdef LACKS_MUBLASLT_MATMUL_PREF_IMPL_MASK
      fail(MUBLASLTRT_NOT_SUPPORTED,
           "the library has no implementation mask, so it cannot be ", mask);
#else
      if (!put(MUBLASLT_MATMUL_PREF_IMPL_MASK, mask))
        fail(MUBLASLTRT_NOT_SUPPORTED, "the library refuses the mask ", mask);
#endif
    }
#ifndef LACKS_MUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES
    const auto align = [&](auto attribute, const GemmOperand &operand) {
      if (operand.alignment < fullAlignment)
        knowsAlignments &= put(attribute, uint32_t(operand.alignment));
    };
    align(MUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, spec.operands[role::b]);
    align(MUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, spec.operands[role::a]);
    align(MUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, layoutOfC(spec));
    align(MUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, spec.operands[role::d]);
#endif
#if !defined(LACKS_MUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) &&              \
    !defined(LACKS_MUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE)
    // The other ways to split K round their partial sums to D's type.
    if (elementBytes(spec.operands[role::d].type) < 4)
      put(MUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
          uint32_t(MUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE));
#endif
    return knowsAlignments;
  }
#endif

  Library &library;
  const GemmSpec spec;
  const std::shared_ptr<SharedDescriptors> shared =
      std::make_shared<SharedDescriptors>();
  Handle *const layouts = shared->layouts;
  std::vector<mublasLtMatmulAlgo_t> &algorithms = shared->algorithms;
  bool dStandsForC = false;
  std::atomic<Operation *> idleOperations[16] = {};
};

} // namespace

std::unique_ptr<Gemm> makeLibraryGemm(Library &library, const GemmSpec &spec) {
  return std::make_unique<LibraryGemm>(library, spec);
}

} // namespace mublasltrt
