// The checks of the calls that an application has captured in its own graph.
#include "instance/user_captures.h"
#include "support/status.h"

using namespace mublasltrt;

mublasltrt_status mublasltrt_captured_checks(const char *name, int32_t device,
                                             void *stream, int64_t *checks) {
  return guarded([&] {
    require(checks, "the pointer for the checks is null");
    const Target &target = openTarget(name, device);
    const ActiveDevice active(target.device);
    Gpu *gpu = target.device.gpu;
    const uint64_t captureId = gpu ? gpu->captureId(stream) : 0;
    require(captureId, "the stream is not being captured");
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
    target.device.synchronize(stream);
    UserCaptures::of(target).collectChecks(checks);
  });
}
