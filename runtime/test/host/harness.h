// Named tests, and checks that say where they failed.
#pragma once

#include <cmath>
#include <stdexcept>
#include <string>

struct TestRegistration {
  TestRegistration(const char *suite, const char *name, void (*body)());
};

bool hasTest(const std::string &suite, const std::string &name);

// Added to the message of any failure in the current test.
extern std::string testContext;

#define TEST(suite, name)                                                      \
  static void suite##_##name();                                                \
  static TestRegistration suite##_##name##_registration(#suite, #name,         \
                                                        suite##_##name);       \
  static void suite##_##name()

[[noreturn]] void failAt(const char *file, int line,
                         const std::string &message);
void checkNear(const char *file, int line, const char *what, double found,
               double expected, double tolerance);

#define CHECK(...)                                                             \
  ((__VA_ARGS__) ? void() : failAt(__FILE__, __LINE__, #__VA_ARGS__))
// NaN equals NaN here.
#define CHECK_NEAR(found, expected, tolerance)                                 \
  checkNear(__FILE__, __LINE__, #found, found, expected, tolerance)
#define CHECK_EQUAL(found, expected) CHECK_NEAR(found, expected, 0)
