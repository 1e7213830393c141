// Runs the suites named on the command line, or all of them.
#include "harness.h"

#include <algorithm>
#include <cstdio>
#include <vector>

std::string testContext;

namespace {

struct Test {
  std::string suite, name;
  void (*body)();
};

std::vector<Test> &tests() {
  static std::vector<Test> all;
  return all;
}

} // namespace

TestRegistration::TestRegistration(const char *suite, const char *name,
                                   void (*body)()) {
  tests().push_back({suite, name, body});
}

bool hasTest(const std::string &suite, const std::string &name) {
  return std::any_of(tests().begin(), tests().end(), [&](const Test &test) {
    return test.suite == suite && test.name == name;
  });
}

void failAt(const char *file, int line, const std::string &message) {
  throw std::runtime_error(std::string(file) + ":" + std::to_string(line) +
                           ": " + message);
}

void checkNear(const char *file, int line, const char *what, double found,
               double expected, double tolerance) {
  if (found == expected || (std::isnan(found) && std::isnan(expected)) ||
      (std::isfinite(expected) && std::fabs(found - expected) <= tolerance))
    return;
  char numbers[100];
  std::snprintf(numbers, sizeof numbers, " is %.17g, not %.17g within %g",
                found, expected, tolerance);
  failAt(file, line, what + std::string(numbers));
}

int main(int argc, char **argv) {
  int ran = 0, failed = 0;
  for (const Test &test : tests()) {
    if (argc > 1 && std::find(argv + 1, argv + argc, test.suite) == argv + argc)
      continue;
    ++ran;
    testContext.clear();
    try {
      test.body();
    } catch (const std::exception &error) {
      ++failed;
      std::printf("FAILED %s.%s: %s [%s]\n", test.suite.c_str(),
                  test.name.c_str(), error.what(), testContext.c_str());
    }
  }
  std::printf("%d tests, %d failed\n", ran, failed);
  return failed || !ran;
}
