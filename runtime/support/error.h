// Failures travel as exceptions inside the runtime, and as statuses outside.
#pragma once

#include "mublasltrt.h"

#include <stdexcept>
#include <string>
#include <type_traits>

namespace mublasltrt {

// Visible, so that the core catches what a back end's library throws.
class MUBLASLTRT_API Error : public std::runtime_error {
public:
  Error(mublasltrt_status status, const std::string &message)
      : std::runtime_error(message), status(status) {}

  mublasltrt_status status;
};

template <typename Part> void appendPart(std::string &text, const Part &part) {
  if constexpr (std::is_integral_v<Part> || std::is_enum_v<Part>)
    text += std::to_string(part);
  else
    text += part;
}

// Joins strings and integers.
template <typename... Parts> std::string concat(const Parts &...parts) {
  std::string text;
  (appendPart(text, parts), ...);
  return text;
}

template <typename... Parts>
[[noreturn]] __attribute__((cold, noinline)) void fail(mublasltrt_status status,
                                                       const Parts &...parts) {
  throw Error(status, concat(parts...));
}

// Fails with MUBLASLTRT_INVALID_ARGUMENT unless `holds`.
template <typename... Parts> void require(bool holds, const Parts &...parts) {
  if (!holds)
    fail(MUBLASLTRT_INVALID_ARGUMENT, parts...);
}

} // namespace mublasltrt
