#include "support/lock.h"

#include <new>
#include <pthread.h>

namespace mublasltrt {
namespace {

std::mutex state, setUp;

void inChild() {
  state.unlock();
  // Waiting for this one could deadlock with a library's own fork handlers.
  // What it guards is published only when it is complete.
  new (&setUp) std::mutex;
}

[[maybe_unused]] const int forkHandlers =
    pthread_atfork([] { state.lock(); }, [] { state.unlock(); }, inChild);

} // namespace

std::unique_lock<std::mutex> lockState() { return std::unique_lock(state); }

std::unique_lock<std::mutex> lockSetUp() { return std::unique_lock(setUp); }

} // namespace mublasltrt
