// What a module that was compiled elsewhere needs of this machine.
#include "instance/instance.h"

#include <string_view>

using namespace mublasltrt;

namespace {

bool cpuRuns(std::string_view level) {
#if defined(__x86_64__)
  // No CPU has these without the rest of their level.
  const bool v2 =
      __builtin_cpu_supports("sse4.2") && __builtin_cpu_supports("popcnt");
  const bool v3 = v2 && __builtin_cpu_supports("avx2") &&
                  __builtin_cpu_supports("bmi2") &&
                  __builtin_cpu_supports("fma");
  const bool v4 = v3 && __builtin_cpu_supports("avx512bw") &&
                  __builtin_cpu_supports("avx512cd") &&
                  __builtin_cpu_supports("avx512dq") &&
                  __builtin_cpu_supports("avx512vl");
  return level == "x86-64" || (level == "x86-64-v2" && v2) ||
         (level == "x86-64-v3" && v3) || (level == "x86-64-v4" && v4);
#else
  return level == "generic";
#endif
}

void requireProbed(const char *what, const std::string &found,
                   const char *probed) {
  if (found != probed)
    fail(MUBLASLTRT_UNAVAILABLE, "the module relies on capabilities that were ",
         "probed with the ", what, " '", probed, "', but here it is '", found,
         "'; compile it again with this machine's profile");
}

} // namespace

void mublasltrt_require(mublasltrt_instance *instance, const char *name,
                        const char *value) {
  if (!instance)
    return;
  instance->description.attempt([&] {
    require(name && value, "a requirement is null");
    const std::string_view what = name;
    const DeviceInfo &device = instance->target.device.info;
    if (what == "device")
      requireProbed("device", device.name, value);
    else if (what == "library_version")
      requireProbed("library version", device.libraryVersion, value);
    else if (what != "cpu")
      fail(MUBLASLTRT_UNAVAILABLE, "the module needs a newer runtime: it has ",
           "the unknown requirement '", name, "'");
    else if (!cpuRuns(value))
      fail(MUBLASLTRT_UNAVAILABLE, "the module was compiled for ", value,
           ", which this CPU is not; compile it again with another --cpu");
  });
}
