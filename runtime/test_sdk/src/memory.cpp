#include "memory.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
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

// Never destroyed, since exit handlers still free memory.
struct State {
  std::mutex mutex;
  std::map<uintptr_t, Allocation> allocations;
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

bool deallocate(void *data, Memory kind) {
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

} // namespace test_sdk
