// A module's sites, kernels and constants on one device.
#pragma once

#include "device/prepared.h"
#include "device/profile.h"
#include "device/stream_pool.h"
#include "device/target.h"
#include "instance/user_captures.h"
#include "matmul/plan/site.h"
#include "support/status.h"

#include <deque>
#include <map>

namespace mublasltrt {

struct Kernel {
  std::string name; // Empty until it is described.
  mublasltrt_host_kernel body = nullptr;
  void *function = nullptr;
  std::vector<std::string> checks;
  bool overlaps = false; // It may start before the kernel before it ends.
};

} // namespace mublasltrt

struct mublasltrt_instance {
  mublasltrt_instance(const mublasltrt_module &module, int32_t device);
  ~mublasltrt_instance();

  // Has the module describe itself, and loads its kernels.
  void describe();
  void *constant(const void *data, int64_t bytes);
  // Frees what only further calls would need. A user's graph may need the rest.
  void close() noexcept;

  // The application's share of it. Each user's graph that needs it has another.
  std::shared_ptr<mublasltrt_instance> self;
  bool closed = false;

  const mublasltrt_module *const module;
  const int32_t flags;
  mublasltrt::Target &target;
  mublasltrt::UserCaptures &userCaptures; // Of all instances on the target.

  // Fixed once the module has described itself.
  std::deque<mublasltrt::Site> sites;
  std::vector<mublasltrt::Kernel> kernels;
  std::string kernelSource;
  mublasltrt::Handle kernelModule;
  mublasltrt::Failure description;

  std::atomic<bool> autotune, profiling{false}, graphs;
  // Rises with each change that makes recorded graphs out of date.
  std::atomic<int64_t> revision{0};
  // Of the last call that ran its entry outside any capture.
  std::atomic<int64_t> checkingLaunches{0};

  // Under the state lock.
  mublasltrt::StreamPool<mublasltrt_call> idleCalls;
  mublasltrt::Counters counters;
  mublasltrt::Profile profile;
  mublasltrt::PreparedBuffers prepared;

  // Under the set-up lock.
  std::map<std::pair<const void *, int64_t>, mublasltrt::Handle> constants;
};
