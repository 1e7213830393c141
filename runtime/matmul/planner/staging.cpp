#include "matmul/planner/staging.h"

#include "support/error.h"

#include <algorithm>

namespace mublasltrt {
namespace {

Place allocate(Plan &plan, int64_t bytes) {
  const Place place{scratchBuffer, plan.scratchBytes};
  plan.scratchBytes += roundUp(bytes, fullAlignment);
  return place;
}

// What an operand's leading dimension and batch stride must be multiples of.
int64_t strideMultiple(const Problem &problem, int which) {
  if (which != role::aux)
    return 1;
  return auxIsMask(problem.attributes) ? 16 : 8;
}

bool isMatrix(int which) { return which <= role::d || which == role::aux; }

// New memory for `like`, whose sizes are already those wanted.
Operand packedLike(Plan &plan, const Problem &problem, int which, Operand like,
                   const Staging &staging) {
  const int64_t bytes = elementBytes(like.type);
  Axis &inner = staging.columnMajor ? like.rows : like.columns;
  Axis &outer = staging.columnMajor ? like.columns : like.rows;
  inner.stride = 1;
  outer.stride = roundUp(inner.size, strideMultiple(problem, which));
  int64_t elements = checkedProduct(outer.stride, outer.size);
  // Each entry of a vector is aligned, since the batch may become a loop.
  if (!isMatrix(which))
    elements = roundUp(elements, vectorAlignment / bytes);
  const bool whole = staging.wholeBatch && !like.shared();
  for (size_t axis = problem.batch.size(); axis-- > 0;) {
    if (like.batchStrides[axis] == 0 && !whole)
      continue;
    like.batchStrides[axis] = elements;
    elements = checkedProduct(elements, problem.batch[axis]);
  }
  like.place = allocate(plan, checkedProduct(elements, bytes));
  like.alignment = fullAlignment;
  return like;
}

// The batch axes of a copy, and the run of one element.
CopyShape batchShape(const Problem &problem, const Operand &from,
                     const Operand &to) {
  const int64_t bytes = elementBytes(to.type);
  CopyShape shape(bytes);
  for (size_t axis = 0; axis < problem.batch.size(); ++axis)
    if (to.batchStrides[axis] != 0)
      shape.add({problem.batch[axis], problem.batch[axis],
                 from.batchStrides[axis] * bytes,
                 to.batchStrides[axis] * bytes});
  return shape;
}

// Fills all of `to`, with zeros where it is larger than `from`.
PlannedCopy copyBetween(const Problem &problem, const Operand &from,
                        const Operand &to) {
  const int64_t bytes = elementBytes(to.type);
  CopyShape shape = batchShape(problem, from, to);
  for (const auto axis : {&Operand::rows, &Operand::columns})
    shape.add({(to.*axis).size, std::min((to.*axis).size, (from.*axis).size),
               (from.*axis).stride * bytes, (to.*axis).stride * bytes});
  shape.simplify();
  return {from.place, to.place, shape};
}

// cuBLASLt 13 faults on bf16 rows that lie 2 GiB apart. A copy brings lines
// together, unless they are themselves about that long.
bool hasDistantLines(const Operand &operand) {
  const int64_t most = INT32_MAX / elementBytes(operand.type);
  const auto isDistant = [&](const auto &lines, const auto &within) {
    return lines.size > 1 && lines.stride > most && within.size <= most / 2;
  };
  return isDistant(operand.rows, operand.columns) ||
         isDistant(operand.columns, operand.rows);
}

bool isDescribable(const Problem &problem, int which, bool deviceMemory) {
  const Operand &operand = problem[which];
  const int64_t bytes = elementBytes(operand.type);
  const int64_t multiple = strideMultiple(problem, which);
  // A device may fault on an odd address that its heuristic was not told of.
  const bool needsVectors = deviceMemory && which != role::mantissaBits;
  if (operand.alignment <
      (needsVectors ? vectorAlignment : std::min<int64_t>(bytes, 8)))
    return false;
  if (deviceMemory && hasDistantLines(operand))
    return false;
  for (const int64_t stride : operand.batchStrides)
    if (stride < 0 || stride % multiple != 0 ||
        (needsVectors && !isMatrix(which) &&
         stride * bytes % vectorAlignment != 0))
      return false;
  if (which == role::a || which == role::b) {
    const bool conjugate =
        which == role::a ? problem.conjugateA : problem.conjugateB;
    return operand.isColumnMajor() || (operand.isRowMajor() && !conjugate);
  }
  return operand.isRowMajor() &&
         (operand.rows.size == 1 || operand.rows.stride % multiple == 0);
}

// Tiles of 128 lines by 4 blocks, each holding its lines as 32 groups of 4.
void tileInGroups(Plan &plan, Problem &problem, int which) {
  Operand &operand = problem[which];
  const int64_t lines = roundUp(operand.rows.size, 128);
  const int64_t blocks = roundUp(operand.columns.size, 4);
  stage(plan, problem, which, {lines, blocks});
  const Operand plain = operand;
  operand = packedLike(plan, problem, which, plain, {});
  const bool output = isOutput(which, problem.attributes);
  const int64_t bytes = elementBytes(plain.type);
  CopyShape shape = batchShape(problem, plain, operand);
  const auto add = [&](int64_t size, int64_t plainStride, int64_t tiledStride) {
    if (output)
      std::swap(plainStride, tiledStride);
    shape.add({size, size, plainStride * bytes, tiledStride * bytes});
  };
  shape.simplify();
  add(lines / 128, 128 * blocks, 128 * blocks);
  add(blocks / 4, 4, 512);
  add(32, blocks, 16);
  add(4, 32 * blocks, 4);
  add(4, 1, 1);
  shape.simplify();
  if (output)
    plan.after.insert(plan.after.begin(), {operand.place, plain.place, shape});
  else
    plan.before.push_back({plain.place, operand.place, shape});
}

} // namespace

void stage(Plan &plan, Problem &problem, int which, const Staging &staging) {
  const Operand original = problem[which];
  Operand padded = original;
  padded.rows.size = std::max(padded.rows.size, staging.rows);
  padded.columns.size = std::max(padded.columns.size, staging.columns);
  const int64_t scratchBytes = plan.scratchBytes;
  Operand &staged = problem[which] =
      packedLike(plan, problem, which, padded, staging);
  const bool output = isOutput(which, problem.attributes);
  if (which == role::b && problem.preparesB &&
      problem.attributes[MUBLASLTRT_ATTR_FROZEN_B]) {
    plan.preparedBytes = plan.scratchBytes - scratchBytes;
    plan.scratchBytes = scratchBytes;
    staged.place = {preparedBuffer, 0};
    plan.preparation = copyBetween(problem, original, staged);
  } else if (!output || problem.attributes[MUBLASLTRT_ATTR_FILL_MODE]) {
    // With a fill mode, the other triangle keeps what it held.
    plan.before.push_back(copyBetween(problem, original, staged));
  }
  if (output)
    plan.after.insert(plan.after.begin(),
                      copyBetween(problem, staged, original));
  // Other data comes and goes at a scratch address.
  if (which == role::b)
    problem.attributes[MUBLASLTRT_ATTR_FROZEN_B] = 0;
}

bool prefersColumnMajor(const Problem &problem, int which) {
  if (which != role::a && which != role::b)
    return false;
  // The library conjugates only what it transposes.
  if (which == role::a ? problem.conjugateA : problem.conjugateB)
    return true;
  const Operand &operand = problem[which];
  if (operand.isRowMajor() != operand.isColumnMajor())
    return operand.isColumnMajor();
  const int64_t rowStride = std::abs(operand.rows.stride);
  const int64_t columnStride = std::abs(operand.columns.stride);
  // Where it makes no difference, libraries do best with K innermost.
  if (rowStride == 0 || columnStride == 0 || rowStride == columnStride)
    return which == role::b;
  return rowStride < columnStride;
}

bool stageUndescribable(Plan &plan, Problem &problem, bool deviceMemory) {
  bool staged = false;
  for (int which = 0; which < operandCount; ++which) {
    if (!problem.has(which) || role::isHostFactor(which) ||
        scaleMode(which, problem.attributes) > MUBLASLTRT_SCALE_VECTOR ||
        isDescribable(problem, which, deviceMemory))
      continue;
    stage(plan, problem, which, {0, 0, prefersColumnMajor(problem, which)});
    // Even a packed copy's stride can pass what a descriptor holds.
    if (!isDescribable(problem, which, deviceMemory))
      fail(MUBLASLTRT_NOT_SUPPORTED, roleName(which),
           " has a side longer than ", INT32_MAX,
           ", which the library does not take");
    staged = true;
  }
  return staged;
}

void tileBlockScales(Plan &plan, Problem &problem) {
  for (int which = role::scaleA; which <= role::scaleDOut; ++which) {
    const int64_t mode = scaleMode(which, problem.attributes);
    if (!problem.has(which) || mode <= MUBLASLTRT_SCALE_VECTOR)
      continue;
    if (mode == MUBLASLTRT_SCALE_BLOCK128)
      stage(plan, problem, which, {0, 0, /*columnMajor=*/true});
    else if (mode == MUBLASLTRT_SCALE_BLOCK128X128)
      stage(plan, problem, which, {0, roundUp(problem[which].columns.size, 4)});
    else
      tileInGroups(plan, problem, which);
  }
}

void replaceByScratch(Plan &plan, Problem &problem, int which, int64_t rows,
                      int64_t columns) {
  Operand &operand = problem[which];
  operand.rows.size = rows;
  operand.columns.size = columns;
  const bool output = isOutput(which, problem.attributes);
  operand.batchStrides.assign(problem.batch.size(), output);
  operand = packedLike(plan, problem, which, operand,
                       {0, 0, /*columnMajor=*/which == role::b});
  if (!output)
    fillWithZeros(plan, problem, which);
  if (which == role::b)
    problem.attributes[MUBLASLTRT_ATTR_FROZEN_B] = 0;
}

void fillWithZeros(Plan &plan, const Problem &problem, int which) {
  Operand nothing = problem[which];
  nothing.place = {role::d, 0};
  nothing.rows.size = nothing.columns.size = 0;
  plan.before.push_back(copyBetween(problem, nothing, problem[which]));
}

void uploadFactor(Plan &plan, Problem &problem, int which) {
  const int onHost = which == role::alpha ? role::hostAlpha : role::hostBeta;
  problem[which] = problem[onHost];
  problem[which].place = allocate(plan, sizeof(Scalar));
  problem[onHost].present = false;
  plan.uploads.push_back({onHost, problem[which].place});
}

} // namespace mublasltrt
