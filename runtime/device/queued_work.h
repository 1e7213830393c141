// Keeps what queued work still reads, until the device has finished that work.
#pragma once

#include "backends/device.h"

#include <list>

namespace mublasltrt {

class QueuedWork {
public:
  // Takes the handles for the work that is now on the stream. If it fails, it
  // leaves them with the caller.
  void keep(Gpu &gpu, std::vector<Handle> &inUse, void *stream);
  void dropFinished(Gpu &gpu);

private:
  struct Batch {
    Handle finished; // An event.
    std::vector<Handle> inUse;
  };
  static constexpr size_t fewestToAskAbout = 32;

  // Under the state lock.
  std::list<Batch> batches;
  size_t askAt = fewestToAskAbout;
};

} // namespace mublasltrt
