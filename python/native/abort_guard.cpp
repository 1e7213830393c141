#include "abort_guard.h"

#include <csetjmp>
#include <csignal>

namespace mublaslt {
namespace {

thread_local sigjmp_buf *resumption = nullptr;

// The GIL protects these.
int guardedCalls = 0;
struct sigaction previousAction;

void onAbort(int) {
  if (resumption)
    siglongjmp(*resumption, 1);
  sigaction(SIGABRT, &previousAction, nullptr);
  raise(SIGABRT);
}

class Handler {
public:
  explicit Handler(sigjmp_buf &place) {
    resumption = &place;
    struct sigaction action = {};
    action.sa_handler = onAbort;
    if (guardedCalls++ == 0)
      sigaction(SIGABRT, &action, &previousAction);
  }
  ~Handler() {
    if (--guardedCalls == 0)
      sigaction(SIGABRT, &previousAction, nullptr);
    resumption = nullptr;
  }
};

} // namespace

Ref callUnlessItAborts(PyObject *function, PyObject *arguments,
                       PyObject *keywords) {
  sigjmp_buf place;
  Handler handler(place);
  if (sigsetjmp(place, /*savemask=*/1))
    return Ref();
  return Ref::take(PyObject_Call(function, arguments, keywords));
}

} // namespace mublaslt
