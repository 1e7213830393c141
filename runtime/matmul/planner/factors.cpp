#include "matmul/planner/factors.h"

#include "matmul/planner/staging.h"
#include "support/error.h"

namespace mublasltrt {
namespace {

int64_t defaultComputeType(int32_t type) {
  if (type == MUBLASLTRT_F64 || type == MUBLASLTRT_C128)
    return MUBLASLTRT_COMPUTE_F64;
  return type == MUBLASLTRT_I8 || type == MUBLASLTRT_U8
             ? MUBLASLTRT_COMPUTE_I32
             : MUBLASLTRT_COMPUTE_F32;
}

int32_t naturalScaleType(const Problem &problem) {
  const int32_t result = problem[role::d].type;
  switch (problem.attributes[MUBLASLTRT_ATTR_COMPUTE_TYPE]) {
  case MUBLASLTRT_COMPUTE_F16:
  case MUBLASLTRT_COMPUTE_F16_PEDANTIC:
    return MUBLASLTRT_F16;
  case MUBLASLTRT_COMPUTE_F64:
  case MUBLASLTRT_COMPUTE_F64_PEDANTIC:
    return isComplex(result) ? MUBLASLTRT_C128 : MUBLASLTRT_F64;
  case MUBLASLTRT_COMPUTE_I32:
  case MUBLASLTRT_COMPUTE_I32_PEDANTIC:
    return result == MUBLASLTRT_I32 ? MUBLASLTRT_I32 : MUBLASLTRT_F32;
  default:
    return isComplex(result) ? MUBLASLTRT_C64 : MUBLASLTRT_F32;
  }
}

// The library reads a factor in the target's memory as it is.
int32_t chooseScaleType(const Problem &problem) {
  const Operand &alpha = problem[role::alpha], &beta = problem[role::beta];
  if (alpha.present && beta.present)
    require(alpha.type == beta.type, "alpha is ", typeName(alpha.type),
            " and beta is ", typeName(beta.type), "; they must have one type");
  if (alpha.present || beta.present)
    return alpha.present ? alpha.type : beta.type;
  return naturalScaleType(problem);
}

bool isVector(const Operand &factor) {
  return factor.present && factor.columns.dimension == Dimension::N;
}

void choosePointerMode(Plan &plan, Problem &problem) {
  if (!problem.has(role::alpha) && !problem.has(role::beta))
    return;
  if (isVector(problem[role::alpha]) && !problem.has(role::beta)) {
    problem.pointerMode = !problem.has(role::c) && problem[role::alpha].shared()
                              ? PointerMode::AlphaVectorBetaZero
                              : PointerMode::AlphaVectorBetaHost;
    return;
  }
  const bool vectors =
      isVector(problem[role::alpha]) || isVector(problem[role::beta]);
  problem.pointerMode =
      vectors ? PointerMode::DeviceVector : PointerMode::Device;
  for (const int which : {role::alpha, role::beta}) {
    if (!problem.has(which))
      uploadFactor(plan, problem, which);
    // No descriptor has a stride of 0, so this is then copied out in full.
    if (vectors && !isVector(problem[which]))
      problem[which].columns = {problem.n, 0, Dimension::N};
  }
}

} // namespace

void planFactors(Plan &plan, Problem &problem) {
  Attributes &attributes = problem.attributes;
  int64_t &computeType = attributes[MUBLASLTRT_ATTR_COMPUTE_TYPE];
  if (computeType == MUBLASLTRT_COMPUTE_DEFAULT)
    computeType = defaultComputeType(problem[role::a].type);

  const auto alpha = constantFactor(attributes, MUBLASLTRT_ATTR_ALPHA);
  const auto beta = constantFactor(attributes, MUBLASLTRT_ATTR_BETA);
  if (beta == 0.0 && !problem.has(role::beta) && !problem.has(role::hostBeta))
    problem[role::c].present = false;
  if (!problem.has(role::c))
    problem[role::beta].present = problem[role::scaleC].present = false;

  plan.scaleType = problem.scaleType = chooseScaleType(problem);
  plan.alpha = encodeScalar(plan.scaleType, alpha);
  plan.beta = encodeScalar(plan.scaleType, problem.has(role::c) ? beta : 0.0);
  for (int real = MUBLASLTRT_ATTR_ALPHA; real <= MUBLASLTRT_ATTR_BETA_IMAG;
       ++real)
    attributes[real] = 0;

  for (const auto &[onHost, inMemory] :
       {std::pair(role::hostAlpha, role::alpha),
        std::pair(role::hostBeta, role::beta)}) {
    Operand &factor = problem[onHost] = {};
    factor.present = !problem.has(inMemory);
    factor.type = plan.scaleType;
    factor.place.buffer = onHost;
    factor.batchStrides.resize(problem.batch.size());
  }
  choosePointerMode(plan, problem);
}

} // namespace mublasltrt
