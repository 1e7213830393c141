#include "matmul/plan/problem.h"

#include "support/error.h"

#include <algorithm>

namespace mublasltrt {
namespace {

using Shape = std::vector<Axis>;

Shape scaleShape(int64_t mode, Axis lines, int64_t length) {
  switch (mode) {
  case MUBLASLTRT_SCALE_VECTOR:
    return {lines};
  case MUBLASLTRT_SCALE_BLOCK16:
    return {lines, {divideUp(length, 16)}};
  case MUBLASLTRT_SCALE_BLOCK32:
    return {lines, {divideUp(length, 32)}};
  case MUBLASLTRT_SCALE_BLOCK128:
    return {lines, {divideUp(length, 128)}};
  case MUBLASLTRT_SCALE_BLOCK128X128:
    return {{divideUp(lines.size, 128)}, {divideUp(length, 128)}};
  default:
    return {};
  }
}

// The axes after the batch, as they are stored.
Shape innerShape(const Problem &problem, int which) {
  const Attributes &attributes = problem.attributes;
  const Axis m{problem.m, 0, Dimension::M}, n{problem.n, 0, Dimension::N},
      k{problem.k, 0, Dimension::K};
  const int64_t mode = scaleMode(which, attributes);
  switch (which) {
  case role::a:
    return attributes[MUBLASLTRT_ATTR_TRANSPOSE_A] ? Shape{k, m} : Shape{m, k};
  case role::b:
    return attributes[MUBLASLTRT_ATTR_TRANSPOSE_B] ? Shape{n, k} : Shape{k, n};
  case role::c:
  case role::d:
    return {m, n};
  case role::aux:
    return {m, auxIsMask(attributes) ? Axis{16 * divideUp(n.size, 128)} : n};
  case role::bias:
    return {n};
  case role::biasGrad:
    return {attributes[MUBLASLTRT_ATTR_BIAS_GRAD] == MUBLASLTRT_BIAS_GRAD_A
                ? m
                : n};
  case role::alpha:
    return attributes[MUBLASLTRT_ATTR_ALPHA_VECTOR] ? Shape{n} : Shape{};
  case role::beta:
    return attributes[MUBLASLTRT_ATTR_BETA_VECTOR] ? Shape{n} : Shape{};
  case role::scaleA:
    return scaleShape(mode, m, k.size);
  case role::scaleB:
    return scaleShape(mode, n, k.size);
  default:
    return scaleShape(mode, m, n.size);
  }
}

bool mayHaveBatch(int which) {
  return !role::isHostFactor(which) && which < role::amaxD;
}

[[noreturn]] void failShape(const Problem &problem, int which,
                            const Array &array, const Shape &inner) {
  std::string wanted;
  if (mayHaveBatch(which))
    for (const int64_t size : problem.batch)
      wanted += concat(size, "x");
  for (const Axis &axis : inner)
    wanted += concat(axis.size, "x");
  fail(MUBLASLTRT_INVALID_ARGUMENT, roleName(which), " is ", shapeText(array),
       ", but M = ", problem.m, ", N = ", problem.n, " and K = ", problem.k,
       " make it ", wanted, typeName(array.type));
}

Operand readOperand(const Problem &problem, int which, const Array &array) {
  Shape inner = innerShape(problem, which);
  const int batchRank = array.rank - int(inner.size());
  const bool output = isOutput(which, problem.attributes);
  const int fullRank = mayHaveBatch(which) ? problem.batch.size() : 0;
  if (batchRank != fullRank && (batchRank != 0 || output))
    failShape(problem, which, array, inner);
  const auto strideOf = [&](int axis, int64_t size, bool mayBroadcast) {
    if (array.sizes[axis] != size && !(mayBroadcast && array.sizes[axis] == 1))
      failShape(problem, which, array, inner);
    return array.sizes[axis] == 1 ? 0 : array.strides[axis];
  };
  Operand operand;
  operand.present = true;
  operand.type = array.type;
  operand.place.buffer = which;
  operand.batchStrides.resize(problem.batch.size());
  for (int axis = 0; axis < batchRank; ++axis)
    operand.batchStrides[axis] = strideOf(axis, problem.batch[axis], !output);
  for (size_t axis = 0; axis < inner.size(); ++axis)
    inner[axis].stride =
        strideOf(batchRank + axis, inner[axis].size, which == role::c);
  if (!inner.empty())
    operand.columns = inner.back();
  if (inner.size() == 2)
    operand.rows = inner.front();
  return operand;
}

void checkOperandsMatchAttributes(const Attributes &attributes,
                                  const OperandArrays &arrays) {
  for (const int which : {role::a, role::b, role::d}) {
    require(arrays[which], roleName(which), " is not given");
    require(arrays[which]->rank >= 2, roleName(which), " has rank ",
            arrays[which]->rank, ", but needs at least 2");
  }
  const int64_t biasGrad = attributes[MUBLASLTRT_ATTR_BIAS_GRAD];
  const bool activation = attributes[MUBLASLTRT_ATTR_ACTIVATION];
  const bool backward = isBackward(attributes);
  require(!biasGrad == !arrays[role::biasGrad],
          "the attribute and the operand for bias_grad must come together");
  require(biasGrad != MUBLASLTRT_BIAS_GRAD_D || backward,
          "the bias gradient of D needs a backward activation");
  require(biasGrad <= MUBLASLTRT_BIAS_GRAD_D || !activation,
          "the bias gradient of A or B cannot have an activation");
  require(!arrays[role::bias] || (!biasGrad && !backward),
          "a bias cannot come with a gradient");
  require(!backward || arrays[role::aux], "a backward activation needs aux");
  require(!arrays[role::aux] ||
              traitsOf(activationOf(attributes)).aux != ActivationTraits::NoAux,
          "aux needs an activation that has a derivative");
  require(!arrays[role::aux] || !auxIsMask(attributes) ||
              elementBytes(arrays[role::aux]->type) == 1,
          "ReLU's aux must be a mask of bytes");
  require(!(arrays[role::alpha] && arrays[role::hostAlpha]) &&
              !(arrays[role::beta] && arrays[role::hostBeta]),
          "alpha or beta is given twice");
}

} // namespace

const char *roleName(int which) {
  constexpr const char *names[operandCount] = {
      "A",         "B",           "C",       "D",        "bias",
      "aux",       "bias_grad",   "alpha",   "beta",     "alpha",
      "beta",      "scale_a",     "scale_b", "scale_c",  "scale_d",
      "scale_aux", "scale_d_out", "amax_d",  "amax_aux", "mantissa_bits"};
  return names[which];
}

bool isOutput(int which, const Attributes &attributes) {
  return which == role::d || which == role::biasGrad ||
         which >= role::scaleDOut ||
         (which == role::aux && !isBackward(attributes));
}

Axis *Operand::axisOf(Dimension dimension) {
  if (rows.dimension == dimension)
    return &rows;
  return columns.dimension == dimension ? &columns : nullptr;
}

bool Operand::shared() const {
  return std::all_of(batchStrides.begin(), batchStrides.end(),
                     [](int64_t stride) { return stride == 0; });
}

bool Operand::isRowMajor() const {
  return (columns.size == 1 || columns.stride == 1) &&
         (rows.size == 1 ||
          (rows.stride >= columns.size && rows.stride <= INT32_MAX));
}

bool Operand::isColumnMajor() const {
  Operand transposed = *this;
  transposed.transpose();
  return transposed.isRowMajor();
}

int64_t Problem::batchCount() const {
  int64_t count = 1;
  for (const int64_t size : batch)
    count = checkedProduct(count, size);
  return count;
}

bool Problem::hasEpilogue() const {
  return has(role::bias) || has(role::biasGrad) ||
         attributes[MUBLASLTRT_ATTR_ACTIVATION];
}

bool Problem::rowsAreIndependent() const {
  for (int which = role::scaleA; which <= role::scaleDOut; ++which)
    if (has(which) && which != role::scaleB &&
        scaleMode(which, attributes) > MUBLASLTRT_SCALE_VECTOR)
      return false;
  return !attributes[MUBLASLTRT_ATTR_FILL_MODE] && !has(role::scaleDOut) &&
         (!has(role::biasGrad) ||
          attributes[MUBLASLTRT_ATTR_BIAS_GRAD] == MUBLASLTRT_BIAS_GRAD_A);
}

Problem readProblem(const Attributes &attributes, const OperandArrays &arrays) {
  checkOperandsMatchAttributes(attributes, arrays);
  const Array &a = *arrays[role::a], &d = *arrays[role::d];
  const int64_t transposeA = attributes[MUBLASLTRT_ATTR_TRANSPOSE_A];
  const int64_t transposeB = attributes[MUBLASLTRT_ATTR_TRANSPOSE_B];
  Problem problem;
  problem.attributes = attributes;
  problem.batch.assign(d.sizes, d.sizes + d.rank - 2);
  problem.m = d.sizes[d.rank - 2];
  problem.n = d.sizes[d.rank - 1];
  problem.k = a.sizes[a.rank - (transposeA ? 2 : 1)];
  for (int which = 0; which < operandCount; ++which)
    if (arrays[which])
      problem[which] = readOperand(problem, which, *arrays[which]);
  if (transposeA)
    problem[role::a].transpose();
  if (transposeB)
    problem[role::b].transpose();
  problem.conjugateA = transposeA == 2 && isComplex(a.type);
  problem.conjugateB = transposeB == 2 && isComplex(problem[role::b].type);
  return problem;
}

} // namespace mublasltrt
