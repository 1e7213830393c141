#include "instance/call.h"

#include "instance/replay.h"

#include <utility>

using namespace mublasltrt;

CallHeader *&mublasltrt::currentCall() {
  thread_local CallHeader *call = nullptr;
  return call;
}

mublasltrt_call::mublasltrt_call(mublasltrt_instance &instance,
                                 uint64_t streamId)
    : MatmulContext({instance.target, instance.prepared, streamId},
                    instance.sites, instance.autotune, instance.graphs),
      instance(instance) {
  module = instance.module;
}

mublasltrt_call::~mublasltrt_call() = default;

void mublasltrt_call::runEntry(mublasltrt_entry entry, const Array *arguments,
                               int32_t count) noexcept {
  launches = checkingLaunches = 0;
  waited = false;
  depth = 1;
  CallHeader *outer = std::exchange(currentCall(), this);
  const mublasltrt_status status = entry(this, arguments, count);
  currentCall() = outer;
  if (mode == CallMode::Normal)
    instance.checkingLaunches.store(checkingLaunches,
                                    std::memory_order_relaxed);
  if (status != MUBLASLTRT_OK)
    failure.attempt([&] { fail(status, "the function failed"); });
}
