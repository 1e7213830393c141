// Lets the parent of a process that runs MLIR tell a stack overflow from any
// other fault. Only our own child processes install this.
#include <csignal>
#include <cstdint>
#include <pthread.h>
#include <unistd.h>

namespace {

// A large frame may first touch memory this far past the stack's end.
constexpr uintptr_t kSlack = 1 << 20;

uintptr_t stackEnd;
int overflowStatus;

void onFault(int, siginfo_t *fault, void *) {
  auto address = reinterpret_cast<uintptr_t>(fault->si_addr);
  if (address + kSlack >= stackEnd && address <= stackEnd + kSlack)
    _exit(overflowStatus);
  raise(SIGSEGV);
}

} // namespace

/// Makes an overflow of the calling thread's stack exit with `status`. If that
/// cannot be arranged, it stays a segmentation fault.
extern "C" void mublasltExitOnStackOverflow(int status) {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes))
    return;
  void *end;
  size_t size;
  bool isKnown = !pthread_attr_getstack(&attributes, &end, &size);
  pthread_attr_destroy(&attributes);
  static char memory[1 << 16];
  stack_t handlerStack = {memory, 0, sizeof memory};
  if (!isKnown || sigaltstack(&handlerStack, nullptr))
    return;
  stackEnd = reinterpret_cast<uintptr_t>(end);
  overflowStatus = status;
  struct sigaction action = {};
  action.sa_sigaction = onFault;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESETHAND;
  sigaction(SIGSEGV, &action, nullptr);
}
