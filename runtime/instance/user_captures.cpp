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
  auto lock = lockState();
  int64_t number = ++lastNumber;
  for (const Capture &capture : captures) {
    if (capture.id != captureId || capture.stream != stream)
      continue;
    if (capture.instance.get() == &instance)
      return *capture.call;
    number = capture.number;
  }
  lock.unlock();
  const auto call =
      std::make_shared<mublasltrt_call>(instance, addressOf(stream));
  call->arena = std::make_unique<Arena>(call->device, call->streamId);
  const Handle graph(&anyDestroyed, [](auto *flag) { *flag = true; });
  call->gpu->keepWithCapture(graph, stream);
  lock.lock();
  captures.push_back({captureId, stream, number, graph, instance.self, call});
  return *call;
}

void UserCaptures::watchChecks(uint64_t captureId, void *stream) {
  const auto lock = lockState();
  watched[stream] = captureId;
}

bool UserCaptures::watchesChecks(uint64_t captureId, void *stream) const {
  const auto lock = lockState();
  const auto found = watched.find(stream);
  return found != watched.end() && found->second == captureId;
}

int64_t UserCaptures::numberIfChecked(uint64_t captureId, void *stream) const {
  const auto lock = lockState();
  for (const Capture &capture : captures)
    if (capture.id == captureId && capture.stream == stream &&
        capture.call->checks.anyCaptured())
      return capture.number;
  return 0;
}

std::optional<std::vector<Handle>>
UserCaptures::eventsAfterChecks(int64_t number) const {
  std::vector<Handle> events;
  const auto lock = lockState();
  for (const Capture &capture : captures)
    if (capture.number == number && !capture.call->checks.addEventsTo(events))
      return std::nullopt;
  return events;
}

void UserCaptures::collectChecks(int64_t number) const {
  Failure first;
  const auto lock = lockState();
  for (const Capture &capture : captures)
    if (capture.number == number)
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
