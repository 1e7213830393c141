// Entering and leaving a call, and the calls of functions that are run directly
// and not through mublasltrt_invoke.
#include "api/invoke.h"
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

// Of mublasltrt_call_begin: the thread's call, or what stands in for it.
thread_local std::shared_ptr<mublasltrt_call> begun;
thread_local CallHeader neverBegun;

mublasltrt_instance &defaultInstance(const mublasltrt_module *module,
                                     int32_t device = 0) {
  using Key = std::pair<const mublasltrt_module *, int32_t>;
  static auto &instances = *new std::map<Key, mublasltrt_instance *>;
  const Key key(module, device);
  {
    const auto lock = lockState();
    if (const auto found = instances.find(key); found != instances.end())
      return *found->second;
  }
  mublasltrt_instance *made = nullptr;
  if (const auto status = mublasltrt_instance_create(module, device, &made))
    fail(status, mublasltrt_last_error());
  auto lock = lockState();
  mublasltrt_instance *kept = instances.emplace(key, made).first->second;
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

// A program that names a shared library's `mublaslt_module` may get a copy.
bool isSame(const mublasltrt_module *one, const mublasltrt_module *other) {
  return one == other || (one && other && one->describe == other->describe &&
                          one->target == other->target);
}

void report(const Failure &failure) {
  if (failure.publish() != MUBLASLTRT_OK)
    std::fprintf(stderr, "mublaslt: error: %s\n", mublasltrt_last_error());
}

} // namespace

mublasltrt_call *mublasltrt_call_enter(const mublasltrt_module *module) {
  CallHeader *&current = currentCall();
  if (!current || !isSame(current->module, module))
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

mublasltrt_call *mublasltrt_call_begin(const mublasltrt_module *module,
                                       int32_t device, void *stream,
                                       mublasltrt_status earlier) {
  Failure failure;
  if (earlier != MUBLASLTRT_OK)
    failure.attempt([&] { fail(earlier, mublasltrt_last_error()); });
  mublasltrt_call *call = nullptr;
  // After an earlier failure, the call may still have to wait for the stream.
  failure.attemptAnyway([&] {
    require(module, "the module is null");
    require(!begun, "the thread has not ended its last call");
    if (device == -1)
      device = openTarget(module->target, 0).device.threadsDevice();
    begun = leaseCall(defaultInstance(module, device), stream);
    call = begun.get();
  });
  if (!call)
    call = reinterpret_cast<mublasltrt_call *>(&neverBegun);
  headerOf(call)->failure = std::move(failure);
  return call;
}

mublasltrt_status mublasltrt_call_end(mublasltrt_call *call, int32_t flags) {
  std::shared_ptr<mublasltrt_call> ending;
  Failure &failure = headerOf(call)->failure;
  if (call == begun.get()) {
    ending = std::move(begun);
    failure.attemptAnyway([&] { finishCall(*call); });
    if (flags & MUBLASLTRT_CALL_WAITS)
      failure.attemptAnyway([&] {
        call->waitsForDevice();
        call->device.synchronize(call->stream);
      });
  }
  if (flags & MUBLASLTRT_CALL_PRINTS_FAILURE)
    report(failure);
  return failure.publish();
}
