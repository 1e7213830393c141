// The functions that need no module: the last error, targets and their memory.
#include "device/target.h"
#include "support/status.h"

#include <malloc.h>

using namespace mublasltrt;

namespace {

template <typename Body>
mublasltrt_status onDevice(const char *name, int32_t index, Body &&body) {
  return guarded([&] {
    Device &device = openTarget(name, index).device;
    ActiveDevice active(device);
    body(device);
  });
}

void checkTransfer(const void *to, const void *from, int64_t bytes) {
  require(bytes >= 0, "cannot copy ", bytes, " bytes");
  require(bytes == 0 || (to && from), "cannot copy to or from a null pointer");
}

} // namespace

const char *mublasltrt_last_error(void) { return threadsLastError(); }

mublasltrt_status mublasltrt_target_check(const char *target) {
  return guarded([&] { openTarget(target, 0); });
}

const char *mublasltrt_target_info(const char *target, int32_t device) {
  return guardedJson([&] { return targetJson(target, device); });
}

void *mublasltrt_memory_allocate(const char *target, int32_t index,
                                 int64_t bytes) {
  void *data = nullptr;
  onDevice(target, index, [&](Device &device) {
    require(bytes >= 0, "cannot allocate ", bytes, " bytes");
    data = device.allocate(bytes);
  });
  return data;
}

mublasltrt_status mublasltrt_memory_free(const char *target, int32_t index,
                                         void *data) {
  return onDevice(target, index, [&](Device &device) { device.free(data); });
}

mublasltrt_status mublasltrt_memory_upload(const char *target, int32_t index,
                                           void *to, const void *from,
                                           int64_t bytes, void *stream) {
  return onDevice(target, index, [&](Device &device) {
    checkTransfer(to, from, bytes);
    if (bytes)
      device.upload(to, from, bytes, stream);
  });
}

mublasltrt_status mublasltrt_memory_download(const char *target, int32_t index,
                                             void *to, const void *from,
                                             int64_t bytes, void *stream) {
  return onDevice(target, index, [&](Device &device) {
    checkTransfer(to, from, bytes);
    if (bytes)
      device.download(to, from, bytes, stream);
  });
}

mublasltrt_status mublasltrt_release_memory(int64_t *bytes) {
  return guarded([&] {
    const int64_t freed = ArenaPool::freeAllOfEveryDevice();
#ifdef __GLIBC__
    malloc_trim(0); // It would keep blocks of up to 32 MiB for itself.
#endif
    if (bytes)
      *bytes = freed;
  });
}

mublasltrt_status mublasltrt_synchronize(const char *target, int32_t index,
                                         void *stream) {
  return onDevice(target, index,
                  [&](Device &device) { device.synchronize(stream); });
}
