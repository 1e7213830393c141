#include "device/call_context.h"

namespace mublasltrt {

void *CallContext::allocate(int64_t bytes) {
  if (arena)
    return arena->allocate(bytes);
  require(bytes >= 0, "cannot allocate ", bytes, " bytes");
  return *directAllocations.insert(device.allocate(bytes)).first;
}

void CallContext::release(void *data) noexcept {
  if (arena)
    arena->release(data);
  else if (directAllocations.erase(data))
    device.free(data);
}

void CallContext::waitsForDevice() {
  waited = true;
  if (capturing())
    fail(MUBLASLTRT_NOT_SUPPORTED,
         "this function waits for the device, so it cannot be captured in a "
         "graph");
}

} // namespace mublasltrt
