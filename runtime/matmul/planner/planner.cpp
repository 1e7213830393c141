#include "matmul/planner/planner.h"

#include "device/built_in_kernels.h"
#include "matmul/kernels/late_epilogue.h"
#include "matmul/planner/batching.h"
#include "matmul/planner/factors.h"
#include "matmul/planner/padding.h"
#include "matmul/planner/staging.h"
#include "support/error.h"

#include <algorithm>
#include <utility>

namespace mublasltrt {
namespace {

enum class Padding { IfFaster, Never, Always, WithKInnermost };

struct Route {
  const char *name;
  Padding padding;
  CallLimits limits;
};

// One axis of a device's grid holds no more than 65535 blocks.
constexpr CallLimits usual{65535, INT32_MAX};

constexpr Route routes[routeCount] = {
    {"direct", Padding::IfFaster, usual},
    {"unpadded", Padding::Never, usual},
    {"aligned copies", Padding::Always, usual},
    {"aligned copies with K innermost", Padding::WithKInnermost, usual},
    {"fewer rows", Padding::Never, {usual.batch, 32768}},
    {"smaller batches", Padding::Never, {1024, usual.rows}},
    {"no batch", Padding::Never, {1, usual.rows}},
    {"small aligned parts", Padding::WithKInnermost, {1, 4096}}};

// A sum over nothing is still a result. False if that is all there is to do.
bool fillEmptyDimensions(Plan &plan, Problem &problem) {
  const bool noResult = problem.m == 0 || problem.n == 0;
  const Operand &gradient = problem[role::biasGrad];
  const bool hasGradient =
      gradient.present && gradient.columns.size && problem.batchCount();
  const bool sumsInput =
      hasGradient &&
      problem.attributes[MUBLASLTRT_ATTR_BIAS_GRAD] != MUBLASLTRT_BIAS_GRAD_D;
  if (problem.batchCount() == 0 || (noResult && !sumsInput)) {
    for (const int which : {role::amaxD, role::amaxAux})
      if (problem.has(which))
        fillWithZeros(plan, problem, which);
    if (hasGradient)
      fillWithZeros(plan, problem, role::biasGrad);
    return false;
  }
  // What is left is run with zeros in place of each empty dimension.
  constexpr int64_t standIn = 16;
  for (int64_t *size : {&problem.m, &problem.n, &problem.k})
    *size = *size ? *size : standIn;
  for (int which = 0; which < operandCount; ++which) {
    const Operand &operand = problem[which];
    const auto sizeOf = [](const Axis &axis) {
      return axis.size ? axis.size
                       : (axis.dimension == Dimension::Other ? 1 : standIn);
    };
    if (operand.present && (!operand.rows.size || !operand.columns.size))
      replaceByScratch(plan, problem, which, sizeOf(operand.rows),
                       sizeOf(operand.columns));
  }
  return true;
}

// A library that does not emulate may leave the count unwritten.
void presetMantissaBits(Plan &plan, Problem &problem) {
  Operand &bits = problem[role::mantissaBits];
  if (!bits.present)
    return;
  require(bits.type == MUBLASLTRT_I32, "mantissa_bits must be i32");
  plan.uploads.push_back({role::mantissaBits, bits.place});
  bits.present = problem.attributes[MUBLASLTRT_ATTR_EMULATION_KIND];
}

bool isSymmetricInMAndN(const Problem &problem) {
  for (int which = role::bias; which < operandCount; ++which) {
    const Operand &operand = problem[which];
    const bool outerScale =
        (which == role::scaleA || which == role::scaleB) &&
        scaleMode(which, problem.attributes) == MUBLASLTRT_SCALE_VECTOR;
    if (operand.present && !outerScale &&
        (operand.columns.dimension != Dimension::Other ||
         operand.rows.dimension != Dimension::Other ||
         scaleMode(which, problem.attributes) != MUBLASLTRT_SCALE_SCALAR))
      return false;
  }
  return true;
}

// Computes a column-major D as the transposed product of B and A.
void transposeIfColumnMajor(Problem &problem) {
  const Operand &d = problem[role::d];
  if (d.isRowMajor() || !d.isColumnMajor() || !isSymmetricInMAndN(problem))
    return;
  Attributes &attributes = problem.attributes;
  std::swap(problem.m, problem.n);
  std::swap(problem[role::a], problem[role::b]);
  std::swap(problem.conjugateA, problem.conjugateB);
  std::swap(problem[role::scaleA], problem[role::scaleB]);
  std::swap(attributes[MUBLASLTRT_ATTR_SCALE_A_MODE],
            attributes[MUBLASLTRT_ATTR_SCALE_B_MODE]);
  for (const int which : {role::a, role::b, role::c, role::d})
    problem[which].transpose();
  for (Operand &operand : problem.operands)
    for (Axis *axis : {&operand.rows, &operand.columns})
      if (axis->dimension == Dimension::M || axis->dimension == Dimension::N)
        axis->dimension =
            axis->dimension == Dimension::M ? Dimension::N : Dimension::M;
  if (int64_t &fillMode = attributes[MUBLASLTRT_ATTR_FILL_MODE])
    fillMode = 3 - fillMode;
  attributes[MUBLASLTRT_ATTR_FROZEN_B] = 0;
}

bool hasKInnermost(const Problem &problem) {
  return !prefersColumnMajor(problem, role::a) &&
         prefersColumnMajor(problem, role::b);
}

bool isSameView(const Operand &c, const Operand &d) {
  return c.type == d.type && c.batchStrides == d.batchStrides &&
         c.rows.stride == d.rows.stride && c.columns.stride == d.columns.stride;
}

} // namespace

int64_t alignmentClass(const Array &array, const Device &device) {
  const int64_t alignment = alignmentOf(addressOf(array.data));
  if (!device.gpu)
    return std::min(alignment, elementBytes(array.type));
  return alignment == fullAlignment ? alignment
                                    : std::min(alignment, vectorAlignment);
}

Aliasing aliasingOf(const OperandArrays &arrays) {
  const Array *c = arrays[role::c], *d = arrays[role::d];
  if (!c || !d || !overlap(*c, *d))
    return Aliasing::None;
  return c->data == d->data ? Aliasing::SameAddress : Aliasing::Overlap;
}

Plan makePlan(const Attributes &attributes, const OperandArrays &arrays,
              Target &target, size_t routeIndex) {
  const Device &device = target.device;
  const Route &route = routes[routeIndex];
  Plan plan;
  plan.routeName = route.name;
  Problem problem = readProblem(attributes, arrays);
  for (int which = 0; which < operandCount; ++which)
    if (arrays[which])
      problem[which].alignment = alignmentClass(*arrays[which], device);
  problem.preparesB = device.gpu;
  presetMantissaBits(plan, problem);
  if (!fillEmptyDimensions(plan, problem))
    return plan;
  planFactors(plan, problem);
  transposeIfColumnMajor(problem);

  const Aliasing aliasing = aliasingOf(arrays);
  if (problem.has(role::c) && aliasing != Aliasing::None &&
      !(aliasing == Aliasing::SameAddress &&
        isSameView(problem[role::c], problem[role::d])))
    stage(plan, problem, role::c, {});

  // The library is not told of these, and they are no part of a tuning
  // signature.
  const bool needsKInnermost =
      std::exchange(problem.attributes[MUBLASLTRT_ATTR_K_INNERMOST], 0);
  const int64_t paddedSize =
      std::exchange(problem.attributes[MUBLASLTRT_ATTR_PADDED_SIZE], 0);
  const bool pads = route.padding >= Padding::Always ||
                    (needsKInnermost && !hasKInnermost(problem)) ||
                    (device.gpu && (needsPadding(problem) ||
                                    (route.padding == Padding::IfFaster &&
                                     paddingPays(problem, paddedSize))));
  if (pads && routeIndex == 0)
    plan.routeName = "padded";
  if (pads)
    pad(plan, problem,
        needsKInnermost || route.padding == Padding::WithKInnermost);
  simplifyLayout(plan, problem, device);
  if (routeIndex == 0 && suitsPointerTables(problem, device, route.limits) &&
      (!device.gpu || builtInKernels(target).tables)) {
    if (!pads)
      plan.routeName = "pointer tables";
    planCallWithTables(plan, problem);
    return plan;
  }
  if (route.limits.batch > 1)
    gatherBatchIfCheaper(plan, problem, device);
  if (routeIndex == 0)
    postponeEpilogueIfFaster(plan, problem, target);
  tileBlockScales(plan, problem);
  planCalls(plan, problem, device, route.limits);
  return plan;
}

} // namespace mublasltrt
