// What the runtime knows of each activation in mublasltrt.h.
#pragma once

#include "mublasltrt.h"

namespace mublasltrt {

struct ActivationTraits {
  enum Aux { NoAux, Mask, Values };

  const char *name; // Null for a number that is no activation's.
  Aux aux;
  bool isBackward;
};

constexpr ActivationTraits traitsOf(mublasltrt_activation activation) {
  switch (activation) {
  case MUBLASLTRT_ACTIVATION_NONE:
    return {"none", ActivationTraits::NoAux, false};
  case MUBLASLTRT_ACTIVATION_RELU:
    return {"relu", ActivationTraits::Mask, false};
  case MUBLASLTRT_ACTIVATION_GELU_ERF:
    return {"gelu_erf", ActivationTraits::Values, false};
  case MUBLASLTRT_ACTIVATION_GELU_TANH:
    return {"gelu_tanh", ActivationTraits::Values, false};
  case MUBLASLTRT_ACTIVATION_DRELU:
    return {"drelu", ActivationTraits::Mask, true};
  case MUBLASLTRT_ACTIVATION_DGELU_ERF:
    return {"dgelu_erf", ActivationTraits::Values, true};
  case MUBLASLTRT_ACTIVATION_DGELU_TANH:
    return {"dgelu_tanh", ActivationTraits::Values, true};
  }
  return {nullptr, ActivationTraits::NoAux, false};
}

// Their numbers have no gaps.
constexpr int32_t lastActivation() {
  int32_t last = 0;
  while (traitsOf(mublasltrt_activation(last + 1)).name)
    ++last;
  return last;
}

} // namespace mublasltrt
