// The calls that users have captured in graphs of their own. A graph holds the
// addresses of its calls' scratch memory, and of their instances' kernels,
// constants and prepared buffers, so all of those last as long as it does.
#pragma once

#include "device/target.h"

#include <atomic>
#include <list>
#include <map>
#include <optional>

namespace mublasltrt {

class UserCaptures {
public:
  static UserCaptures &of(const Target &target);

  // Calls captured in a row on one stream share an arena, and nothing else may.
  mublasltrt_call &callFor(mublasltrt_instance &instance, uint64_t captureId,
                           void *stream);

  // Its owner will collect its checks. No other graph gets events, which cost
  // time and which some graphs may not hold.
  void watchChecks(uint64_t captureId, void *stream);
  bool watchesChecks(uint64_t captureId, void *stream) const;

  // The number of that capture, or 0 if none of its kernels has a check.
  int64_t numberIfChecked(uint64_t captureId, void *stream) const;
  // None if some check has no event after it.
  std::optional<std::vector<Handle>> eventsAfterChecks(int64_t number) const;
  // Fails as the first of its failed checks does, and forgets them all.
  void collectChecks(int64_t number) const;

  // Whether a graph that still exists has a call of the instance.
  bool needs(const mublasltrt_instance &instance) const noexcept;

  // Frees what only destroyed graphs used. The device must be active.
  void dropDestroyed() noexcept;

private:
  struct Capture {
    uint64_t id;
    void *stream;
    int64_t number; // Equal for those with one id and one stream.
    std::weak_ptr<void> graph;
    std::shared_ptr<mublasltrt_instance> instance;
    std::shared_ptr<mublasltrt_call> call;
  };

  // Under the state lock.
  std::list<Capture> captures;
  int64_t lastNumber = 0;
  std::map<void *, uint64_t> watched; // The last such capture of each stream.
  // The driver's thread that destroys a graph may not free anything itself.
  std::atomic<bool> anyDestroyed{false};
};

} // namespace mublasltrt
