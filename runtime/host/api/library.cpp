// What the library says about itself, and its thread pool.
#include "core/tasks.h"
#include "kernels/kernels.h"
#include "products/libraries.h"

#include <mublasLt.h>
#include <string>
#include <system_error>

using namespace mublaslt::host;

namespace {

struct StatusText {
  mublasStatus_t status;
  const char *name, *meaning;
};

StatusText textOf(mublasStatus_t status) {
#define NAMED(status) status, #status
  constexpr StatusText texts[] = {
      {NAMED(MUBLAS_STATUS_SUCCESS), "success"},
      {NAMED(MUBLAS_STATUS_NOT_INITIALIZED), "there is no handle"},
      {NAMED(MUBLAS_STATUS_ALLOC_FAILED), "out of memory"},
      {NAMED(MUBLAS_STATUS_INVALID_VALUE), "an argument is invalid"},
      {NAMED(MUBLAS_STATUS_NOT_SUPPORTED), "the operation is not supported"},
      {NAMED(MUBLAS_STATUS_ARCH_MISMATCH), "the device cannot run it"},
      {NAMED(MUBLAS_STATUS_EXECUTION_FAILED), "execution failed"},
  };
#undef NAMED
  for (const StatusText &text : texts)
    if (text.status == status)
      return text;
  return {status, "unknown status", "unknown status"};
}

std::string describe() {
  std::string text = kernels().name;
  if (const OneDnn *library = oneDnn())
    text += ", oneDNN " + std::to_string(library->major) + "." +
            std::to_string(library->minor) + "." +
            std::to_string(library->patch);
  return blas() ? text + ", OpenBLAS" : text;
}

} // namespace

size_t mublasLtGetVersion(void) { return 100; }

const char *mublasLtGetStatusName(mublasStatus_t status) {
  return textOf(status).name;
}

const char *mublasLtGetStatusString(mublasStatus_t status) {
  return textOf(status).meaning;
}

const char *mublasLtExtDescription(void) {
  static const std::string text = describe();
  return text.c_str();
}

void mublasLtExtParallelFor(int64_t items, int64_t grain,
                            void (*body)(void *, int64_t, int64_t),
                            void *context) {
  grain = std::max<int64_t>(grain, 1);
  try {
    parallelFor(items <= grain ? 1 : availableThreads(), items, grain,
                [&](Index begin, Index end) { body(context, begin, end); });
  } catch (const std::system_error &) {
    body(context, 0, items); // No thread could be made; nothing has run.
  }
}
