// The steps that run a matmul of one layout. Plans hold no addresses.
#pragma once

#include "device/copy.h"
#include "matmul/plan/problem.h"
#include "matmul/plan/site.h"
#include "support/scalar.h"

#include <optional>

namespace mublasltrt {

// A GEMM's candidates, and which of them is used.
struct Algorithms {
  int choiceFor(const Site &site) const {
    const int selected = site.selected.load(std::memory_order_relaxed);
    return selected >= 0 && selected < gemm->candidateCount()
               ? selected
               : choice.load(std::memory_order_relaxed);
  }

  std::unique_ptr<Gemm> gemm;
  std::atomic<int> choice{0};
  std::atomic<bool> tuned{false};
  std::vector<double> microseconds; // Under the state lock.
};

// Repeats a GEMM with its operands moved on by some bytes.
struct Loop {
  int64_t count;
  PerOperand<int64_t> steps;
};

struct PlannedGemm {
  GemmSpec spec;
  std::vector<std::pair<int, Place>> places; // Of the operands that it has.
  std::vector<Loop> loops;
  std::vector<Loop>
      tableAxes; // Of a batch with pointer tables, innermost first.
  std::shared_ptr<Algorithms> algorithms;
};

struct PlannedCopy {
  Place from, to;
  CopyShape shape;
};

// Puts alpha or beta in the target's memory, or presets mantissa_bits to -1.
struct PlannedUpload {
  int role;
  Place to;
};

struct LateEpilogue {
  void *kernel;
  Place d;
  std::optional<Place> bias;
  DeviceEpilogue shape;
};

struct Plan {
  // The layouts that it is for, in the form of the plan cache's key.
  std::vector<int64_t> layoutKey;
  int64_t generation = 0;
  const char *routeName = "";

  int32_t scaleType = 0;
  Scalar alpha, beta; // The site's constants.
  int64_t scratchBytes = 0, preparedBytes = 0;

  // In this order.
  std::optional<PlannedCopy> preparation; // Fills the prepared buffer.
  std::vector<PlannedUpload> uploads;
  std::vector<PlannedCopy> before;
  std::vector<PlannedGemm> gemms;
  std::optional<LateEpilogue> lateEpilogue;
  std::vector<PlannedCopy> after;
};

// For people, as in "128x64x32 (MxNxK), bf16 x bf16 -> bf16, B transposed".
std::string summaryOf(const GemmSpec &spec);
// One line that differs for any two GEMMs that a library can tell apart.
std::string signatureOf(const GemmSpec &spec);

} // namespace mublasltrt
