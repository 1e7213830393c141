// The arenas of one device that no call is using.
#pragma once

#include "device/arena.h"

namespace mublasltrt {

// An arena's earlier work may still be running, so it serves only the stream
// that used it last, unless an event shows that the work has finished.
// A pool lasts as long as the process, and takes the state lock itself.
class ArenaPool {
public:
  explicit ArenaPool(Device &device);
  ArenaPool(const ArenaPool &) = delete;
  ArenaPool &operator=(const ArenaPool &) = delete;

  // Only a new stream takes over another's arena. Streams that kept robbing
  // each other would keep recording their graphs again.
  std::unique_ptr<Arena> take(uint64_t streamId, bool isNewStream);
  // Also frees an arena that has been idle for long.
  void give(std::unique_ptr<Arena> arena) noexcept;

  // These return the bytes that they freed. The first needs its device active.
  int64_t freeAll() noexcept;
  static int64_t freeAllOfEveryDevice();

private:
  struct Idle {
    std::unique_ptr<Arena> arena;
    int64_t since;      // In calls on the device.
    const void *thread; // The one that used it last.
  };
  struct ThreadEnd;

  // Under the state lock.
  std::unique_ptr<Arena> remove(size_t index) noexcept;
  template <typename Test> std::unique_ptr<Arena> removeNewest(Test test);

  std::unique_ptr<Arena> takeFinished();
  void freeThoseOf(const void *thread) noexcept;

  Device &device;
  ArenaPool *older; // The pool that was made before this one.
  // Under the state lock.
  std::vector<Idle> idle; // The oldest first.
  int64_t calls = 0;
};

} // namespace mublasltrt
