#include "device/arena_pool.h"

#include "support/lock.h"

#include <algorithm>
#include <atomic>
#include <utility>

namespace mublasltrt {
namespace {

constexpr size_t mostIdleArenas = 64;
constexpr int64_t callsBeforeFreeing = 4096;

std::atomic<ArenaPool *> newestPool{nullptr};

} // namespace

// Only for the CPU, since a device's runtime may have left the thread by then.
struct ArenaPool::ThreadEnd {
  ~ThreadEnd() {
    for (ArenaPool *pool = newestPool; pool; pool = pool->older)
      if (!pool->device.gpu)
        pool->freeThoseOf(this);
  }
};

ArenaPool::ArenaPool(Device &device) : device(device) {
  // Room is made first, so that giving back cannot fail.
  idle.reserve(mostIdleArenas + 1);
  const auto lock = lockState();
  older = newestPool;
  newestPool = this;
}

std::unique_ptr<Arena> ArenaPool::remove(size_t index) noexcept {
  std::unique_ptr<Arena> arena = std::move(idle[index].arena);
  idle.erase(idle.begin() + index);
  return arena;
}

template <typename Test>
std::unique_ptr<Arena> ArenaPool::removeNewest(Test test) {
  for (size_t index = idle.size(); index-- > 0;)
    if (test(idle[index]))
      return remove(index);
  return nullptr;
}

std::unique_ptr<Arena> ArenaPool::take(uint64_t streamId, bool isNewStream) {
  auto lock = lockState();
  std::unique_ptr<Arena> arena = removeNewest(
      [&](const Idle &each) { return each.arena->streamId == streamId; });
  // With one stream no arena can change hands, so no call pays for an event.
  const bool othersExist =
      std::any_of(idle.begin(), idle.end(), [&](const Idle &each) {
        return each.arena->streamId != streamId;
      });
  lock.unlock();
  if (!arena && othersExist && isNewStream)
    arena = takeFinished();
  if (!arena)
    arena = std::make_unique<Arena>(device, streamId);
  arena->streamId = streamId;
  if (!othersExist)
    arena->finished = nullptr;
  else if (!arena->finished)
    arena->finished = device.gpu->createEvent(/*timed=*/false);
  return arena;
}

std::unique_ptr<Arena> ArenaPool::takeFinished() {
  std::vector<std::pair<Handle, int64_t>> events;
  auto lock = lockState();
  for (const Idle &each : idle)
    if (each.arena->finished)
      events.emplace_back(each.arena->finished, each.since);
  lock.unlock();
  for (const auto &event : events) {
    if (!device.gpu->hasFinished(event.first.get()))
      continue;
    // Unless its stream has used it meanwhile.
    const auto again = lockState();
    if (auto arena = removeNewest(
            [&](const Idle &each) { return each.since == event.second; }))
      return arena;
  }
  return nullptr;
}

void ArenaPool::give(std::unique_ptr<Arena> arena) noexcept {
  thread_local const ThreadEnd thread;
  try {
    if (arena->finished)
      device.gpu->record(arena->finished.get(), arena->stream);
  } catch (const std::exception &) {
    arena->finished = nullptr; // It stays with its stream.
  }
  std::unique_ptr<Arena> surplus; // Freed after the lock is released.
  const auto lock = lockState();
  idle.push_back({std::move(arena), ++calls, &thread});
  if (idle.size() > mostIdleArenas ||
      calls - idle.front().since >= callsBeforeFreeing)
    surplus = remove(0);
}

// The last one stays, for a program that starts a thread for each call.
void ArenaPool::freeThoseOf(const void *thread) noexcept {
  for (;;) {
    std::unique_ptr<Arena> arena;
    const auto lock = lockState();
    if (idle.size() > 1)
      arena =
          removeNewest([&](const Idle &each) { return each.thread == thread; });
    if (!arena)
      return;
  }
}

int64_t ArenaPool::freeAll() noexcept {
  auto lock = lockState();
  // Another thread's calls must not keep this going.
  size_t count = idle.size();
  lock.unlock();
  int64_t bytes = 0;
  for (; count > 0; --count) {
    lock.lock();
    const std::unique_ptr<Arena> arena = idle.empty() ? nullptr : remove(0);
    lock.unlock();
    bytes += arena ? arena->heldBytes() : 0;
  }
  return bytes;
}

int64_t ArenaPool::freeAllOfEveryDevice() {
  int64_t bytes = 0;
  for (ArenaPool *pool = newestPool; pool; pool = pool->older) {
    // Making a device active would open a context on one that has none.
    if (const auto lock = lockState(); pool->idle.empty())
      continue;
    const ActiveDevice active(pool->device);
    bytes += pool->freeAll();
  }
  return bytes;
}

} // namespace mublasltrt
