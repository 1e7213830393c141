#include "matmul/run_plan.h"

#include "matmul/kernels/late_epilogue.h"
#include "matmul/kernels/pointer_tables.h"
#include "matmul/planner/planner.h"
#include "matmul/tuning/tuner.h"

#include <utility>

namespace mublasltrt {
namespace {

class PlanRunner {
public:
  PlanRunner(MatmulContext &call, const Site &site, const Plan &plan,
             const OperandArrays &arrays)
      : call(call), site(site), plan(plan), arrays(arrays),
        scratch(call, plan.scratchBytes), alpha(plan.alpha), beta(plan.beta) {}

  std::optional<std::string> run() {
    if (!plan.gemms.empty())
      readHostFactors();
    if (plan.preparation)
      prepare(*plan.preparation);
    for (const PlannedUpload &upload : plan.uploads)
      write(upload);
    copy(plan.before);
    for (const PlannedGemm &planned : plan.gemms) {
      GemmArguments arguments;
      arguments.stream = call.stream;
      arguments.inUse = &call.inUse;
      for (const auto &[which, place] : planned.places)
        arguments.pointers[which] = at(place);
      if (call.autotune && !planned.algorithms->tuned && !call.capturing())
        tune(call, planned, arguments, call.graphs);
      const ScopedScratch tables(planned.spec.pointerTables
                                     ? provideTables(call, planned, arguments)
                                     : nullptr,
                                 call);
      if (!repeat(planned, 0, arguments))
        return refusal;
    }
    if (const auto &late = plan.lateEpilogue)
      runLateEpilogue(call, *late, at(late->d),
                      late->bias ? at(*late->bias) : nullptr);
    copy(plan.after);
    return std::nullopt;
  }

private:
  void readHostFactors() {
    const auto read = [&](const Array &factor) {
      return encodeScalar(plan.scaleType,
                          decodeScalar(factor.type, factor.data));
    };
    if (arrays[role::hostAlpha])
      alpha = read(*arrays[role::hostAlpha]);
    if (arrays[role::hostBeta] && arrays[role::c])
      beta = read(*arrays[role::hostBeta]);
  }

  void prepare(const PlannedCopy &planned) {
    const char *weights = at(planned.from);
    const CopyShape &shape = planned.shape;
    PreparedKey &key = call.preparedKey;
    key.assign({madeByCopy, site.attributes[MUBLASLTRT_ATTR_FROZEN_B],
                int64_t(addressOf(weights)), plan.preparedBytes});
    for (const CopyAxis *axis = shape.axes; axis <= &shape.run(); ++axis)
      key.insert(key.end(),
                 {axis->size, axis->valid, axis->fromStride, axis->toStride});
    const Prepared found = call.prepared.find(call, key, plan.preparedBytes,
                                              !call.isScratch(weights));
    prepared.emplace(found.data, call);
    const Copy copy{weights, found.data, &shape};
    runCopies(call, &copy, found.needsFilling);
  }

  void write(const PlannedUpload &upload) {
    constexpr int32_t notEmulated = -1;
    if (upload.role == role::mantissaBits)
      writeBytes(call, &notEmulated, at(upload.to), sizeof notEmulated);
    else
      writeBytes(call, at({upload.role, 0}), at(upload.to),
                 elementBytes(plan.scaleType));
  }

  char *at(Place place) {
    if (role::isHostFactor(place.buffer))
      return place.buffer == role::hostAlpha ? alpha.bytes : beta.bytes;
    void *base = place.buffer == scratchBuffer    ? scratch.data
                 : place.buffer == preparedBuffer ? prepared->data
                                                  : arrays[place.buffer]->data;
    return static_cast<char *>(base) + place.offset;
  }

  // Copies share a launch, unless one reads what an earlier one may write.
  void copy(const std::vector<PlannedCopy> &planned) {
    if (planned.empty())
      return;
    Copy group[copiesPerLaunch];
    int count = 0;
    bool writesScratch = false;
    for (const PlannedCopy &copy : planned) {
      if (count == copiesPerLaunch ||
          (writesScratch && copy.from.buffer == scratchBuffer)) {
        runCopies(call, group, std::exchange(count, 0));
        writesScratch = false;
      }
      group[count++] = {at(copy.from), at(copy.to), &copy.shape};
      writesScratch |= copy.to.buffer == scratchBuffer;
    }
    runCopies(call, group, count);
  }

  bool repeat(const PlannedGemm &planned, size_t depth,
              GemmArguments &arguments) {
    if (depth == planned.loops.size())
      return multiply(planned, arguments);
    const Loop &loop = planned.loops[depth];
    GemmArguments moved = arguments;
    for (int64_t index = 0; index < loop.count; ++index) {
      for (const auto &[which, place] : planned.places)
        moved.pointers[which] = static_cast<char *>(arguments.pointers[which]) +
                                index * loop.steps[which];
      if (!repeat(planned, depth + 1, moved))
        return false;
    }
    return true;
  }

  bool multiply(const PlannedGemm &planned, GemmArguments &arguments) {
    const int chosen = planned.algorithms->choiceFor(site);
    call.timed(
        [&] {
          if (const int status = attempt(planned, chosen, arguments))
            tryOthers(planned, chosen, status, arguments);
        },
        [&] { return profileEntry(planned.spec); });
    wrote |= !refusal;
    return !refusal;
  }

  int attempt(const PlannedGemm &planned, int candidate,
              GemmArguments &arguments) {
    Gemm &gemm = *planned.algorithms->gemm;
    arguments.workspaceBytes = gemm.workspaceBytes[candidate];
    const ScopedScratch workspace(call, arguments.workspaceBytes);
    arguments.workspace = workspace.data;
    const int status = gemm.run(candidate, arguments);
    call.counters.gemmCalls += !status;
    call.launches += !status;
    return status;
  }

  void tryOthers(const PlannedGemm &planned, int chosen, int status,
                 GemmArguments &arguments) {
    Algorithms &algorithms = *planned.algorithms;
    const Gemm &gemm = *algorithms.gemm;
    std::string said = gemm.explain(status);
    if (!gemm.heuristicFailure.empty())
      said = concat(gemm.heuristicFailure, "; with no algorithm, ", said);
    // The capture may be the cause, so it says nothing about the candidates.
    if (call.mode == CallMode::OwnCapture)
      fail(MUBLASLTRT_NOT_SUPPORTED, said);
    if (chosen == site.selected)
      fail(MUBLASLTRT_NOT_SUPPORTED, "with the selected algorithm ", chosen,
           ", ", said);
    for (int other = 0; other <= gemm.candidateCount(); ++other)
      if (other != chosen && attempt(planned, other, arguments) == 0) {
        algorithms.choice = other;
        return;
      }
    if (wrote && aliasingOf(arrays) != Aliasing::None)
      fail(MUBLASLTRT_LIBRARY_FAILURE, said,
           ", after part of C was overwritten by D");
    refusal = concat(said, " for ", summaryOf(planned.spec));
  }

  ProfileEntry profileEntry(const GemmSpec &spec) const {
    ProfileEntry entry{"gemm", summaryOf(spec), site.location};
    entry.flops = (isComplex(spec.operands[role::d].type) ? 8.0 : 2.0) *
                  spec.m * spec.n * spec.k * spec.batch;
    const int64_t elements[] = {spec.m * spec.k, spec.k * spec.n,
                                spec.m * spec.n, spec.m * spec.n};
    for (int which = role::a; which <= role::d; ++which)
      if (const GemmOperand &operand = spec.operands[which]; operand.present)
        entry.bytes +=
            elements[which] * elementBytes(operand.type) *
            (operand.batchStride || spec.pointerTables ? spec.batch : 1);
    return entry;
  }

  MatmulContext &call;
  const Site &site;
  const Plan &plan;
  const OperandArrays &arrays;
  const ScopedScratch scratch;
  std::optional<ScopedScratch> prepared;
  Scalar alpha, beta;
  bool wrote = false;
  std::optional<std::string> refusal;
};

} // namespace

std::optional<std::string> runPlan(MatmulContext &call, const Site &site,
                                   const Plan &plan,
                                   const OperandArrays &arrays) {
  return PlanRunner(call, site, plan, arrays).run();
}

} // namespace mublasltrt
