// A device of a back end, and what every instance on it shares.
#pragma once

#include "backends/device.h"
#include "device/arena_pool.h"
#include "device/prepared.h"
#include "device/queued_work.h"

#include <atomic>
#include <map>

namespace mublasltrt {

struct BuiltInKernels;

// Lasts as long as the process.
struct Target {
  Target(std::string name, std::unique_ptr<Device> opened)
      : name(std::move(name)), device(*opened.release()), arenas(device) {}

  const std::string name;
  Device &device;
  QueuedWork queuedWork;
  ArenaPool arenas;

  // Under the state lock.
  PreparedTwins preparedTwins;
  int64_t instances = 0;

  // Made on first use.
  std::atomic<BuiltInKernels *> builtInKernels{nullptr};
  // Modules and their kernels, by source. Under the set-up lock.
  std::map<std::string, std::pair<Handle, void *>> extraKernels;
};

// Opens the back end's library if need be. A null name is the default target.
Target &openTarget(const char *name, int32_t index);
// What mublasltrt_target_info gives.
std::string targetJson(const char *name, int32_t index);

} // namespace mublasltrt
