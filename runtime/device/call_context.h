// The part of a call that queues work: its stream, scratch memory and counters.
#pragma once

#include "device/prepared.h"
#include "device/profile.h"
#include "device/target.h"

#include <set>

namespace mublasltrt {

enum class CallMode {
  Normal,
  Direct,     // Not through mublasltrt_invoke: there is no arena.
  OwnCapture, // The runtime is recording a graph to replay.
  UserCapture // The caller is recording a graph.
};

struct CallContext {
  CallContext(Target &target, PreparedBuffers &prepared, uint64_t streamId)
      : target(target), device(target.device), gpu(device.gpu),
        prepared(prepared), streamId(streamId) {}

  void *allocate(int64_t bytes);
  void release(void *data) noexcept;

  // Comes before anything that waits for the stream, which no graph can do.
  void waitsForDevice();

  // Other data comes and goes at a scratch address.
  bool isScratch(const void *data) const {
    return arena && arena->contains(data);
  }

  bool capturing() const {
    return mode == CallMode::OwnCapture || mode == CallMode::UserCapture;
  }

  template <typename Step, typename Describe>
  void timed(Step &&step, Describe &&describe) {
    if (!profiling && !observer.hear)
      return step();
    ProfileEntry entry = describe();
    const ObservedStep observed(observer, entry);
    if (!profiling)
      return step();
    stopwatch.start(std::move(entry), gpu, stream);
    step();
    stopwatch.stop(gpu, stream);
  }

  Target &target;
  Device &device;
  Gpu *const gpu;
  PreparedBuffers &prepared; // The instance's.
  const uint64_t streamId;

  // Of the execution in progress.
  CallMode mode = CallMode::Normal;
  void *stream = nullptr;
  std::unique_ptr<Arena> arena;
  Counters counters;
  int64_t launches = 0;
  // In the runtime's own capture: the stream that will run the graph.
  void *graphStream = nullptr;
  // In any capture: the graph's tables of addresses, by what they hold.
  std::map<std::string, Handle> graphTables;
  bool waited = false, profiling = false;
  Observer observer;
  bool prepares = false; // It fills a buffer that later calls will reuse.
  std::set<void *> directAllocations;
  // What the work that it has queued or captured will read.
  std::vector<Handle> inUse;

  // Kept between executions.
  PreparedKey preparedKey;
  Stopwatch stopwatch;
};

// Scratch memory that is released at the end of a scope.
class ScopedScratch {
public:
  ScopedScratch(CallContext &call, int64_t bytes)
      : data(bytes ? call.allocate(bytes) : nullptr), call(call) {}
  // Takes over memory that the call has given out.
  ScopedScratch(void *data, CallContext &call) : data(data), call(call) {}
  ScopedScratch(const ScopedScratch &) = delete;
  ScopedScratch &operator=(const ScopedScratch &) = delete;
  ~ScopedScratch() {
    if (data)
      call.release(data);
  }

  void *const data;

private:
  CallContext &call;
};

} // namespace mublasltrt
