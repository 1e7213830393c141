#include "device.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <list>
#include <map>
#include <mutex>
#include <utility>

namespace test_sdk {
namespace {

constexpr size_t kGuardBytes = 256, kMostBytes = size_t{8} << 30;
constexpr unsigned char kPoison = 0xff, kGuard = 0xfe;

struct Allocation {
  size_t bytes;
  Memory kind;
};

// A device's queue is finite, so the oldest work finishes unasked.
constexpr size_t kMostUnfinished = 16384;

struct Unfinished {
  Position position;
  Work last;
};

thread_local const Stream *runningStream;

// Never destroyed, since exit handlers still free memory.
struct State {
  std::mutex mutex;
  std::map<uintptr_t, Allocation> allocations;
  std::map<MUstream_st *, Stream> streams;
  Stream defaultStream;
  std::list<Unfinished> unfinished;
  uint64_t lastNumber = 0;
  int lateFailure = 0;
} &state = *new State;

const std::pair<const uintptr_t, Allocation> *allocationAt(const void *data,
                                                           size_t bytes) {
  auto address = reinterpret_cast<uintptr_t>(data);
  auto found = state.allocations.upper_bound(address);
  if (found == state.allocations.begin())
    return nullptr;
  --found;
  size_t size = found->second.bytes;
  return bytes <= size && address - found->first <= size - bytes ? &*found
                                                                 : nullptr;
}

bool isIntact(uintptr_t address, size_t bytes) {
  auto holdsGuard = [](uintptr_t start) {
    auto *guard = reinterpret_cast<const unsigned char *>(start);
    return std::count(guard, guard + kGuardBytes, kGuard) == kGuardBytes;
  };
  return holdsGuard(address - kGuardBytes) && holdsGuard(address + bytes);
}

} // namespace

bool modeIs(const char *mode) {
  const char *chosen = std::getenv("MUSA_TEST_SDK");
  return chosen && !std::strcmp(chosen, mode);
}

void *allocate(size_t bytes, Memory kind) {
  void *block = nullptr;
  if (bytes > kMostBytes ||
      posix_memalign(&block, kGuardBytes, bytes + 2 * kGuardBytes))
    return nullptr;
  char *data = static_cast<char *>(block) + kGuardBytes;
  std::memset(block, kGuard, kGuardBytes);
  std::memset(data, kPoison, bytes);
  std::memset(data + bytes, kGuard, kGuardBytes);
  std::lock_guard lock(state.mutex);
  state.allocations[reinterpret_cast<uintptr_t>(data)] = {bytes, kind};
  return data;
}

bool release(void *data, Memory kind) {
  std::lock_guard lock(state.mutex);
  auto found = state.allocations.find(reinterpret_cast<uintptr_t>(data));
  if (found == state.allocations.end() || found->second.kind != kind)
    return false;
  bool intact = isIntact(found->first, found->second.bytes);
  state.allocations.erase(found);
  std::free(static_cast<char *>(data) - kGuardBytes);
  return intact;
}

Memory memoryAt(const void *data, size_t bytes) {
  std::lock_guard lock(state.mutex);
  auto *found = allocationAt(data, bytes);
  return found ? found->second.kind : Memory::Unknown;
}

bool guardsAreIntact(const void *data) {
  std::lock_guard lock(state.mutex);
  auto *found = allocationAt(data, 0);
  return !found || isIntact(found->first, found->second.bytes);
}

MUstream_st *createStream() {
  static uintptr_t last = 0x100;
  std::lock_guard lock(state.mutex);
  auto *handle = reinterpret_cast<MUstream_st *>(last += 0x10);
  state.streams[handle];
  return handle;
}

bool destroyStream(MUstream_st *handle) {
  std::lock_guard lock(state.mutex);
  return state.streams.erase(handle);
}

Stream *findStream(MUstream_st *handle) {
  constexpr uintptr_t kLastBuiltIn = 2;
  if (reinterpret_cast<uintptr_t>(handle) <= kLastBuiltIn)
    return &state.defaultStream;
  std::lock_guard lock(state.mutex);
  auto found = state.streams.find(handle);
  return found == state.streams.end() ? nullptr : &found->second;
}

int submit(Stream &stream, Work work) {
  runningStream = &stream;
  if (!stream.captureId)
    return work();
  stream.captured.push_back(std::move(work));
  return 0;
}

Position currentPosition() {
  std::lock_guard lock(state.mutex);
  return {runningStream, state.lastNumber};
}

void whenFinishing(Work last) {
  std::unique_lock lock(state.mutex);
  state.unfinished.push_back(
      {{runningStream, ++state.lastNumber}, std::move(last)});
  if (state.unfinished.size() <= kMostUnfinished)
    return;
  const Position oldest = state.unfinished.front().position;
  lock.unlock();
  finish(oldest);
}

void finish(Position position) {
  std::lock_guard lock(state.mutex);
  for (auto next = state.unfinished.begin();
       next != state.unfinished.end() &&
       next->position.number <= position.number;) {
    const auto work = next++;
    if (position.stream && position.stream != work->position.stream)
      continue;
    if (!state.lateFailure)
      state.lateFailure = work->last();
    state.unfinished.erase(work);
  }
}

int takeLateFailure() {
  std::lock_guard lock(state.mutex);
  return std::exchange(state.lateFailure, 0);
}

bool mayWaitFor(Stream &stream) {
  if (stream.captureId)
    stream.invalidated = true;
  return !stream.captureId;
}

} // namespace test_sdk
