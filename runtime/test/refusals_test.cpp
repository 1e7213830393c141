// A library that refuses or misbehaves. This program's own definitions stand
// in front of the test SDK's, so the `musa` back end calls them.
#include "support/matmul.h"

#include <cstring>
#include <dlfcn.h>
#include <mublasLt.h>

using namespace mublasltrt;

namespace {

// In the library's terms: its A is the op's B, and its columns the op's rows.
struct Request {
  int32_t transposeA, transposeB, batch;
  uint64_t columns;
  int64_t leadingDimensionOfA;
  int candidate; // -1 for no algorithm.
  musaStream_t stream;
};

enum class Reply { Compute, Refuse, Fail, WriteNothing, ComputeSlowly };

struct Faults {
  Faults() { current = this; }
  ~Faults() { current = nullptr; }

  static inline Faults *current;
  FreshCache cache;
  int candidates = 3;
  std::function<Reply(const Request &)> reply;
  int calls = 0;
  bool resultsWereZeroed = true;
};

template <typename Function> Function *real(Function *, const char *name) {
  return reinterpret_cast<Function *>(dlsym(RTLD_NEXT, name));
}

template <typename Value, typename Getter, typename Object, typename Name>
Value attributeOf(Getter getter, Object object, Name name) {
  Value value = {};
  size_t written = 0;
  CHECK(getter(object, name, &value, sizeof value, &written) ==
        MUBLAS_STATUS_SUCCESS);
  return value;
}

Reply refuseIf(bool condition) {
  return condition ? Reply::Refuse : Reply::Compute;
}

std::string routeOf(const Matmul &matmul) {
  return mublasltrt_instance_matmuls(matmul.check().get());
}

int64_t tunedChoiceOf(const Matmul &matmul) {
  Module module = matmul.module();
  succeed(mublasltrt_instance_set_option(module.get(),
                                         MUBLASLTRT_OPTION_AUTOTUNE, 1));
  matmul.runAndCheck(module);
  return jsonInteger(mublasltrt_instance_matmuls(module.get()), "selected");
}

} // namespace

#pragma GCC visibility push(default)

mublasStatus_t mublasLtMatmulAlgoGetHeuristic(
    mublasLtHandle_t, mublasLtMatmulDesc_t, mublasLtMatrixLayout_t,
    mublasLtMatrixLayout_t, mublasLtMatrixLayout_t, mublasLtMatrixLayout_t,
    mublasLtMatmulPreference_t, int, mublasLtMatmulHeuristicResult_t results[],
    int *count) {
  Faults &faults = *Faults::current;
  static const mublasLtMatmulHeuristicResult_t zero = {};
  for (*count = 0; *count < faults.candidates; ++*count) {
    faults.resultsWereZeroed &=
        !std::memcmp(&results[*count], &zero, sizeof zero);
    std::memcpy(&results[*count].algo, count, sizeof *count);
  }
  return MUBLAS_STATUS_SUCCESS;
}

mublasStatus_t
mublasLtMatmul(mublasLtHandle_t handle, mublasLtMatmulDesc_t operation,
               const void *alpha, const void *a, mublasLtMatrixLayout_t layoutA,
               const void *b, mublasLtMatrixLayout_t layoutB, const void *beta,
               const void *c, mublasLtMatrixLayout_t layoutC, void *d,
               mublasLtMatrixLayout_t layoutD,
               const mublasLtMatmulAlgo_t *algorithm, void *workspace,
               size_t workspaceBytes, musaStream_t stream) {
  const auto ofOperation = mublasLtMatmulDescGetAttribute;
  const auto ofLayout = mublasLtMatrixLayoutGetAttribute;
  Request request{
      attributeOf<int32_t>(ofOperation, operation, MUBLASLT_MATMUL_DESC_TRANSA),
      attributeOf<int32_t>(ofOperation, operation, MUBLASLT_MATMUL_DESC_TRANSB),
      attributeOf<int32_t>(ofLayout, layoutD,
                           MUBLASLT_MATRIX_LAYOUT_BATCH_COUNT),
      attributeOf<uint64_t>(ofLayout, layoutD, MUBLASLT_MATRIX_LAYOUT_COLS),
      attributeOf<int64_t>(ofLayout, layoutA, MUBLASLT_MATRIX_LAYOUT_LD),
      -1,
      stream};
  if (algorithm)
    std::memcpy(&request.candidate, algorithm, sizeof request.candidate);
  ++Faults::current->calls;
  const Reply reply = Faults::current->reply(request);
  if (reply == Reply::Refuse)
    return MUBLAS_STATUS_NOT_SUPPORTED;
  if (reply == Reply::Fail)
    return MUBLAS_STATUS_EXECUTION_FAILED;
  if (reply == Reply::WriteNothing)
    return MUBLAS_STATUS_SUCCESS;
  // Twenty times the work, which a graph replays too.
  mublasStatus_t status = MUBLAS_STATUS_SUCCESS;
  for (int run = reply == Reply::ComputeSlowly ? 20 : 1; run > 0; --run)
    status = real(mublasLtMatmul, "mublasLtMatmul")(
        handle, operation, alpha, a, layoutA, b, layoutB, beta, c, layoutC, d,
        layoutD, nullptr, workspace, workspaceBytes, stream);
  return status;
}

#pragma GCC visibility pop

TEST(refusals, anotherCandidateIsTriedAndKept) {
  Faults faults;
  faults.reply = [](auto &request) { return refuseIf(request.candidate != 2); };
  const Matmul matmul(f32, 3, 4, 5);
  Module module = matmul.check();
  CHECK(faults.calls == 3 && faults.resultsWereZeroed);
  matmul.runAndCheck(module);
  CHECK_EQUAL(faults.calls, 4);
}

TEST(refusals, noAlgorithmIsTriedLast) {
  for (const int candidates : {0, 3}) {
    Faults faults;
    faults.candidates = candidates;
    faults.reply = [](auto &request) {
      return refuseIf(request.candidate >= 0);
    };
    Matmul(f32, 3, 4, 5).check();
    CHECK_EQUAL(faults.calls, candidates + 1);
  }
}

TEST(refusals, anOddLeadingDimensionIsCopied) {
  Faults faults;
  faults.reply = [](auto &request) {
    return refuseIf(request.leadingDimensionOfA % 8);
  };
  Matmul matmul(f16, 3, 5, 7);
  matmul.input(role::bias, f16, {5});
  matmul.operands[role::c] = matmul.operands[role::d].randomize();
  CHECK(contains(routeOf(matmul), "\"aligned copies\""));
}

TEST(refusals, twoTransposesWithNoAlgorithmAreCopied) {
  Faults faults;
  faults.candidates = 0;
  faults.reply = [](auto &request) {
    return refuseIf(request.transposeA == MUBLAS_OP_T &&
                    request.transposeB == MUBLAS_OP_T);
  };
  Matmul matmul(f16, 8, 8, 8);
  matmul.input(role::bias, f16, {8});
  matmul.attributes = {{MUBLASLTRT_ATTR_TRANSPOSE_A, 1},
                       {MUBLASLTRT_ATTR_TRANSPOSE_B, 1}};
  CHECK(contains(routeOf(matmul), "with K innermost"));
}

TEST(refusals, aBatchIsSplit) {
  for (const auto &[most, route] :
       {std::pair(1024, "smaller batches"), std::pair(1, "no batch")}) {
    Faults faults;
    faults.reply = [most = most](auto &request) {
      return refuseIf(request.batch > most);
    };
    CHECK(contains(routeOf(Matmul(f32, 1, 2, 2, {2100})), route));
  }
}

TEST(refusals, rowsAreSplit) {
  Faults faults;
  faults.reply = [](auto &request) {
    return refuseIf(request.columns > 40000);
  };
  Matmul matmul(f32, 70000, 2, 2);
  matmul.input(role::bias, f32, {2});
  CHECK(contains(routeOf(matmul), "fewer rows"));
}

TEST(refusals, aKeptPlanThatIsRefusedIsReplaced) {
  Faults faults;
  faults.reply = [](auto &) { return Reply::Compute; };
  const Matmul matmul(f32, 2, 3, 4, {5});
  Module module = matmul.check();
  faults.reply = [](auto &request) { return refuseIf(request.batch > 1); };
  matmul.runAndCheck(module);
  faults.calls = 0;
  matmul.runAndCheck(module);
  CHECK_EQUAL(faults.calls, 5);
}

TEST(refusals, cIsNeverAddedTwice) {
  Faults faults;
  faults.reply = [](auto &request) { return refuseIf(request.batch == 1); };
  Matmul matmul(f32, 1, 1, 1, {65536});
  matmul.operands[role::c] = matmul.operands[role::d].fill(1);
  CHECK(contains(failureOf(MUBLASLTRT_LIBRARY_FAILURE, [&] { matmul.check(); }),
                 "part of C was overwritten"));
}

TEST(refusals, theLastErrorNamesTheProblem) {
  Faults faults;
  faults.candidates = 0;
  faults.reply = [](auto &) { return Reply::Refuse; };
  const Matmul matmul(f16, 2, 3, 4, {5});
  const std::string message =
      failureOf(MUBLASLTRT_NOT_SUPPORTED, [&] { matmul.check(); });
  for (const char *part :
       {"model.mlir:3:7", "A 5x2x4xf16, B 5x4x3xf16", "found no algorithm",
        "mublasLtMatmul returned MUBLAS_STATUS_NOT_SUPPORTED", "aligned copies",
        "no batch"})
    CHECK(contains(message, part));
  faults.reply = [](auto &) { return Reply::Compute; };
  matmul.check();
}

TEST(refusals, aNameThatTheHeadersLackIsNamed) {
  Faults faults;
  Matmul matmul(f32, 2, 3, 4);
  matmul.attributes[MUBLASLTRT_ATTR_BIAS_GRAD] = MUBLASLTRT_BIAS_GRAD_A;
  matmul.output(role::biasGrad, f32, {2});
  CHECK(contains(failureOf(MUBLASLTRT_NOT_SUPPORTED, [&] { matmul.check(); }),
                 "do not declare MUBLASLT_EPILOGUE_BGRADB"));
}

TEST(refusals, aSharedBNeverMakesABatchWithAnEpilogue) {
  Faults faults;
  faults.reply = [](auto &request) {
    return request.batch > 1 ? Reply::WriteNothing : Reply::Compute;
  };
  Matmul matmul(f32, 2, 4, 4, {3});
  matmul.input(role::a, f32, {3, 2, 4}, {{16, 4, 1}});
  matmul.input(role::b, f32, {4, 4});
  matmul.input(role::bias, f32, {4});
  matmul.check();
}

TEST(refusals, paddingAddsNothingToAnAmax) {
  Faults faults;
  faults.reply = [](auto &request) {
    return refuseIf(request.leadingDimensionOfA % 4);
  };
  Matmul matmul(f32, 3, 3, 1);
  matmul.output(role::a, f32, {3, 2}, {{1, 3}}).fill(1);
  matmul.output(role::b, f32, {2, 3}).fill(-4);
  matmul.output(role::bias, f32, {3}).fill(9);
  matmul.output(role::amaxD, f32, {});
  CHECK(contains(routeOf(matmul), "aligned copies"));
}

TEST(refusals, whatCannotBeCapturedIsLaunchedDirectly) {
  Faults faults;
  // Only the runtime's own capture is on another stream than the default.
  faults.reply = [](auto &request) { return refuseIf(request.stream); };
  const Matmul matmul(f32, 3, 4, 5);
  Module module([&](auto *instance) { matmul.describe(instance); },
                MUBLASLTRT_MODULE_REPLAYABLE);
  for (int run = 0; run < 4; ++run)
    module.run([&](auto *call, auto *) {
      matmul.execute(call);
      matmul.execute(call);
    });
  matmul.compare(matmul.expected());
  CHECK(module.counter("gemm_calls") == 8 && faults.calls == 9);
}

TEST(refusals, tuningRejectsAFastCandidateThatIsWrong) {
  Faults faults;
  faults.reply = [](auto &request) {
    constexpr Reply replies[] = {Reply::ComputeSlowly, Reply::WriteNothing,
                                 Reply::Compute};
    return replies[request.candidate];
  };
  CHECK_EQUAL(tunedChoiceOf(Matmul(f32, 16, 24, 32)), 2);
}

TEST(refusals, aFailedExecutionIsNeverRetried) {
  Faults faults;
  faults.reply = [](auto &request) {
    return request.candidate == 0 ? Reply::Fail : Reply::Compute;
  };
  const Matmul matmul(f32, 3, 4, 5);
  CHECK(contains(failureOf(MUBLASLTRT_LIBRARY_FAILURE, [&] { matmul.check(); }),
                 "mublasLtMatmul returned MUBLAS_STATUS_EXECUTION_FAILED"));
  CHECK_EQUAL(faults.calls, 1);
  failureOf(MUBLASLTRT_LIBRARY_FAILURE, [&] { tunedChoiceOf(matmul); });
  CHECK_EQUAL(faults.calls, 2);
  faults.reply = [](auto &) { return Reply::Compute; };
  matmul.check();
}

TEST(refusals, whatFailsOnlyUnderCaptureIsStillTuned) {
  Faults faults;
  faults.reply = [](auto &request) {
    return gpu().captureId(request.stream) ? Reply::Fail
                                           : refuseIf(request.candidate != 2);
  };
  CHECK_EQUAL(tunedChoiceOf(Matmul(f32, 3, 4, 5)), 2);
}
