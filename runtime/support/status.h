// Turns exceptions into the statuses and messages of the C ABI.
#pragma once

#include "support/error.h"

namespace mublasltrt {

// The first failure of something that goes on after it.
struct Failure {
  mublasltrt_status status = MUBLASLTRT_OK;
  std::string message;

  // Records the exception being handled, unless there is a failure already.
  mublasltrt_status recordCurrent() noexcept;
  // Makes it the thread's last error.
  mublasltrt_status publish() const noexcept;

  template <typename Body> mublasltrt_status attempt(Body &&body) noexcept {
    if (status != MUBLASLTRT_OK)
      return status;
    try {
      body();
      return MUBLASLTRT_OK;
    } catch (...) {
      return recordCurrent();
    }
  }

  // Runs the body even after a failure, which then remains the one reported.
  template <typename Body> void attemptAnyway(Body &&body) noexcept {
    if (Failure later; later.attempt(body) && status == MUBLASLTRT_OK)
      *this = std::move(later);
  }
};

template <typename Body> mublasltrt_status guarded(Body &&body) noexcept {
  return Failure().attempt(body);
}

const char *threadsLastError();

// Keeps the text until the thread's next call.
const char *keepJson(std::string json);

template <typename Body> const char *guardedJson(Body &&body) noexcept {
  const char *json = nullptr;
  guarded([&] { json = keepJson(body()); });
  return json;
}

} // namespace mublasltrt
