#include "device/arena.h"

#include "support/array.h"
#include "support/error.h"

#include <algorithm>

namespace mublasltrt {
namespace {

// The buffer shrinks after this many calls in a row that leave most of it idle.
constexpr int64_t callsBeforeShrinking = 4096;
constexpr int64_t bytesWorthShrinking = 16 << 20;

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
    spills.push_back({device.allocate(bytes), bytes, false});
    ++allocations;
    best = &spills.back();
  }
  best->live = true;
  return best->data;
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

void Arena::freeAll() noexcept {
  for (const Spill &spill : spills)
    device.freeToSystem(spill.data, spill.bytes);
  spills.clear();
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
  const int64_t used = peak;
  releaseAll();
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

void Arena::releaseAll() noexcept {
  blocks.clear();
  for (Spill &spill : spills)
    spill.live = false;
  liveBytes = 0;
}

} // namespace mublasltrt
