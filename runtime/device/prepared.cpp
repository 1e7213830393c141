#include "device/prepared.h"

#include "device/call_context.h"
#include "support/array.h"
#include "support/lock.h"

#include <algorithm>

namespace mublasltrt {
namespace {

// Each buffer is a second copy of some weights.
constexpr int64_t mostBytes = 1 << 30;
// A place that is given ever new addresses would gain nothing from more.
constexpr int mostBuffersOfOnePlace = 4;

bool holdSameBytes(CallContext &call, const Handle &first, const Handle &second,
                   int64_t bytes) {
  constexpr int64_t mostAtOnce = 4 << 20;
  std::vector<char> left, right;
  for (int64_t done = 0; done < bytes && left == right; done += mostAtOnce) {
    const auto read = [&](std::vector<char> &to, const Handle &from) {
      to.resize(std::min(mostAtOnce, bytes - done));
      call.device.download(to.data(), static_cast<char *>(from.get()) + done,
                           to.size(), call.stream);
    };
    read(left, first);
    read(right, second);
  }
  return left == right;
}

// Equal keys prove nothing: data is frozen only for the instance that was told
// so, and another module's kernel may make something else of it.
Handle twinOrItself(CallContext &call, PreparedKey key, const Handle &memory,
                    int64_t bytes) {
  key.erase(key.begin() + 1);
  PreparedTwins &twins = call.target.preparedTwins;
  std::vector<Handle> candidates;
  auto lock = lockState();
  for (auto entry = twins.begin(); entry != twins.end();)
    entry = entry->second.expired() ? twins.erase(entry) : std::next(entry);
  for (auto [entry, end] = twins.equal_range(key); entry != end; ++entry)
    candidates.emplace_back() = entry->second.lock();
  lock.unlock();
  for (const Handle &candidate : candidates)
    if (candidate && holdSameBytes(call, candidate, memory, bytes))
      return candidate;
  const auto again = lockState();
  twins.emplace(std::move(key), memory);
  return memory;
}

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
    found = buffers.emplace(key, Buffer{nullptr, bytes}).first;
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
  failure.attempt([&] { shareFilled(call); });
  const auto lock = lockState();
  for (auto &[key, buffer] : buffers)
    if (buffer.filler == &call) {
      buffer.filler = nullptr;
      buffer.ready = failure.status == MUBLASLTRT_OK;
    }
}

void PreparedBuffers::shareFilled(CallContext &call) {
  std::vector<std::pair<const PreparedKey, Buffer> *> filled;
  auto lock = lockState();
  for (auto &entry : buffers)
    if (entry.second.filler == &call && !isSourceOfAnother(entry.second))
      filled.push_back(&entry);
  lock.unlock();
  for (auto *entry : filled) {
    Buffer &buffer = entry->second;
    Handle memory =
        twinOrItself(call, entry->first, buffer.memory, buffer.bytes);
    const auto again = lockState();
    buffer.memory.swap(memory);
  }
}

// Such a buffer must stay where it is, since the other's key has its address.
bool PreparedBuffers::isSourceOfAnother(const Buffer &buffer) const {
  const auto isInside = [&](uint64_t address) {
    return address - addressOf(buffer.memory.get()) < uint64_t(buffer.bytes);
  };
  return std::any_of(buffers.begin(), buffers.end(), [&](const auto &other) {
    return std::any_of(other.first.begin(), other.first.end(), isInside);
  });
}

} // namespace mublasltrt
