// One execution of a module's function. The object is kept for the next one on
// the same stream, with the plans and graphs that it found.
#pragma once

#include "instance/instance.h"
#include "instance/kernel_checks.h"
#include "instance/results.h"
#include "matmul/context.h"

namespace mublasltrt {

class Replayer;

// All that compiled code can see of a call that could not even be made.
struct CallHeader {
  Failure failure;
  const mublasltrt_module *module = nullptr;
  int depth = 0;
  CallHeader *outer = nullptr; // The call that a direct one was made in.
};

} // namespace mublasltrt

struct mublasltrt_call : mublasltrt::CallHeader, mublasltrt::MatmulContext {
  mublasltrt_call(mublasltrt_instance &instance, uint64_t streamId);
  ~mublasltrt_call();

  // Runs the entry on this thread. Its failure is left in `failure`.
  void runEntry(mublasltrt_entry entry, const mublasltrt_array *arguments,
                int32_t count) noexcept;

  mublasltrt_instance &instance;

  // Of the execution in progress.
  mublasltrt::Results results;
  int64_t checkingLaunches = 0;
  // In the runtime's own capture: the checking launch that is the last, and
  // whether the graph could be made to record the event after it.
  int64_t lastCheckingLaunch = 0;
  bool graphRecordsChecks = false;

  // Kept between executions.
  std::map<std::pair<const void *, int64_t>, void *> constants;
  mublasltrt::KernelChecks checks;
  std::unique_ptr<mublasltrt::Replayer> replayer;
};

namespace mublasltrt {

// The header comes first in a call, and may be all there is.
inline CallHeader *headerOf(const mublasltrt_call *call) {
  return reinterpret_cast<CallHeader *>(const_cast<mublasltrt_call *>(call));
}

// Where the thread keeps the innermost call that it is running.
CallHeader *&currentCall();

} // namespace mublasltrt
