#include "matmul/tuning/tuner.h"

#include "device/call_context.h"
#include "matmul/tuning/trials.h"
#include "matmul/tuning/tuning_file.h"
#include "support/files.h"
#include "support/lock.h"

#include <algorithm>
#include <cmath>
#include <cstdio>

namespace mublasltrt {
namespace {

constexpr int rounds = 5;
// The first candidate stays unless another takes less than this of its time.
constexpr double clearlyFaster = 0.98;

// Those that run and agree with the first that does.
std::vector<int> correctCandidates(Trials &trials, const PlannedGemm &planned) {
  std::vector<int> correct;
  std::optional<Outputs> expected;
  const int count = planned.algorithms->gemm->candidateCount();
  for (int candidate = 0; candidate < count; ++candidate) {
    std::optional<Outputs> outputs = trials.outputsOf(candidate);
    if (!outputs)
      continue;
    if (expected && !agree(planned.spec, *expected, *outputs)) {
      warn(concat("algorithm ", candidate, " for ", summaryOf(planned.spec),
                  " gives another result than algorithm ", correct.front(),
                  "; it is not used"));
      continue;
    }
    correct.push_back(candidate);
    if (!expected)
      expected = std::move(outputs);
  }
  return correct;
}

// The candidates take turns, so that a drifting clock favours none.
std::vector<double> medianTimes(Trials &trials,
                                const std::vector<int> &candidates) {
  std::vector<std::array<double, rounds>> samples(candidates.size());
  for (int round = 0; round < rounds; ++round)
    for (size_t index = 0; index < candidates.size(); ++index)
      samples[index][round] = trials.microsecondsOf(candidates[index]);
  std::vector<double> medians;
  for (auto &times : samples) {
    std::sort(times.begin(), times.end());
    medians.push_back(times[rounds / 2]);
  }
  return medians;
}

// Fills in the times, and returns the best; nothing if none runs.
std::optional<int> benchmark(Trials &trials, const PlannedGemm &planned,
                             std::vector<double> &microseconds) {
  const std::vector<int> correct = correctCandidates(trials, planned);
  if (correct.empty())
    return std::nullopt;
  const std::vector<double> times = medianTimes(trials, correct);
  for (size_t index = 0; index < correct.size(); ++index)
    microseconds[correct[index]] = times[index];
  const int first = correct.front();
  const int best =
      correct[std::min_element(times.begin(), times.end()) - times.begin()];
  if (best == first)
    return first;
  // The least of many noisy times is too low, so the winner must win again.
  const std::vector<double> again = medianTimes(trials, {first, best});
  microseconds[first] = again[0];
  microseconds[best] = again[1];
  return again[1] < clearlyFaster * again[0] ? best : first;
}

void showResult(const GemmSpec &spec, int best,
                const std::vector<double> &microseconds) {
  std::fprintf(stderr,
               "mublaslt: tuned %s: algorithm %d of %zu takes %.1f us, the "
               "first %.1f us\n",
               summaryOf(spec).c_str(), best, microseconds.size(),
               microseconds[best], microseconds[0]);
}

} // namespace

void tune(CallContext &call, const PlannedGemm &planned,
          const GemmArguments &arguments, bool mayCapture) {
  Algorithms &algorithms = *planned.algorithms;
  if (algorithms.tuned.exchange(true))
    return;
  const int count = algorithms.gemm->candidateCount();
  const std::string signature = signatureOf(planned.spec);
  TuningFile &file = TuningFile::of(call.target);
  file.reload();
  if (const auto stored = file.find(signature, count)) {
    algorithms.choice = *stored;
    return;
  }
  call.waitsForDevice();
  call.device.synchronize(call.stream);
  std::vector<double> microseconds(count, NAN);
  std::optional<int> best;
  try {
    // Two threads that timed at once would spoil each other's figures.
    const auto alone = lockSetUp();
    Trials trials(call.target, planned, arguments, mayCapture);
    best = benchmark(trials, planned, microseconds);
  } catch (const Error &error) {
    if (error.status != MUBLASLTRT_OUT_OF_MEMORY)
      throw;
    warn(concat("cannot tune ", summaryOf(planned.spec), ": ", error.what()));
  }
  call.counters.tuningTrials += count;
  if (!best)
    return;
  algorithms.choice = *best;
  showResult(planned.spec, *best, microseconds);
  file.store(signature, *best, count);
  const auto lock = lockState();
  algorithms.microseconds = std::move(microseconds);
}

} // namespace mublasltrt
