#include "matmul/planner/padding.h"

#include "matmul/planner/staging.h"

#include <algorithm>

namespace mublasltrt {
namespace {

// Rough figures for a large GPU; only their ratios matter. Tensor cores slow
// down about in step with the width of the loads that feed them.
constexpr double flopsPerMicrosecondAndByteOfAlignment = 25e6;
constexpr double copiedBytesPerMicrosecond = 0.8e6;
constexpr double microsecondsToLaunchCopies = 5;

double microsecondsSaved(double flops, int64_t alignment) {
  return flops / flopsPerMicrosecondAndByteOfAlignment *
         (1.0 / alignment - 1.0 / vectorAlignment);
}

double microsecondsToCopy(double bytes) {
  return microsecondsToLaunchCopies + bytes / copiedBytesPerMicrosecond;
}

// What the saving must be multiplied by, for a cube of this size to break even.
double correctionFor(double size) {
  constexpr int bytes = 2, matrices = 3;
  return microsecondsToCopy(matrices * bytes * size * size) /
         microsecondsSaved(2 * size * size * size, bytes);
}

bool usesTensorCores(const Problem &problem) {
  const int64_t compute = problem.attributes[MUBLASLTRT_ATTR_COMPUTE_TYPE];
  return elementBytes(problem[role::a].type) <= 2 ||
         (compute >= MUBLASLTRT_COMPUTE_F32_FAST_F16 &&
          compute <= MUBLASLTRT_COMPUTE_F32_FAST_TF32);
}

// Of the start and the end of every row, as it is stored.
int64_t rowAlignment(const Operand &operand, bool columnMajor) {
  const Axis &inner = columnMajor ? operand.rows : operand.columns;
  const Axis &outer = columnMajor ? operand.columns : operand.rows;
  uint64_t elements = inner.size | (outer.size > 1 ? outer.stride : 0);
  for (const int64_t stride : operand.batchStrides)
    elements |= stride;
  return alignmentOf(elements * elementBytes(operand.type) | operand.alignment,
                     vectorAlignment);
}

int64_t multipleFor(const Operand &operand) {
  return vectorAlignment / elementBytes(operand.type);
}

bool takesAMaximum(const Problem &problem) {
  return problem.has(role::amaxD) || problem.has(role::amaxAux) ||
         problem.has(role::scaleDOut);
}

int64_t worstAlignment(const Problem &problem) {
  int64_t alignment = vectorAlignment;
  for (int which = role::a; which <= role::d; ++which)
    if (problem.has(which))
      alignment =
          std::min(alignment, rowAlignment(problem[which],
                                           prefersColumnMajor(problem, which)));
  return alignment;
}

// cuBLASLt 13.1 has returned a wrong result for one, with no error.
bool isBatchOfVectorsWithDeviceFactors(const Problem &problem) {
  return problem.pointerMode != PointerMode::Host &&
         (problem.m == 1 || problem.n == 1) && problem.batchCount() > 1;
}

} // namespace

bool needsPadding(const Problem &problem) {
  // With rows off 16 bytes cuBLASLt 13.1 misapplies FP8 scales, and has 16-bit
  // ReLU kernels that turn NaN into 0.
  const int32_t type = problem[role::a].type;
  const bool needsAlignment =
      isFloat8(type) || (elementBytes(type) == 2 &&
                         problem.attributes[MUBLASLTRT_ATTR_ACTIVATION] ==
                             MUBLASLTRT_ACTIVATION_RELU);
  return (needsAlignment && worstAlignment(problem) < vectorAlignment) ||
         isBatchOfVectorsWithDeviceFactors(problem);
}

bool paddingPays(const Problem &problem, int64_t paddedSize) {
  // An added zero times an infinity is NaN, which would become the maximum.
  if (!usesTensorCores(problem) || takesAMaximum(problem))
    return false;
  const int64_t alignment = worstAlignment(problem);
  if (alignment == vectorAlignment)
    return false;
  Plan trial;
  Problem padded = problem;
  pad(trial, padded, /*kInnermost=*/false);
  const double flops =
      2.0 * problem.m * problem.n * problem.k * problem.batchCount();
  const double correction = paddedSize ? correctionFor(paddedSize) : 1;
  return correction * microsecondsSaved(flops, alignment) >
         microsecondsToCopy(trial.scratchBytes);
}

void pad(Plan &plan, Problem &problem, bool kInnermost) {
  // An added row would hold the bias, and count towards an amax or a scale.
  const bool mayAddRows = !problem.has(role::bias) || !takesAMaximum(problem);
  PerOperand<bool> columnMajor = {};
  columnMajor[role::a] = kInnermost || !mayAddRows
                             ? problem.conjugateA
                             : prefersColumnMajor(problem, role::a);
  columnMajor[role::b] = kInnermost || prefersColumnMajor(problem, role::b);
  const int64_t multiple = std::max<int64_t>(
      {2, multipleFor(problem[role::a]), multipleFor(problem[role::d])});
  const bool blockScaled =
      scaleMode(role::scaleA, problem.attributes) > MUBLASLTRT_SCALE_VECTOR;
  if (mayAddRows &&
      (columnMajor[role::a] || blockScaled ||
       (problem.m == 1 && isBatchOfVectorsWithDeviceFactors(problem))))
    problem.m = roundUp(problem.m, multiple);
  problem.n = roundUp(problem.n, multiple);
  problem.k = roundUp(problem.k, multiple);
  const auto paddedSize = [&](const Axis &axis) {
    const int64_t sizes[] = {problem.m, problem.n, problem.k, axis.size};
    return sizes[int(axis.dimension)];
  };
  for (int which = 0; which < operandCount; ++which) {
    const Operand &operand = problem[which];
    if (!operand.present)
      continue;
    const Staging staging{paddedSize(operand.rows), paddedSize(operand.columns),
                          columnMajor[which]};
    const bool grows = staging.rows != operand.rows.size ||
                       staging.columns != operand.columns.size;
    const bool laidOut =
        (staging.columnMajor ? operand.isColumnMajor()
                             : operand.isRowMajor()) &&
        rowAlignment(operand, staging.columnMajor) == vectorAlignment;
    if (grows || (which <= role::d && !laidOut))
      stage(plan, problem, which, staging);
  }
}

} // namespace mublasltrt
