#include "device/queued_work.h"

#include "support/lock.h"

#include <algorithm>

namespace mublasltrt {

void QueuedWork::keep(Gpu &gpu, std::vector<Handle> &inUse, void *stream) {
  std::list<Batch> added(1);
  Batch &batch = added.front();
  batch.finished = gpu.createEvent(/*timed=*/false);
  gpu.record(batch.finished.get(), stream);
  batch.inUse.swap(inUse);
  auto lock = lockState();
  batches.splice(batches.end(), added);
  if (batches.size() < askAt)
    return;
  lock.unlock();
  dropFinished(gpu);
}

void QueuedWork::dropFinished(Gpu &gpu) {
  std::list<Batch> asked;
  auto lock = lockState();
  asked.swap(batches);
  lock.unlock();
  asked.remove_if([&](const Batch &batch) {
    return gpu.hasFinished(batch.finished.get());
  });
  lock.lock();
  batches.splice(batches.begin(), asked);
  // A device that is far behind is not asked about every batch in every call.
  askAt = std::max(fewestToAskAbout, 2 * batches.size());
}

} // namespace mublasltrt
