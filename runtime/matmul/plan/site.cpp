#include "matmul/plan/site.h"

#include "support/error.h"

#include <cstring>

namespace mublasltrt {
namespace {

bool isReal(int32_t attribute) {
  return attribute >= MUBLASLTRT_ATTR_ALPHA &&
         attribute <= MUBLASLTRT_ATTR_BETA_IMAG;
}

int64_t largestValue(int32_t attribute) {
  switch (attribute) {
  case MUBLASLTRT_ATTR_TRANSPOSE_A:
  case MUBLASLTRT_ATTR_TRANSPOSE_B:
  case MUBLASLTRT_ATTR_FILL_MODE:
  case MUBLASLTRT_ATTR_EMULATION_KIND:
  case MUBLASLTRT_ATTR_EMULATION_STRATEGY:
    return 2;
  case MUBLASLTRT_ATTR_ACTIVATION:
    return lastActivation();
  case MUBLASLTRT_ATTR_BIAS_GRAD:
    return MUBLASLTRT_BIAS_GRAD_B;
  case MUBLASLTRT_ATTR_COMPUTE_TYPE:
    return MUBLASLTRT_COMPUTE_I32_PEDANTIC;
  case MUBLASLTRT_ATTR_SCALE_A_MODE:
  case MUBLASLTRT_ATTR_SCALE_B_MODE:
  case MUBLASLTRT_ATTR_SCALE_C_MODE:
  case MUBLASLTRT_ATTR_SCALE_D_MODE:
  case MUBLASLTRT_ATTR_SCALE_AUX_MODE:
  case MUBLASLTRT_ATTR_SCALE_D_OUT_MODE:
    return MUBLASLTRT_SCALE_BLOCK128X128;
  case MUBLASLTRT_ATTR_SM_COUNT_TARGET:
  case MUBLASLTRT_ATTR_EMULATION_SPECIAL_VALUES:
  case MUBLASLTRT_ATTR_EMULATION_MAX_MANTISSA_BITS:
  case MUBLASLTRT_ATTR_EMULATION_MANTISSA_BIT_OFFSET:
  case MUBLASLTRT_ATTR_PADDED_SIZE:
    return INT32_MAX;
  default:
    return 1;
  }
}

std::atomic<int64_t> frozenTokens{0};

} // namespace

Site::Site() {
  setReal(MUBLASLTRT_ATTR_ALPHA, 1);
  setReal(MUBLASLTRT_ATTR_BETA, 1);
  set(MUBLASLTRT_ATTR_EMULATION_SPECIAL_VALUES,
      MUBLASLTRT_EMULATION_SPECIAL_VALUES_ALL);
}

void Site::set(int32_t attribute, int64_t value) {
  require(attribute >= 0 && attribute < attributeCount,
          "unknown matmul attribute ", attribute);
  require(!isReal(attribute), "matmul attribute ", attribute, " is real");
  const int64_t smallest =
      attribute == MUBLASLTRT_ATTR_EMULATION_MANTISSA_BIT_OFFSET ? INT32_MIN
                                                                 : 0;
  require(value >= smallest && value <= largestValue(attribute),
          "matmul attribute ", attribute, " is ", value, ", but must be from ",
          smallest, " to ", largestValue(attribute));
  attributes[attribute] =
      attribute == MUBLASLTRT_ATTR_FROZEN_B && value ? ++frozenTokens : value;
}

void Site::setReal(int32_t attribute, double value) {
  require(isReal(attribute), "matmul attribute ", attribute, " is not real");
  std::memcpy(&attributes[attribute], &value, sizeof value);
}

std::complex<double> constantFactor(const Attributes &attributes, int real) {
  double parts[2];
  std::memcpy(parts, &attributes[real], sizeof parts);
  return {parts[0], parts[1]};
}

} // namespace mublasltrt
