// The scratch memory of one call at a time.
#pragma once

#include "backends/device.h"

#include <optional>

namespace mublasltrt {

// A framework's allocator. What it gives lasts until the call has returned.
struct Lender {
  mublasltrt_scratch_allocator allocate = nullptr;
  void *user = nullptr;
};

// Blocks get first-fit offsets in one buffer. A block that lies past its end is
// allocated apart, and the buffer grows when the call ends, so that the same
// call then allocates nothing. With a lender such blocks are borrowed, and the
// buffer grows only for a call that needs little.
class Arena {
public:
  Arena(Device &device, uint64_t streamId)
      : streamId(streamId), device(device) {}
  Arena(const Arena &) = delete;
  Arena &operator=(const Arena &) = delete;
  ~Arena();

  void *allocate(int64_t bytes);
  // Ignores what is not a live block.
  void release(void *data) noexcept;

  // Makes the buffer hold `bytes`, and counts them as needed by this call.
  // No block may be live, and `mustBorrow` must not hold.
  void reserve(int64_t bytes);

  // Whether a buffer of that size has to come from the lender.
  bool mustBorrow(int64_t bytes) const;
  // Replaces the buffer until the call ends. No block may be live.
  void borrowBuffer(int64_t bytes);
  const void *borrowedBuffer() const { return own ? base : nullptr; }

  // Releases every block, and fits the buffer to what calls need.
  void endCall() noexcept;
  // The same for a call in a user's graph, which needs all that it was given.
  void endCapturedCall() noexcept;
  // Releases every block, but frees nothing.
  void releaseAll() noexcept;

  char *buffer() const { return base; }
  bool holds(const void *start, int64_t bytes) const {
    return bytes == 0 || (start == base && bytes <= capacity);
  }
  // Whether the address is in this arena's memory.
  bool contains(const void *data) const;
  int64_t needed() const { return peak; }
  bool overflowed() const { return !spills.empty(); }
  int64_t heldBytes() const;

  uint64_t streamId;
  void *stream = nullptr; // Of the call that it is lent to.
  Lender lender;          // Of that call.
  Handle finished;        // An event after its last call's work, or null.
  int64_t allocations = 0;

private:
  struct Block {
    int64_t offset, bytes;
    void *data;
  };
  struct Spill {
    void *data;
    int64_t bytes;
    bool live, borrowed;
  };

  void *spill(int64_t bytes);
  void *borrow(int64_t bytes);
  void freeSpills() noexcept;
  void freeAll() noexcept;
  void resize(int64_t bytes);

  Device &device;
  char *base = nullptr;
  int64_t capacity = 0;
  // The arena's own base and capacity, while it uses a borrowed buffer.
  std::optional<std::pair<char *, int64_t>> own;
  std::vector<Block> blocks; // By offset.
  std::vector<Spill> spills;
  int64_t liveBytes = 0, peak = 0;
  int64_t smallCalls = 0, peakOfSmallCalls = 0;
};

} // namespace mublasltrt
