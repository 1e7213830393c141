// The muBLASLt and MUSA names that the driver is written against.
//
// For each back end CMake writes library_names.h. It includes the library's
// headers, maps the names onto NVIDIA's for `cuda`, and checks every name that
// the driver uses. One that is missing gets the macro LACKS_name, and stands
// for a MissingName, so that only the feature that needs it fails.
//
// MUSA's headers also declare functions that its libraries do not export. So
// ask AVAILABLE(function) before calling one that the driver can do without.
// That makes the reference weak, and the back end then loads without it.
#pragma once

#include "support/error.h"

#include <dlfcn.h>

// A name as this back end's library spells it.
#define SPELLING(name) QUOTED(name)
#define QUOTED(name) #name

#define AVAILABLE(function) AVAILABLE_##function
#define EXPORTED(function)                                                     \
  [] {                                                                         \
    static const bool found = ::mublasltrt::isExported(SPELLING(function));    \
    return found;                                                              \
  }()

namespace mublasltrt {

inline bool isExported(const char *function) {
  return dlsym(RTLD_DEFAULT, function) != nullptr;
}

struct MissingName {
  const char *name;

  template <typename Value> operator Value() const {
    fail(MUBLASLTRT_NOT_SUPPORTED,
         "this back end was built against headers that do not declare ", name);
  }

  template <typename... Arguments>
  MissingName operator()(const Arguments &...) const {
    return *this;
  }
};

} // namespace mublasltrt

#include "library_names.h"
