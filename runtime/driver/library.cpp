#include "driver/library.h"

namespace mublasltrt {
namespace {

// Past this many streams, some share a handle.
constexpr size_t mostStreamHandles = 256;

std::string statusName(mublasStatus_t status) {
  if (AVAILABLE(mublasLtGetStatusName))
    return static_cast<const char *>(mublasLtGetStatusName(status));
#ifndef LACKS_MUBLAS_STATUS_NOT_SUPPORTED
  if (status == MUBLAS_STATUS_NOT_SUPPORTED)
    return SPELLING(MUBLAS_STATUS_NOT_SUPPORTED);
#endif
#ifndef LACKS_MUBLAS_STATUS_EXECUTION_FAILED
  if (isExecutionFailure(status))
    return SPELLING(MUBLAS_STATUS_EXECUTION_FAILED);
#endif
  return concat("status ", int(status));
}

} // namespace

bool isOutOfMemory([[maybe_unused]] mublasStatus_t status) {
#ifdef LACKS_MUBLAS_STATUS_ALLOC_FAILED
  return false;
#else
  return status == MUBLAS_STATUS_ALLOC_FAILED;
#endif
}

bool isExecutionFailure([[maybe_unused]] mublasStatus_t status) {
#ifdef LACKS_MUBLAS_STATUS_EXECUTION_FAILED
  return false;
#else
  return status == MUBLAS_STATUS_EXECUTION_FAILED;
#endif
}

std::string describeStatus(const char *function, mublasStatus_t status) {
  return concat(function, " returned ", statusName(status));
}

void checkStatus(const char *function, mublasStatus_t status) {
  if (status != MUBLAS_STATUS_SUCCESS)
    fail(isOutOfMemory(status) ? MUBLASLTRT_OUT_OF_MEMORY
                               : MUBLASLTRT_LIBRARY_FAILURE,
         describeStatus(function, status));
}

Library::Library(LibraryTraits traits) : traits(traits) {
  CALL_LIBRARY(mublasLtCreate, &handle);
}

mublasLtHandle_t Library::ownHandleOf(void *stream) {
  const std::lock_guard lock(mutex);
  if (const auto found = streamHandles.find(stream);
      found != streamHandles.end())
    return found->second;
  if (streamHandles.size() == mostStreamHandles)
    return handle;
  mublasLtHandle_t made = nullptr;
  CALL_LIBRARY(mublasLtCreate, &made);
  return streamHandles[stream] = made;
}

std::string Library::version() {
  return AVAILABLE(mublasLtGetVersion)
             ? std::to_string(size_t(mublasLtGetVersion()))
             : "unknown";
}

std::string Library::undeclaredNames() { return UNDECLARED_NAMES; }

std::string Library::unexportedNames() {
  std::string names;
  for (const char *name : std::vector<const char *>{WEAK_NAMES})
    if (!isExported(name))
      names += concat(names.empty() ? "" : " ", name);
  return names;
}

bool Library::takesPointerTables() {
#ifdef LACKS_MUBLASLT_BATCH_MODE_POINTER_ARRAY
  return false;
#else
  return true;
#endif
}

bool Library::takesBatchedScalars() {
#if defined(LACKS_MUBLASLT_MATMUL_DESC_ALPHA_BATCH_STRIDE) ||                  \
    defined(LACKS_MUBLASLT_MATMUL_DESC_BETA_BATCH_STRIDE)
  return false;
#else
  return true;
#endif
}

} // namespace mublasltrt
