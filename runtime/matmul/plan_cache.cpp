#include "matmul/plan_cache.h"

#include "support/json.h"
#include "support/lock.h"

namespace mublasltrt {
namespace {

constexpr size_t capacity = 1024;

// Never destroyed: at exit the libraries that own the plans may be gone.
PlanCache &cache = *new PlanCache;

} // namespace

PlanCache &PlanCache::get() { return cache; }

std::shared_ptr<const Plan> PlanCache::find(const Key &key) {
  const auto lock = lockState();
  const auto found = index.find(key);
  if (found == index.end()) {
    misses += enabled;
    return nullptr;
  }
  ++hits;
  entries.splice(entries.begin(), entries, found->second);
  return entries.front().second;
}

// Here and below, dropped entries are destroyed after the lock is released.
void PlanCache::store(const Key &key, std::shared_ptr<const Plan> plan) {
  Entries added{{key, std::move(plan)}}, dropped;
  const auto lock = lockState();
  if (!enabled)
    return;
  const auto [position, isNew] = index.emplace(key, added.begin());
  if (!isNew) {
    dropped.splice(dropped.end(), entries, position->second);
    position->second = added.begin();
  }
  entries.splice(entries.begin(), added);
  if (entries.size() > capacity) {
    index.erase(entries.back().first);
    dropped.splice(dropped.end(), entries, std::prev(entries.end()));
  }
}

void PlanCache::forgetFrozen(int64_t token) noexcept {
  Entries dropped;
  const auto lock = lockState();
  for (auto next = entries.begin(); next != entries.end();) {
    const auto entry = next++;
    if (std::get<Attributes>(entry->first)[MUBLASLTRT_ATTR_FROZEN_B] != token)
      continue;
    index.erase(entry->first);
    dropped.splice(dropped.end(), entries, entry);
  }
}

void PlanCache::clear() {
  Entries dropped;
  const auto lock = lockState();
  index.clear();
  dropped.swap(entries);
  hits = misses = 0;
  ++clearings;
}

void PlanCache::enable(bool on) {
  {
    const auto lock = lockState();
    enabled = on;
  }
  if (!on)
    clear();
}

std::string PlanCache::json() {
  const auto lock = lockState();
  return JsonObject()
      .integer("count", entries.size())
      .integer("capacity", capacity)
      .integer("hits", hits)
      .integer("misses", misses)
      .str();
}

} // namespace mublasltrt
