#include "device/prepared.h"

#include "device/call_context.h"
#include "support/lock.h"

namespace mublasltrt {
namespace {

// Each buffer is a second copy of some weights.
constexpr int64_t mostBytes = 1 << 30;
// A place that is given ever new addresses would gain nothing from more.
constexpr int mostBuffersOfOnePlace = 4;

} // namespace

Prepared PreparedBuffers::find(CallContext &call, const PreparedKey &key,
                               int64_t bytes, bool lasting) {
  if (lasting && call.mode != CallMode::Direct) {
    const auto lock = lockState();
    const auto found = buffers.find(key);
    if (found != buffers.end() && found->second.memory &&
        (found->second.ready || found->second.filler == &call))
      return {found->second.memory.get(), false};
  }
  // What a capture records has not run when the call ends.
  if (lasting && call.mode == CallMode::Normal)
    if (const Buffer *buffer = claim(call, key, bytes))
      return {buffer->memory.get(), true};
  return {call.allocate(bytes), true};
}

PreparedBuffers::Buffer *PreparedBuffers::claim(CallContext &call,
                                                const PreparedKey &key,
                                                int64_t bytes) {
  auto lock = lockState();
  auto found = buffers.find(key);
  if (found == buffers.end()) {
    const auto ofThisPlace =
        std::distance(buffers.lower_bound({key[0], key[1]}),
                      buffers.lower_bound({key[0], key[1] + 1}));
    if (bytes > mostBytes - totalBytes || ofThisPlace == mostBuffersOfOnePlace)
      return nullptr;
    found = buffers.emplace(key, Buffer{}).first;
    totalBytes += bytes;
  } else if (!found->second.memory || found->second.ready ||
             found->second.filler) {
    return nullptr;
  }
  Buffer &buffer = found->second;
  if (!buffer.memory) {
    lock.unlock();
    Handle memory;
    try {
      memory = allocateOwned(call.device, bytes);
    } catch (const Error &error) {
      if (error.status != MUBLASLTRT_OUT_OF_MEMORY)
        throw;
      return nullptr; // The entry stays empty, so no later call tries again.
    }
    lock.lock();
    buffer.memory = std::move(memory);
  }
  buffer.filler = &call;
  call.prepares = true;
  return &buffer;
}

void PreparedBuffers::settle(CallContext &call, Failure &failure) {
  // Also after a failure, or the next filler could race with this one's work.
  failure.attemptAnyway([&] { call.device.synchronize(call.stream); });
  const auto lock = lockState();
  for (auto &[key, buffer] : buffers)
    if (buffer.filler == &call) {
      buffer.filler = nullptr;
      buffer.ready = failure.status == MUBLASLTRT_OK;
    }
}

} // namespace mublasltrt
