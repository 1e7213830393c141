// What calls did: totals always, and the time of each step on request.
#pragma once

#include "backends/device.h"

namespace mublasltrt {

struct Counters {
  int64_t calls = 0, gemmCalls = 0, kernelLaunches = 0, copies = 0;
  int64_t graphCaptures = 0, graphReplays = 0, tuningTrials = 0;
  int64_t scratchAllocations = 0, scratchBytes = 0;

  void add(const Counters &other);
  std::string json() const;
};

struct ProfileEntry {
  const char *kind;
  std::string name, location;
  double flops = 0;
  int64_t bytes = 0;
  double start = 0, duration = 0; // In microseconds.
  int64_t call = 0;
};

struct Observer {
  mublasltrt_observer hear = nullptr;
  void *user = nullptr;
};

Observer &threadObserver();

// Tells an observer, if there is one, when a step begins and when it ends.
class ObservedStep {
public:
  ObservedStep(Observer observer, const ProfileEntry &entry);
  ObservedStep(const ObservedStep &) = delete;
  ObservedStep &operator=(const ObservedStep &) = delete;
  ~ObservedStep();

private:
  const Observer observer;
};

double nowInMicroseconds();

// Times the steps of one call: by events on a device, else by the clock.
class Stopwatch {
public:
  void start(ProfileEntry entry, Gpu *gpu, void *stream);
  void stop(Gpu *gpu, void *stream);
  // Waits for the device.
  std::vector<ProfileEntry> finish(Gpu *gpu);
  void clear() noexcept;

private:
  void mark(Gpu &gpu, void *stream);

  std::vector<ProfileEntry> entries;
  std::vector<Handle> events; // Two for each entry; kept for the next call.
  size_t marks = 0;
};

// An instance's entries, under the state lock.
class Profile {
public:
  void append(std::vector<ProfileEntry> call);
  std::string takeJson();

private:
  std::vector<ProfileEntry> entries;
  int64_t calls = 0;
  double origin = 0;
};

} // namespace mublasltrt
