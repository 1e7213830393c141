// Entering and leaving a call, and the calls of functions that are run directly
// and not through mublasltrt_invoke.
#include "instance/call.h"
#include "matmul/plan_cache.h"
#include "support/lock.h"

#include <cstdio>

using namespace mublasltrt;

namespace {

struct DirectCall : mublasltrt_call {
  explicit DirectCall(mublasltrt_instance &instance)
      : mublasltrt_call(instance, 0), active(device) {
    mode = CallMode::Direct;
  }

  ActiveDevice active;
};

// Stands in for a call whose instance could not be made. Since it has failed,
// nothing looks past its header.
thread_local CallHeader placeholder;

mublasltrt_instance &defaultInstance(const mublasltrt_module *module) {
  static auto &instances =
      *new std::map<const mublasltrt_module *, mublasltrt_instance *>;
  {
    const auto lock = lockState();
    if (const auto found = instances.find(module); found != instances.end())
      return *found->second;
  }
  mublasltrt_instance *made = nullptr;
  if (const auto status = mublasltrt_instance_create(module, 0, &made))
    fail(status, mublasltrt_last_error());
  auto lock = lockState();
  mublasltrt_instance *kept = instances.emplace(module, made).first->second;
  lock.unlock();
  if (kept != made)
    mublasltrt_instance_destroy(made);
  return *kept;
}

CallHeader *beginDirect(const mublasltrt_module *module,
                        CallHeader *outer) noexcept {
  DirectCall *call = nullptr;
  placeholder = {};
  placeholder.module = module;
  placeholder.outer = outer;
  if (placeholder.failure.attempt(
          [&] { call = new DirectCall(defaultInstance(module)); }))
    return &placeholder;
  call->outer = outer;
  return call;
}

void endDirect(DirectCall &call) noexcept {
  // A call that has failed does not wait for the work that it queued.
  if (!call.inUse.empty())
    guarded(
        [&] { call.target.queuedWork.keep(*call.gpu, call.inUse, nullptr); });
  call.failure.attempt([&] {
    if (call.gpu)
      call.checks.collect(*call.gpu, call.instance.kernels);
    call.device.synchronize(nullptr);
  });
  const auto lock = lockState();
  PlanCache::get().countHits(call.planHits);
}

void report(const Failure &failure) {
  if (failure.publish() != MUBLASLTRT_OK)
    std::fprintf(stderr, "mublaslt: error: %s\n", mublasltrt_last_error());
}

} // namespace

mublasltrt_call *mublasltrt_call_enter(const mublasltrt_module *module) {
  CallHeader *&current = currentCall();
  if (!current || current->module != module)
    current = beginDirect(module, current);
  ++current->depth;
  return reinterpret_cast<mublasltrt_call *>(current);
}

void mublasltrt_call_leave(mublasltrt_call *call) {
  CallHeader *header = headerOf(call);
  if (--header->depth > 0)
    return;
  currentCall() = header->outer;
  if (header == &placeholder)
    return report(placeholder.failure);
  const std::unique_ptr<DirectCall> direct(static_cast<DirectCall *>(call));
  endDirect(*direct);
  report(direct->failure);
}
