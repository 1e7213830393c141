#include "instance/user_captures.h"

#include "instance/call.h"
#include "support/lock.h"

#include <algorithm>

namespace mublasltrt {

UserCaptures &UserCaptures::of(const Target &target) {
  static auto &byTarget = *new std::map<const Target *, UserCaptures>;
  const auto lock = lockState();
  return byTarget[&target];
}

mublasltrt_call &UserCaptures::callFor(mublasltrt_instance &instance,
                                       uint64_t captureId, void *stream) {
  std::shared_ptr<mublasltrt_call> call;
  int64_t row = 0;
  auto lock = lockState();
  for (const Capture &capture : captures)
    if (capture.id == captureId && capture.stream == stream) {
      row = capture.row;
      call = capture.instance.get() == &instance ? capture.call : call;
    }
  if (!call) {
    row = row ? row : ++rows;
    lock.unlock();
    call = std::make_shared<mublasltrt_call>(instance, addressOf(stream));
    const Handle graph(&anyDestroyed, [](auto *flag) { *flag = true; });
    call->gpu->keepWithCapture(graph, stream);
    lock.lock();
    captures.push_back(
        {captureId, stream, row, graph, instance.self, call, {}});
  }
  // Without ids, another instance's call may be in a graph that runs beside it.
  for (Capture &capture : captures)
    if (!call->arena && capture.row == row &&
        (capture.call == call || captureId != Gpu::anyCapture))
      call->arena = std::move(capture.idleArena);
  if (!call->arena)
    call->arena = std::make_unique<Arena>(call->device, call->streamId);
  return *call;
}

void UserCaptures::takeArenaOf(mublasltrt_call &call) noexcept {
  const auto lock = lockState();
  for (Capture &capture : captures)
    if (capture.call.get() == &call && !capture.idleArena)
      capture.idleArena = std::move(call.arena);
}

int64_t UserCaptures::rowWithChecks(uint64_t captureId, void *stream) const {
  const auto lock = lockState();
  for (const Capture &capture : captures)
    if (capture.id == captureId && capture.stream == stream &&
        capture.call->checks.anyCaptured())
      return capture.row;
  return 0;
}

void UserCaptures::collectChecks(int64_t row) const {
  Failure first;
  const auto lock = lockState();
  for (const Capture &capture : captures)
    if (capture.row == row)
      first.attemptAnyway([&] {
        capture.call->checks.collectCaptured(capture.instance->kernels);
      });
  if (first.status != MUBLASLTRT_OK)
    fail(first.status, first.message);
}

bool UserCaptures::needs(const mublasltrt_instance &instance) const noexcept {
  const auto lock = lockState();
  return std::any_of(captures.begin(), captures.end(), [&](const Capture &it) {
    return it.instance.get() == &instance && !it.graph.expired();
  });
}

void UserCaptures::dropDestroyed() noexcept {
  if (!anyDestroyed.load(std::memory_order_relaxed))
    return;
  std::list<Capture> dropped; // Destroyed after the lock is released.
  const auto lock = lockState();
  anyDestroyed = false;
  for (auto next = captures.begin(); next != captures.end();)
    if (const auto capture = next++; capture->graph.expired())
      dropped.splice(dropped.end(), captures, capture);
}

} // namespace mublasltrt
