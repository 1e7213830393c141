#include "device/arena.h"

#include "support/array.h"
#include "support/error.h"

#include <algorithm>
#include <tuple>

namespace mublasltrt {
namespace {

// The buffer shrinks after this many calls in a row that leave most of it idle.
constexpr int64_t callsBeforeShrinking = 4096;
constexpr int64_t bytesWorthShrinking = 16 << 20;
// A call that needs less is short, and borrowing would add much to its time.
constexpr int64_t mostBytesBesideALender = 4 << 20;

} // namespace

Arena::~Arena() { freeAll(); }

void *Arena::allocate(int64_t bytes) {
  require(bytes >= 0, "cannot allocate ", bytes, " bytes");
  bytes =
      roundUp(checkedProduct(std::max<int64_t>(bytes, 1), 1), fullAlignment);
  auto next = blocks.end();
  int64_t offset =
      blocks.empty() ? 0 : blocks.back().offset + blocks.back().bytes;
  if (offset - liveBytes >= bytes) {
    offset = 0;
    for (next = blocks.begin();
         next != blocks.end() && next->offset - offset < bytes; ++next)
      offset = next->offset + next->bytes;
  }
  void *data = offset + bytes <= capacity ? base + offset : spill(bytes);
  blocks.insert(next, {offset, bytes, data});
  liveBytes += bytes;
  peak = std::max(peak, offset + bytes);
  return data;
}

void *Arena::spill(int64_t bytes) {
  Spill *best = nullptr;
  for (Spill &spill : spills)
    if (!spill.live && spill.bytes >= bytes &&
        (!best || spill.bytes < best->bytes))
      best = &spill;
  if (!best) {
    spills.reserve(spills.size() + 1);
    const bool borrowed = lender.allocate;
    void *data = borrowed ? borrow(bytes) : device.allocate(bytes);
    spills.push_back({data, bytes, false, borrowed});
    allocations += !borrowed;
    best = &spills.back();
  }
  best->live = true;
  return best->data;
}

void *Arena::borrow(int64_t bytes) {
  void *data = lender.allocate(lender.user, bytes);
  if (!data)
    fail(MUBLASLTRT_OUT_OF_MEMORY, "cannot allocate ", bytes,
         " bytes of scratch memory");
  require(addressOf(data) % fullAlignment == 0,
          "the allocator's scratch memory is not aligned to ", fullAlignment,
          " bytes");
  return data;
}

bool Arena::mustBorrow(int64_t bytes) const {
  return lender.allocate && bytes > std::max(capacity, mostBytesBesideALender);
}

void Arena::borrowBuffer(int64_t bytes) {
  char *borrowed = static_cast<char *>(borrow(bytes));
  own = own.value_or(std::pair(base, capacity));
  base = borrowed;
  capacity = bytes;
}

void Arena::release(void *data) noexcept {
  for (size_t index = blocks.size(); index-- > 0;) {
    if (blocks[index].data != data)
      continue;
    liveBytes -= blocks[index].bytes;
    blocks.erase(blocks.begin() + index);
    break;
  }
  for (Spill &spill : spills)
    spill.live &= spill.data != data;
}

bool Arena::contains(const void *data) const {
  const auto within = [&](const void *start, int64_t bytes) {
    return addressOf(data) - addressOf(start) < uint64_t(bytes);
  };
  return within(base, capacity) ||
         std::any_of(spills.begin(), spills.end(), [&](const Spill &spill) {
           return within(spill.data, spill.bytes);
         });
}

int64_t Arena::heldBytes() const {
  int64_t bytes = capacity;
  for (const Spill &spill : spills)
    bytes += spill.bytes;
  return bytes;
}

void Arena::reserve(int64_t bytes) {
  if (bytes > capacity)
    resize(bytes);
  peak = std::max(peak, bytes);
}

void Arena::freeSpills() noexcept {
  for (const Spill &spill : spills)
    if (!spill.borrowed)
      device.freeToSystem(spill.data, spill.bytes);
  spills.clear();
}

void Arena::freeAll() noexcept {
  freeSpills();
  if (base)
    device.freeToSystem(base, capacity);
  base = nullptr;
  capacity = 0;
}

void Arena::resize(int64_t bytes) {
  // Shapes that keep growing would otherwise reallocate on every call.
  if (bytes > capacity)
    bytes = std::max(bytes, roundUp(capacity + capacity / 4, fullAlignment));
  device.synchronize(stream);
  freeAll();
  smallCalls = peakOfSmallCalls = 0;
  if (bytes == 0)
    return;
  base = static_cast<char *>(device.allocate(bytes));
  capacity = bytes;
  ++allocations;
}

void Arena::endCall() noexcept {
  if (own)
    std::tie(base, capacity) = *own;
  own.reset();
  const int64_t used = mustBorrow(peak) ? 0 : peak;
  releaseAll();
  freeSpills();
  lender = {};
  peak = 0;
  const bool small = capacity > bytesWorthShrinking && used < capacity / 4;
  smallCalls = small ? smallCalls + 1 : 0;
  peakOfSmallCalls = small ? std::max(peakOfSmallCalls, used) : 0;
  try {
    if (used > capacity)
      resize(used);
    else if (smallCalls == callsBeforeShrinking)
      resize(peakOfSmallCalls);
  } catch (const std::exception &) {
    // This call is over. The next allocates for itself, and reports a failure.
  }
}

void Arena::endCapturedCall() noexcept {
  releaseAll();
  spills.erase(
      std::remove_if(spills.begin(), spills.end(),
                     [](const Spill &spill) { return spill.borrowed; }),
      spills.end());
  lender = {};
}

void Arena::releaseAll() noexcept {
  blocks.clear();
  for (Spill &spill : spills)
    spill.live = false;
  liveBytes = 0;
}

} // namespace mublasltrt
