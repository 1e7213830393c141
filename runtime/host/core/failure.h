#pragma once

namespace mublaslt::host {

// Thrown inside the library, and turned into a status at the API.
struct Failure {
  enum Kind { Invalid, Unsupported, Execution } kind;
  const char *reason;
};

inline void require(bool condition, const char *reason) {
  if (!condition)
    throw Failure{Failure::Invalid, reason};
}

inline void requireSupported(bool condition, const char *reason) {
  if (!condition)
    throw Failure{Failure::Unsupported, reason};
}

} // namespace mublaslt::host
