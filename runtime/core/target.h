// A device of a back end, and what every instance on it shares.
#ifndef MUBLASLTRT_CORE_TARGET_H
#define MUBLASLTRT_CORE_TARGET_H

#include "backends/device.h"
#include "core/arena.h"
#include "core/queued_work.h"
#include "core/stream_pool.h"
#include "core/user_captures.h"

#include <atomic>
#include <map>

namespace mublasltrt {

class TuningFile;
struct BuiltInKernels;

// Lasts as long as the process.
struct Target {
  Target(std::string name, std::unique_ptr<Device> opened)
      : name(std::move(name)), device(*opened.release()) {}

  const std::string name;
  Device &device;
  QueuedWork queuedWork;
  UserCaptures userCaptures;

  // Under the state lock.
  StreamPool<Arena> arenas;
  int64_t instances = 0;

  // Made on first use.
  std::atomic<BuiltInKernels *> builtInKernels{nullptr};
  // Modules and their kernels, by source. Under the set-up lock.
  std::map<std::string, std::pair<Handle, void *>> extraKernels;
  TuningFile *tuningFile = nullptr; // Under the state lock.
};

// Opens the back end's library if need be. A null name is the default target.
Target &openTarget(const char *name, int32_t index);

} // namespace mublasltrt

#endif
