#include "python_api.h"

#include "exit.h"

#include <atomic>
#include <chrono>
#include <new>
#include <pthread.h>
#include <thread>
#include <unistd.h>

namespace mublaslt {
namespace {

using namespace std::chrono_literals;

/// A call may never end, and a daemon thread must not keep the process alive.
constexpr auto kLongestWait = 10s;
/// Long enough for a thread that is between two calls to reach the next.
constexpr auto kPause = 20ms;

struct Thread {
  int depth = 0;
  bool hasCalled = false, runsExit = false;
};
thread_local Thread thisThread;

// Under the GIL.
int threadsThatCalled = 0, threadsInCalls = 0;
bool exitFunctionsRan = false, exiting = false;

std::atomic<bool> abandoned{false};

[[noreturn]] void blockForever() {
  for (;;)
    pause();
}

void stopIfExiting() {
  if (!exiting || thisThread.runsExit)
    return;
  PyEval_SaveThread();
  blockForever();
}

void letOtherThreadsRun() {
  PyThreadState *state = PyEval_SaveThread();
  std::this_thread::sleep_for(kPause);
  PyEval_RestoreThread(state);
}

void waitForCalls(PyObject *) {
  if (!exitFunctionsRan) // They were discarded, as in a child of a fork.
    return;
  exiting = thisThread.runsExit = true;
  if (threadsThatCalled == thisThread.hasCalled)
    return;
  const auto deadline = std::chrono::steady_clock::now() + kLongestWait;
  do {
    abandoned = std::chrono::steady_clock::now() > deadline;
    letOtherThreadsRun();
  } while (threadsInCalls > 0 && !abandoned);
}

PyObject *noteExit(PyObject *, PyObject *) {
  exitFunctionsRan = true;
  Py_RETURN_NONE;
}

void forgetOtherThreads() {
  threadsThatCalled = thisThread.hasCalled;
  threadsInCalls = thisThread.depth > 0;
}

} // namespace

void watchExit() {
  if (pthread_atfork(nullptr, nullptr, forgetOtherThreads) != 0)
    throw std::bad_alloc();
  // An exit function that runs after ours may still need its worker threads.
  // Python drops them all when the last has run, and the capsule with them.
  static PyMethodDef definition = {"note_exit", noteExit, METH_NOARGS, nullptr};
  Ref capsule = Ref::take(PyCapsule_New(&definition, nullptr, waitForCalls));
  Ref function = Ref::take(PyCFunction_New(&definition, capsule.get()));
  Ref atexit = Ref::take(PyImport_ImportModule("atexit"));
  call(attribute(atexit.get(), "register"), function.get());
}

void enterCall() {
  Thread &thread = thisThread;
  if (thread.depth++ > 0)
    return;
  stopIfExiting();
  threadsThatCalled += !std::exchange(thread.hasCalled, true);
  ++threadsInCalls;
}

void leaveCall() {
  if (--thisThread.depth > 0)
    return;
  --threadsInCalls;
  stopIfExiting();
}

void stopIfAbandoned() {
  if (abandoned.load(std::memory_order_relaxed) && !thisThread.runsExit)
    blockForever();
}

} // namespace mublaslt
