// Runs a GEMM's candidates into scratch outputs, to compare and time them.
#pragma once

#include "device/target.h"
#include "matmul/plan/plan.h"

#include <optional>

namespace mublasltrt {

// The bytes that each output spans, in host memory.
using Outputs = PerOperand<std::vector<char>>;

// Whether two runs differ by no more than the order of a sum explains.
bool agree(const GemmSpec &spec, const Outputs &expected, const Outputs &found);

class Trials {
public:
  // The inputs must be ready: trials run on a stream of their own.
  Trials(Target &target, const PlannedGemm &planned, const GemmArguments &real,
         bool mayCapture);
  Trials(const Trials &) = delete;
  Trials &operator=(const Trials &) = delete;
  ~Trials();

  // Nothing if the library refuses the candidate.
  std::optional<Outputs> outputsOf(int candidate);
  // The mean of several runs in a row.
  double microsecondsOf(int candidate);

private:
  void *allocate(int64_t bytes);
  bool runRepeatedly(int candidate, int64_t runs);
  Handle captureRuns(int candidate, int64_t runs);
  double timeRuns(int candidate, int64_t runs, void *graph);

  Device &device;
  Gemm &gemm;
  GemmArguments arguments;
  const bool mayCapture;
  PerOperand<void *> outputData = {};
  PerOperand<int64_t> outputBytes = {};
  std::vector<Handle> memory, inUse;
  Handle stream, begun, ended;
  int64_t runs = 0;
  std::vector<std::optional<Handle>> graphs; // By candidate.
};

} // namespace mublasltrt
