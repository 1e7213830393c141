// Which SDK and which device this process simulates. The release is that of the
// libmusart that was loaded. The rest comes from the words of MUSA_TEST_SDK.
#pragma once

#include <cstdlib>
#include <string>

namespace test_sdk {

// As 40300 for 4.3. It is 0 for the plain SDK, which behaves well.
extern int release;

inline bool hasWord(const std::string &word) {
  const char *words = std::getenv("MUSA_TEST_SDK");
  return words && ("," + std::string(words) + ",").find("," + word + ",") !=
                      std::string::npos;
}

// Whether the library has the faults that public logs show on an M1000.
inline bool isFaulty() { return release || hasWord("faulty"); }

struct Architecture {
  int number; // As 22 for mp_22.
  int warpSize, sharedMemoryBytes;

  std::string name() const { return "mp_" + std::to_string(number); }
};

constexpr Architecture kArchitectures[] = {
    {21, 128, 28 << 10}, {22, 128, 72 << 10}, {31, 32, 192 << 10}};

// Unless one is named, it is mp_22 with the least shared memory of any device.
inline Architecture architecture() {
  for (const Architecture &each : kArchitectures)
    if (hasWord(each.name()))
      return each;
  return {22, 128, 28 << 10};
}

} // namespace test_sdk
