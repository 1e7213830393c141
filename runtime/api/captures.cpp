// The checks of the calls that an application has captured in its own graph.
#include "instance/user_captures.h"
#include "support/status.h"

using namespace mublasltrt;

namespace {

uint64_t captureOn(const Target &target, void *stream) {
  Gpu *gpu = target.device.gpu;
  const uint64_t captureId = gpu ? gpu->captureId(stream) : 0;
  require(captureId, "the stream is not being captured");
  return captureId;
}

} // namespace

mublasltrt_status mublasltrt_watch_checks(const char *name, int32_t device,
                                          void *stream) {
  return guarded([&] {
    const Target &target = openTarget(name, device);
    const ActiveDevice active(target.device);
    UserCaptures::of(target).watchChecks(captureOn(target, stream), stream);
  });
}

mublasltrt_status mublasltrt_captured_checks(const char *name, int32_t device,
                                             void *stream, int64_t *checks) {
  return guarded([&] {
    require(checks, "the pointer for the checks is null");
    const Target &target = openTarget(name, device);
    const ActiveDevice active(target.device);
    const uint64_t captureId = captureOn(target, stream);
    *checks = UserCaptures::of(target).numberIfChecked(captureId, stream);
  });
}

mublasltrt_status mublasltrt_collect_checks(const char *name, int32_t device,
                                            void *stream, int64_t checks) {
  return guarded([&] {
    if (!checks)
      return;
    const Target &target = openTarget(name, device);
    const ActiveDevice active(target.device);
    UserCaptures &captures = UserCaptures::of(target);
    if (const auto events = captures.eventsAfterChecks(checks))
      for (const Handle &event : *events)
        target.device.gpu->wait(event.get());
    else
      target.device.synchronize(stream);
    captures.collectChecks(checks);
  });
}
