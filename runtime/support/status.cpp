#include "support/status.h"

#include <new>

namespace mublasltrt {
namespace {

constexpr const char *noHostMemory = "the host is out of memory";

thread_local std::string lastErrorText;
thread_local const char *lastError = "";

// An empty message stands for one that there was no memory for.
void assign(std::string &to, const char *from) noexcept {
  try {
    to = from;
  } catch (const std::bad_alloc &) {
    to.clear();
  }
}

} // namespace

mublasltrt_status Failure::recordCurrent() noexcept {
  if (status != MUBLASLTRT_OK)
    return status;
  status = MUBLASLTRT_LIBRARY_FAILURE;
  try {
    throw;
  } catch (const Error &error) {
    status = error.status;
    assign(message, error.what());
  } catch (const std::bad_alloc &) {
    status = MUBLASLTRT_OUT_OF_MEMORY;
    message.clear();
  } catch (const std::exception &error) {
    assign(message, error.what());
  } catch (...) {
    assign(message, "a library threw an unknown exception");
  }
  return publish();
}

mublasltrt_status Failure::publish() const noexcept {
  if (status != MUBLASLTRT_OK) {
    assign(lastErrorText, message.c_str());
    lastError = lastErrorText.empty() ? noHostMemory : lastErrorText.c_str();
  }
  return status;
}

const char *threadsLastError() { return lastError; }

const char *keepJson(std::string json) {
  thread_local std::string kept;
  kept = std::move(json);
  return kept.c_str();
}

} // namespace mublasltrt
