// One call of the library, as the core asks a back end for it.
#pragma once

#include "mublasltrt.h"
#include "support/activation.h"

#include <array>
#include <memory>
#include <string>
#include <vector>

namespace mublasltrt {

// A handle that frees itself.
using Handle = std::shared_ptr<void>;

// Short names for MUBLASLTRT_OPERAND_*.
namespace role {
enum : int {
  a,
  b,
  c,
  d,
  bias,
  aux,
  biasGrad,
  alpha,
  beta,
  hostAlpha,
  hostBeta,
  scaleA,
  scaleB,
  scaleC,
  scaleD,
  scaleAux,
  scaleDOut,
  amaxD,
  amaxAux,
  mantissaBits
};
static_assert(int(mantissaBits) == MUBLASLTRT_OPERAND_MANTISSA_BITS);

constexpr bool isHostFactor(int role) {
  return role == hostAlpha || role == hostBeta;
}
constexpr bool isFactor(int role) { return role >= alpha && role <= hostBeta; }
} // namespace role

constexpr int operandCount = MUBLASLTRT_OPERAND_MANTISSA_BITS + 1;
constexpr int attributeCount = MUBLASLTRT_ATTR_PADDED_SIZE + 1;

// Indexed by MUBLASLTRT_OPERAND_*.
template <typename T> using PerOperand = std::array<T, operandCount>;
// The options that steer the heuristic. Each is 0 unless it was set, so the
// limit is kept as one more than its bytes.
namespace preference {
enum : int {
  workspaceLimit = attributeCount,
  algorithmCount,
  implementationMask,
  end
};
} // namespace preference
// Indexed by MUBLASLTRT_ATTR_*, and then by preference. A real attribute is
// kept as its bits, and FROZEN_B as a token that no other site has.
using Attributes = std::array<int64_t, preference::end>;

inline mublasltrt_activation activationOf(const Attributes &attributes) {
  return mublasltrt_activation(attributes[MUBLASLTRT_ATTR_ACTIVATION]);
}
inline bool isBackward(const Attributes &attributes) {
  return traitsOf(activationOf(attributes)).isBackward;
}
inline bool auxIsMask(const Attributes &attributes) {
  return traitsOf(activationOf(attributes)).aux == ActivationTraits::Mask;
}

// MUBLASLTRT_SCALE_SCALAR for what is not a scale.
inline int64_t scaleMode(int which, const Attributes &attributes) {
  if (which < role::scaleA || which > role::scaleDOut)
    return MUBLASLTRT_SCALE_SCALAR;
  return attributes[MUBLASLTRT_ATTR_SCALE_A_MODE + which - role::scaleA];
}

enum class PointerMode {
  Host,
  Device,
  DeviceVector,
  AlphaVectorBetaZero,
  AlphaVectorBetaHost
};

// In elements, but for the alignment.
struct GemmOperand {
  bool present = false;
  int32_t type = 0;
  int64_t alignment = 0;
  int64_t leadingDimension = 0;
  int64_t batchStride = 0;
  int64_t span = 0;
};

// Row-major, with layouts that the library can describe. Alpha and beta are
// each present once: in host memory or in the target's.
struct GemmSpec {
  int64_t m = 0, n = 0, k = 0, batch = 1;
  int32_t scaleType = 0;
  PointerMode pointerMode = PointerMode::Host;
  Attributes attributes = {};
  PerOperand<GemmOperand> operands;
  // A, B, C and D are each given as a table of their entries' addresses.
  bool pointerTables = false;

  bool has(int operand) const { return operands[operand].present; }
};

struct GemmArguments {
  PerOperand<void *> pointers = {};
  void *workspace = nullptr;
  int64_t workspaceBytes = 0;
  void *stream = nullptr;
  // Receives what must stay alive until the queued work has finished.
  std::vector<Handle> *inUse = nullptr;
};

// That the heuristic may be asked for.
constexpr int mostCandidates = 64;

// Any number of threads may run it at once.
class Gemm {
public:
  virtual ~Gemm() = default;

  // Returns 0, or the status with which the library refused. Throws if it ran
  // out of memory or the execution failed. The candidate after the last stands
  // for no algorithm, which lets the library choose.
  virtual int run(int candidate, const GemmArguments &arguments) = 0;

  // Names the function that returned a status of `run`, and the status.
  virtual std::string explain(int status) const = 0;

  int candidateCount() const { return int(workspaceBytes.size()) - 1; }

  // For each of the heuristic's candidates, and then for no algorithm.
  std::vector<int64_t> workspaceBytes;
  // The candidate to use until one is chosen.
  int preferred = 0;
  // How many of the last candidates are the runtime's additions to that list.
  int additions = 0;
  // What the heuristic said, if it gave no candidate.
  std::string heuristicFailure;
};

} // namespace mublasltrt
