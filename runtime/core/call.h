// One execution of a module's function. The object is kept for the next one on
// the same stream, with the plans and graphs that it found.
#ifndef MUBLASLTRT_CORE_CALL_H
#define MUBLASLTRT_CORE_CALL_H

#include "core/instance.h"
#include "core/kernel_checks.h"
#include "core/results.h"

#include <set>

namespace mublasltrt {

class Replayer;

enum class CallMode {
  Normal,
  Direct,     // Not through mublasltrt_invoke: there is no arena.
  OwnCapture, // The runtime is recording a graph to replay.
  UserCapture // The caller is recording a graph.
};

// All that compiled code can see of a call that could not even be made.
struct CallHeader {
  Failure failure;
  const mublasltrt_module *module = nullptr;
  int depth = 0;
};

} // namespace mublasltrt

struct mublasltrt_call : mublasltrt::CallHeader {
  mublasltrt_call(mublasltrt_instance &instance, uint64_t streamId);
  mublasltrt_call(const mublasltrt_call &) = delete;
  mublasltrt_call &operator=(const mublasltrt_call &) = delete;
  ~mublasltrt_call();

  // Runs the entry on this thread. Its failure is left in `failure`.
  void runEntry(mublasltrt_entry entry, const mublasltrt_array *arguments,
                int32_t count) noexcept;

  void *allocate(int64_t bytes);
  void release(void *data) noexcept;

  // Comes before anything that waits for the stream, which no graph can do.
  void waitsForDevice();

  // Other data comes and goes at a scratch address.
  bool isScratch(const void *data) const {
    return arena && arena->contains(data);
  }

  bool capturing() const {
    return mode == mublasltrt::CallMode::OwnCapture ||
           mode == mublasltrt::CallMode::UserCapture;
  }

  template <typename Step, typename Describe>
  void timed(Step &&step, Describe &&describe) {
    if (!profiling)
      return step();
    stopwatch.start(describe(), gpu, stream);
    step();
    stopwatch.stop(gpu, stream);
  }

  mublasltrt_instance &instance;
  mublasltrt::Target &target;
  mublasltrt::Device &device;
  mublasltrt::Gpu *const gpu;
  const uint64_t streamId;

  // Of the execution in progress.
  mublasltrt::CallMode mode = mublasltrt::CallMode::Normal;
  void *stream = nullptr;
  std::unique_ptr<mublasltrt::Arena> arena;
  mublasltrt::Results results;
  mublasltrt::Counters counters;
  int64_t planHits = 0, launches = 0, checkingLaunches = 0;
  // In the runtime's own capture: the checking launch that is the last, and
  // whether the graph could be made to record the event after it.
  int64_t lastCheckingLaunch = 0;
  bool graphRecordsChecks = false;
  void *graphStream = nullptr; // The stream that will run that graph.
  // In any capture: the graph's tables of addresses, by what they hold.
  std::map<std::string, mublasltrt::Handle> graphTables;
  bool waited = false, profiling = false;
  bool prepares = false; // It fills a buffer that later calls will reuse.
  std::set<void *> directAllocations;
  // What the work that it has queued or captured will read.
  std::vector<mublasltrt::Handle> inUse;

  // Kept between executions.
  std::vector<std::shared_ptr<const mublasltrt::Plan>> lastPlans; // By site.
  std::vector<int64_t> layoutKey;
  mublasltrt::Recipe recipe;
  std::map<std::pair<const void *, int64_t>, void *> constants;
  mublasltrt::KernelChecks checks;
  mublasltrt::Stopwatch stopwatch;
  std::unique_ptr<mublasltrt::Replayer> replayer;
};

namespace mublasltrt {

// The header comes first in a call, and may be all there is.
inline CallHeader *headerOf(const mublasltrt_call *call) {
  return reinterpret_cast<CallHeader *>(const_cast<mublasltrt_call *>(call));
}

// Where the thread keeps the innermost call that it is running.
CallHeader *&currentCall();

// Scratch memory that is released at the end of a scope.
class ScopedScratch {
public:
  ScopedScratch(mublasltrt_call &call, int64_t bytes)
      : data(bytes ? call.allocate(bytes) : nullptr), call(call) {}
  // Takes over memory that the call has given out.
  ScopedScratch(void *data, mublasltrt_call &call) : data(data), call(call) {}
  ScopedScratch(const ScopedScratch &) = delete;
  ScopedScratch &operator=(const ScopedScratch &) = delete;
  ~ScopedScratch() {
    if (data)
      call.release(data);
  }

  void *const data;

private:
  mublasltrt_call &call;
};

} // namespace mublasltrt

#endif
