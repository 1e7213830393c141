// Idle things that may be used again only on the stream that used them last,
// since its earlier work may still be running.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

namespace mublasltrt {

// The caller holds the state lock. T has a member `streamId`.
template <typename T> class StreamPool {
public:
  // Room is made first, so that giving back cannot fail.
  StreamPool() { idle.reserve(capacity + 1); }

  std::unique_ptr<T> take(uint64_t streamId) noexcept {
    for (size_t index = idle.size(); index-- > 0;)
      if (idle[index]->streamId == streamId)
        return remove(index);
    return nullptr;
  }

  // Returns what no longer fits, to be destroyed outside the lock.
  std::unique_ptr<T> give(std::unique_ptr<T> item) noexcept {
    idle.push_back(std::move(item));
    return idle.size() > capacity ? remove(0) : nullptr;
  }

  std::unique_ptr<T> takeAny() noexcept {
    return idle.empty() ? nullptr : remove(idle.size() - 1);
  }

private:
  static constexpr size_t capacity = 64;

  std::unique_ptr<T> remove(size_t index) noexcept {
    std::unique_ptr<T> item = std::move(idle[index]);
    idle.erase(idle.begin() + index);
    return item;
  }

  std::vector<std::unique_ptr<T>> idle;
};

} // namespace mublasltrt
