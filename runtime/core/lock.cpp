#include "core/lock.h"

#include <pthread.h>

namespace mublasltrt {
namespace {

std::mutex state, setUp;

void lockBoth() {
  setUp.lock();
  state.lock();
}

void unlockBoth() {
  state.unlock();
  setUp.unlock();
}

[[maybe_unused]] const int forkHandlers =
    pthread_atfork(lockBoth, unlockBoth, unlockBoth);

} // namespace

std::unique_lock<std::mutex> lockState() { return std::unique_lock(state); }

std::unique_lock<std::mutex> lockSetUp() { return std::unique_lock(setUp); }

} // namespace mublasltrt
