// One call of a function through mublasltrt_invoke.
#include "api/invoke.h"

#include "instance/replay.h"
#include "matmul/plan_cache.h"
#include "support/lock.h"

#include <utility>

using namespace mublasltrt;

namespace {

// Lends a call and an arena to one invocation.
class Lease {
public:
  Lease(mublasltrt_instance &instance, void *stream) : instance(instance) {
    Gpu *gpu = instance.target.device.gpu;
    const uint64_t captureId = gpu ? gpu->captureId(stream) : 0;
    if (captureId)
      call = &instance.userCaptures.callFor(instance, captureId, stream);
    else
      take(gpu ? gpu->streamId(stream) : 0);
    call->mode = captureId ? CallMode::UserCapture : CallMode::Normal;
    call->stream = call->arena->stream = stream;
    call->failure.status = MUBLASLTRT_OK;
    call->counters = {};
    call->counters.calls = 1;
    call->planHits = 0;
    call->profiling = instance.profiling && !captureId;
    call->observer = threadObserver();
    call->checks.pending.clear();
    call->stopwatch.clear();
  }

  ~Lease() {
    Arena &arena = *call->arena;
    call->counters.scratchBytes = arena.needed();
    if (owned)
      arena.endCall();
    else
      arena.endCapturedCall();
    call->counters.scratchAllocations = std::exchange(arena.allocations, 0);
    if (owned)
      instance.target.arenas.give(std::move(call->arena));
    std::unique_ptr<mublasltrt_call> surplusCall;
    const auto lock = lockState();
    instance.counters.add(call->counters);
    PlanCache::get().countHits(call->planHits);
    if (owned)
      surplusCall = instance.idleCalls.give(std::move(owned));
  }

  mublasltrt_call *call = nullptr;

private:
  void take(uint64_t streamId) {
    instance.userCaptures.dropDestroyed();
    {
      const auto lock = lockState();
      owned = instance.idleCalls.take(streamId);
    }
    const bool isNewStream = !owned;
    if (isNewStream)
      owned = std::make_unique<mublasltrt_call>(instance, streamId);
    call = owned.get();
    call->arena = instance.target.arenas.take(streamId, isNewStream);
  }

  mublasltrt_instance &instance;
  std::unique_ptr<mublasltrt_call> owned;
};

// Without graphs, the replayer still knows how much a call should borrow.
bool usesReplayer(const mublasltrt_call &call) {
  return call.gpu && call.mode == CallMode::Normal && !call.profiling &&
         !call.observer.hear &&
         (call.instance.flags & MUBLASLTRT_MODULE_REPLAYABLE) &&
         (call.instance.graphs || call.arena->lender.allocate);
}

void run(mublasltrt_call &call, mublasltrt_entry entry, const Array *arguments,
         int32_t count) {
  if (!usesReplayer(call))
    return call.runEntry(entry, arguments, count);
  if (!call.replayer)
    call.replayer = std::make_unique<Replayer>(call);
  call.replayer->run(entry, arguments, count);
}

} // namespace

std::shared_ptr<mublasltrt_call>
mublasltrt::leaseCall(mublasltrt_instance &instance, void *stream) {
  struct Held {
    Held(mublasltrt_instance &instance, void *stream)
        : active(instance.target.device), lease(instance, stream) {}
    ActiveDevice active;
    Lease lease;
  };
  const auto held = std::make_shared<Held>(instance, stream);
  held->lease.call->results.begin(nullptr, 0, nullptr);
  return {held, held->lease.call};
}

void mublasltrt::finishCall(mublasltrt_call &call) {
  call.checks.endCapturedCall();
  // Even after a failure, since the work before it is queued.
  if (!call.inUse.empty() && call.mode != CallMode::UserCapture)
    call.failure.attemptAnyway([&] {
      call.target.queuedWork.keep(*call.gpu, call.inUse, call.stream);
    });
  // Even after a failure, so that no verdict is left for the next call. A
  // failed check is the likely cause of whatever failed after it.
  if (Failure checks; call.gpu && checks.attempt([&] {
        call.checks.collect(*call.gpu, call.instance.kernels);
      }))
    call.failure = std::move(checks);
  if (std::exchange(call.prepares, false))
    call.prepared.settle(call, call.failure);
  call.failure.attempt([&] {
    call.results.checkComplete();
    if (!call.profiling)
      return;
    auto entries = call.stopwatch.finish(call.gpu);
    const auto lock = lockState();
    call.instance.profile.append(std::move(entries));
  });
  if (call.failure.status != MUBLASLTRT_OK)
    call.results.discard(call.device);
}

mublasltrt_status
mublasltrt_invoke(mublasltrt_instance *instance, mublasltrt_entry entry,
                  const mublasltrt_array *arguments, int32_t argument_count,
                  mublasltrt_array *results, int32_t result_count,
                  const mublasltrt_call_options *options) {
  return mublasltrt_invoke_with_allocator(instance, entry, arguments,
                                          argument_count, results, result_count,
                                          options, nullptr, 0);
}

mublasltrt_status mublasltrt_invoke_with_allocator(
    mublasltrt_instance *instance, mublasltrt_entry entry,
    const mublasltrt_array *arguments, int32_t argument_count,
    mublasltrt_array *results, int32_t result_count,
    const mublasltrt_call_options *options,
    mublasltrt_scratch_allocator allocator, int32_t lends_to_graphs) {
  mublasltrt_status status = MUBLASLTRT_OK;
  const mublasltrt_status setUpStatus = guarded([&] {
    require(instance && entry, "the instance or the entry is null");
    require(argument_count >= 0 && (arguments || argument_count == 0),
            "there is no array of ", argument_count, " arguments");
    require(result_count >= 0 && (results || result_count == 0),
            "there is no array for ", result_count, " results");
    ActiveDevice active(instance->target.device);
    Lease lease(*instance, options ? options->stream : nullptr);
    mublasltrt_call &call = *lease.call;
    if (call.mode == CallMode::Normal || lends_to_graphs)
      call.arena->lender = {allocator, options ? options->user : nullptr};
    call.results.begin(results, result_count, options);
    call.failure.attempt([&] { run(call, entry, arguments, argument_count); });
    finishCall(call);
    status = call.failure.publish();
  });
  return setUpStatus != MUBLASLTRT_OK ? setUpStatus : status;
}
