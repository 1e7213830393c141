// What MTRTC and mcc share: a kernel image is a library for the host's CPU.
#pragma once

#include "variant.h"

namespace test_sdk {

struct Compiled {
  std::string image; // Empty if the source did not compile.
  std::string log;
};

Compiled compile(const std::string &source, const Architecture &architecture);

// The architecture in an option such as `prefix` + "mp_22", or null.
const Architecture *architectureIn(const std::string &option,
                                   const std::string &prefix);

} // namespace test_sdk
