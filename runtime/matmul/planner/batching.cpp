#include "matmul/planner/batching.h"

#include "matmul/planner/staging.h"
#include "support/error.h"

#include <algorithm>

namespace mublasltrt {
namespace {

// Libraries have left output unwritten past 2 GiB.
constexpr int64_t mostOutputBytes = INT32_MAX;

// Rough costs, in microseconds; only their ratios matter.
struct Costs {
  double call, copy, perByte;
};
constexpr Costs hostCosts{0.5, 0.2, 1 / 5e3}, gpuCosts{4, 2, 1 / 1e6};

template <typename Predicate>
bool everyOperand(const Problem &problem, Predicate &&predicate) {
  return std::all_of(problem.operands.begin(), problem.operands.end(),
                     [&](const Operand &operand) {
                       return !operand.present || predicate(operand);
                     });
}

void removeAxis(Problem &problem, size_t axis) {
  problem.batch.erase(problem.batch.begin() + axis);
  for (Operand &operand : problem.operands)
    if (operand.present)
      operand.batchStrides.erase(operand.batchStrides.begin() + axis);
}

bool mergeIntoAnother(Problem &problem, size_t outer) {
  for (size_t inner = 0; inner < problem.batch.size(); ++inner) {
    if (inner == outer || !everyOperand(problem, [&](const Operand &operand) {
          return operand.batchStrides[outer] ==
                 problem.batch[inner] * operand.batchStrides[inner];
        }))
      continue;
    problem.batch[inner] *= problem.batch[outer];
    return true;
  }
  return false;
}

bool foldIntoRows(Problem &problem, size_t axis) {
  const auto continuesRows = [&](Operand operand) {
    const Axis *rows = operand.axisOf(Dimension::M);
    return rows && problem.m == 1 ? true
                                  : operand.batchStrides[axis] ==
                                        (rows ? problem.m * rows->stride : 0);
  };
  if (!problem.rowsAreIndependent() || !everyOperand(problem, continuesRows))
    return false;
  for (Operand &operand : problem.operands)
    if (Axis *rows = operand.present ? operand.axisOf(Dimension::M) : nullptr) {
      rows->size *= problem.batch[axis];
      rows->stride = operand.batchStrides[axis] / problem.m;
    }
  problem.m *= problem.batch[axis];
  return true;
}

void removeAxes(Problem &problem) {
  for (size_t axis = problem.batch.size(); axis-- > 0;)
    if (problem.batch[axis] == 1 || mergeIntoAnother(problem, axis) ||
        foldIntoRows(problem, axis)) {
      removeAxis(problem, axis);
      axis = problem.batch.size();
    }
}

bool libraryCanStep(const Problem &problem, int which, const DeviceInfo &info) {
  if (which == role::alpha &&
      problem.pointerMode == PointerMode::AlphaVectorBetaHost)
    return true;
  if (which == role::alpha || which == role::beta)
    return problem.pointerMode == PointerMode::Device && info.batchedScalars;
  return which <= role::biasGrad;
}

// The library expects the block scales of a batch's entries one after another,
// unless they share the A or B that is scaled.
bool libraryCanShare(const Problem &problem, int which, size_t axis) {
  if (scaleMode(which, problem.attributes) <= MUBLASLTRT_SCALE_VECTOR)
    return true;
  return which <= role::scaleB &&
         problem[role::a + which - role::scaleA].batchStrides[axis] == 0;
}

// The axis that the library runs as its batch; the number of axes if none.
size_t libraryAxis(const Problem &problem, const DeviceInfo &info) {
  const size_t none = problem.batch.size();
  // The compiler fuses such an epilogue because a shared B needs no batch.
  if (info.dropsBatchedEpilogues && problem.hasEpilogue() &&
      problem[role::b].shared())
    return none;
  size_t best = none;
  for (size_t axis = 0; axis < none; ++axis) {
    bool possible = best == none || problem.batch[axis] > problem.batch[best];
    for (int which = 0; which < operandCount && possible; ++which)
      possible =
          !problem.has(which) || (problem[which].batchStrides[axis] == 0
                                      ? libraryCanShare(problem, which, axis)
                                      : libraryCanStep(problem, which, info));
    if (possible)
      best = axis;
  }
  return best;
}

int64_t callCount(const Problem &problem, const DeviceInfo &info) {
  const size_t axis = libraryAxis(problem, info);
  return problem.batchCount() /
         (axis < problem.batch.size() ? problem.batch[axis] : 1);
}

bool axesMerge(const Problem &problem, const Operand &operand) {
  for (size_t axis = 1; axis < problem.batch.size(); ++axis)
    if (operand.batchStrides[axis - 1] !=
        problem.batch[axis] * operand.batchStrides[axis])
      return false;
  return true;
}

// The library overwrites these, so calls cannot each add their part.
bool needsOneCall(const Problem &problem) {
  return problem.has(role::amaxD) || problem.has(role::amaxAux);
}

GemmSpec specOf(const Problem &problem, size_t axis, int64_t batch,
                int64_t rows) {
  GemmSpec spec{rows,
                problem.n,
                problem.k,
                batch,
                problem.scaleType,
                problem.pointerMode,
                problem.attributes,
                {}};
  for (int which = 0; which < operandCount; ++which) {
    Operand operand = problem[which];
    if (!operand.present)
      continue;
    if (Axis *m = operand.axisOf(Dimension::M); m && rows != problem.m)
      m->size = rows;
    const bool transposed = prefersColumnMajor(problem, which);
    if (transposed)
      operand.transpose();
    if (which <= role::b) {
      const bool conjugate =
          which == role::a ? problem.conjugateA : problem.conjugateB;
      spec.attributes[MUBLASLTRT_ATTR_TRANSPOSE_A + which] =
          transposed + conjugate;
    }
    GemmOperand &described = spec.operands[which];
    described = {true, operand.type, operand.alignment, operand.rows.stride};
    if (operand.rows.size == 1)
      described.leadingDimension =
          roundUp(operand.columns.size, which == role::aux ? 8 : 1);
    described.batchStride = batch > 1 ? operand.batchStrides[axis] : 0;
    described.span = 1 + (batch - 1) * described.batchStride +
                     (operand.rows.size - 1) * operand.rows.stride +
                     (operand.columns.size - 1) * operand.columns.stride;
  }
  return spec;
}

// `count` calls of `size` items each, from item `first` on.
struct Part {
  int64_t first, size, count;
};

std::vector<Part> split(int64_t items, int64_t limit) {
  const int64_t size = std::min(items, limit), whole = items / size;
  std::vector<Part> parts{{0, size, whole}};
  if (items % size)
    parts.push_back({whole * size, items % size, 1});
  return parts;
}

// Each operand's bytes from one item to the next.
template <typename Stride>
PerOperand<int64_t> stepsOf(Problem problem, Stride &&stride) {
  PerOperand<int64_t> steps = {};
  for (int which = 0; which < operandCount; ++which)
    if (problem.has(which))
      steps[which] = stride(problem[which]) * elementBytes(problem[which].type);
  return steps;
}

PerOperand<int64_t> batchSteps(const Problem &problem, size_t axis) {
  return stepsOf(problem, [&](const Operand &operand) {
    return axis < problem.batch.size() ? operand.batchStrides[axis] : 0;
  });
}

PerOperand<int64_t> rowSteps(const Problem &problem) {
  return stepsOf(problem, [](Operand &operand) {
    const Axis *rows = operand.axisOf(Dimension::M);
    return rows ? rows->stride : 0;
  });
}

void cover(PlannedGemm &planned, Part part, PerOperand<int64_t> steps) {
  for (auto &[which, place] : planned.places) {
    const int64_t offset = part.first * steps[which];
    steps[which] *= part.count > 1 ? part.size : 0;
    place.offset += offset;
    int64_t &alignment = planned.spec.operands[which].alignment;
    alignment = alignmentOf(offset | steps[which], alignment);
  }
  if (part.count > 1)
    planned.loops.push_back({part.count, steps});
}

CallLimits limitsFor(const Problem &problem, size_t axis, CallLimits limits) {
  if (needsOneCall(problem))
    return {INT32_MAX, INT64_MAX};
  const int64_t rowBytes = rowSteps(problem)[role::d];
  const int64_t entryBytes = batchSteps(problem, axis)[role::d];
  if (rowBytes)
    limits.rows = std::min(limits.rows, mostOutputBytes / rowBytes);
  if (entryBytes)
    limits.batch = std::min(limits.batch, mostOutputBytes / entryBytes);
  // Parts of a multiple of 256 rows keep every operand's alignment.
  if (limits.rows < problem.m && limits.rows > fullAlignment)
    limits.rows -= limits.rows % fullAlignment;
  return {std::max<int64_t>(limits.batch, 1),
          problem.rowsAreIndependent() ? std::max<int64_t>(limits.rows, 1)
                                       : INT64_MAX};
}

} // namespace

void simplifyLayout(Plan &plan, Problem &problem, const Device &device) {
  do
    removeAxes(problem);
  while (stageUndescribable(plan, problem, device.gpu));
}

void gatherBatchIfCheaper(Plan &plan, Problem &problem, const Device &device) {
  const int64_t calls = callCount(problem, device.info);
  if (calls == 1)
    return;
  Plan gatheredPlan = plan;
  Problem gathered = problem;
  for (int which = 0; which < operandCount; ++which)
    if (gathered.has(which) && !axesMerge(gathered, gathered[which]))
      stage(gatheredPlan, gathered, which,
            {0, 0, prefersColumnMajor(gathered, which), /*wholeBatch=*/true});
  simplifyLayout(gatheredPlan, gathered, device);
  const Costs &costs = device.gpu ? gpuCosts : hostCosts;
  const int64_t saved = calls - callCount(gathered, device.info);
  const double cost =
      costs.copy * ((gatheredPlan.before.size() > plan.before.size()) +
                    (gatheredPlan.after.size() > plan.after.size())) +
      costs.perByte * (gatheredPlan.scratchBytes - plan.scratchBytes);
  if (saved * costs.call <= cost && !needsOneCall(problem))
    return;
  plan = std::move(gatheredPlan);
  problem = std::move(gathered);
}

bool suitsPointerTables(const Problem &problem, const Device &device,
                        CallLimits limits) {
  // The library takes no epilogue, scale or factor in its memory with them.
  for (int which = role::bias; which < operandCount; ++which)
    if (problem.has(which) && !role::isHostFactor(which))
      return false;
  // The host's library packs a shared or a frozen B once, if it sees the
  // stride.
  const std::vector<int64_t> &ofB = problem[role::b].batchStrides;
  if (!device.gpu && (problem.attributes[MUBLASLTRT_ATTR_FROZEN_B] ||
                      std::count(ofB.begin(), ofB.end(), 0)))
    return false;
  // A device's cannot see how the entries are aligned.
  const bool aligned = everyOperand(problem, [](const Operand &operand) {
    uint64_t strides = 0;
    for (const int64_t stride : operand.batchStrides)
      strides |= stride;
    return strides * elementBytes(operand.type) % vectorAlignment == 0;
  });
  const int64_t entryBytes = problem.m * rowSteps(problem)[role::d];
  return device.info.takesPointerTables && (aligned || !device.gpu) &&
         !problem.hasEpilogue() &&
         !problem.attributes[MUBLASLTRT_ATTR_FILL_MODE] &&
         !problem.attributes[MUBLASLTRT_ATTR_EMULATION_KIND] &&
         elementBytes(problem[role::a].type) > 1 && problem.batch.size() > 1 &&
         problem.batch.size() <= tableKernelAxes &&
         problem.batchCount() <= limits.batch && entryBytes <= mostOutputBytes;
}

void planCallWithTables(Plan &plan, const Problem &problem) {
  PlannedGemm &planned = plan.gemms.emplace_back();
  planned.spec = specOf(problem, 0, 1, problem.m);
  planned.spec.batch = problem.batchCount();
  planned.spec.pointerTables = true;
  for (size_t axis = problem.batch.size(); axis-- > 0;)
    planned.tableAxes.push_back(
        {problem.batch[axis], batchSteps(problem, axis)});
  for (int which = 0; which < operandCount; ++which) {
    if (!problem.has(which))
      continue;
    planned.places.emplace_back(which, problem[which].place);
    GemmOperand &operand = planned.spec.operands[which];
    for (const auto &[count, steps] : planned.tableAxes) {
      operand.alignment = alignmentOf(steps[which], operand.alignment);
      operand.span += (count - 1) * steps[which] / elementBytes(operand.type);
    }
  }
}

void planCalls(Plan &plan, const Problem &problem, const Device &device,
               CallLimits limits) {
  if (needsOneCall(problem) && callCount(problem, device.info) > 1)
    fail(MUBLASLTRT_NOT_SUPPORTED,
         "amax needs one call for the whole batch, but the library cannot give "
         "each batch entry its own scale, alpha or beta");
  const size_t axis = libraryAxis(problem, device.info);
  const int64_t batch = axis < problem.batch.size() ? problem.batch[axis] : 1;
  limits = limitsFor(problem, axis, limits);
  if (needsOneCall(problem) && batch > limits.batch)
    fail(MUBLASLTRT_NOT_SUPPORTED,
         "amax needs one call for the whole batch, but the library takes no "
         "more than ",
         limits.batch, " entries");
  for (const Part entries : split(batch, limits.batch))
    for (const Part rows : split(problem.m, limits.rows)) {
      PlannedGemm &planned = plan.gemms.emplace_back();
      planned.spec = specOf(problem, axis, entries.size, rows.size);
      for (int which = 0; which < operandCount; ++which)
        if (problem.has(which))
          planned.places.emplace_back(which, problem[which].place);
      for (size_t other = 0; other < problem.batch.size(); ++other)
        if (other != axis)
          cover(planned, {0, 1, problem.batch[other]},
                batchSteps(problem, other));
      cover(planned, entries, batchSteps(problem, axis));
      cover(planned, rows, rowSteps(problem));
    }
}

} // namespace mublasltrt
