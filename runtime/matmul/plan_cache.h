// The plans of the whole process, of which the least recently used go first.
#pragma once

#include "matmul/plan/plan.h"

#include <list>
#include <map>
#include <tuple>

namespace mublasltrt {

class PlanCache {
public:
  using Key = std::tuple<const Device *, Attributes, std::vector<int64_t>>;

  static PlanCache &get();

  // Counts a hit or a miss.
  std::shared_ptr<const Plan> find(const Key &key);
  void store(const Key &key, std::shared_ptr<const Plan> plan);
  // Drops the plans that hold a site's packed weights.
  void forgetFrozen(int64_t token) noexcept;
  void clear();
  // While it is off, it stores and counts nothing.
  void enable(bool on);
  std::string json();

  // Calls keep their last plans, which are void once this has changed.
  int64_t generation() const { return clearings; }
  // For those kept plans. The caller holds the state lock.
  void countHits(int64_t count) { hits += enabled ? count : 0; }

private:
  using Entries = std::list<std::pair<Key, std::shared_ptr<const Plan>>>;

  Entries entries; // The most recently used first.
  std::map<Key, Entries::iterator> index;
  bool enabled = true;
  int64_t hits = 0, misses = 0;
  std::atomic<int64_t> clearings{0};
};

} // namespace mublasltrt
