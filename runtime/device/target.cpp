#include "device/target.h"

#include "built_backends.h"
#include "support/error.h"
#include "support/files.h"
#include "support/json.h"
#include "support/lock.h"

#include <dlfcn.h>
#include <filesystem>

namespace mublasltrt {
namespace {

struct Backend {
  const char *target;
  const char *library;
  bool deviceMemory;
  const char *whyNotBuilt; // Empty if it was.
};

constexpr Backend backends[] = {
    {"host", "libmublasltrt_host.so", false, whyNoHostBackend},
    {"musa-sim", "libmublasltrt_host.so", false, whyNoHostBackend},
    {"cuda", "libmublasltrt_cuda.so", true, whyNoCudaBackend},
    {"musa", "libmublasltrt_musa.so", true, whyNoMusaBackend}};

const Backend &findBackend(const char *target) {
  std::string name = target ? target : environment("MUBLASLT_TARGET");
  if (!target && name.empty())
    name = "host";
  for (const Backend &backend : backends)
    if (name == backend.target)
      return backend;
  fail(MUBLASLTRT_INVALID_ARGUMENT, "unknown target '", name,
       "'; the targets are host, musa-sim, cuda and musa");
}

// Found at load, since the path may be relative to the working folder.
const std::string &ownFolder = *new std::string([] {
  Dl_info self = {};
  dladdr(&backends, &self);
  std::error_code ignored;
  return std::filesystem::absolute(self.dli_fname ? self.dli_fname : ".",
                                   ignored)
      .parent_path()
      .string();
}());

// Empty if the library is nowhere.
std::string libraryPath(const Backend &backend) {
  for (const std::string &folder :
       {environment("MUBLASLT_BACKEND_DIR"), ownFolder}) {
    const std::string path = folder + "/" + backend.library;
    std::error_code ignored;
    if (!folder.empty() && std::filesystem::exists(path, ignored))
      return path;
  }
  return "";
}

std::unique_ptr<Device> openDevice(const Backend &backend, int32_t index) {
  const std::string path = libraryPath(backend);
  if (path.empty() && *backend.whyNotBuilt)
    fail(MUBLASLTRT_UNAVAILABLE, "its back end was not built, because ",
         backend.whyNotBuilt);
  if (path.empty())
    fail(MUBLASLTRT_UNAVAILABLE, backend.library, " is missing from ",
         ownFolder);
  // muBLASLt uses the driver without depending on it. If there is no driver,
  // opening the back end says so.
  if (backend.target == std::string("musa"))
    dlopen("libmusa.so.1", RTLD_NOW | RTLD_GLOBAL);
  void *library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void *open = library ? dlsym(library, "mublasltrt_backend_open") : nullptr;
  if (!open)
    fail(MUBLASLTRT_UNAVAILABLE, "its back end cannot be loaded: ", dlerror());
  return std::unique_ptr<Device>(
      reinterpret_cast<decltype(&mublasltrt_backend_open)>(open)(backend.target,
                                                                 index));
}

} // namespace

Target &openTarget(const char *name, int32_t index) {
  using Key = std::pair<const Backend *, int32_t>;
  static auto &targets = *new std::map<Key, Target *>;
  const Backend &backend = findBackend(name);
  const auto find = [&]() -> Target * {
    const auto lock = lockState();
    const auto found = targets.find({&backend, index});
    return found == targets.end() ? nullptr : found->second;
  };
  if (Target *target = find())
    return *target;
  const auto setUp = lockSetUp();
  if (Target *target = find())
    return *target;
  try {
    auto *target = new Target(backend.target, openDevice(backend, index));
    const auto lock = lockState();
    return *(targets[{&backend, index}] = target);
  } catch (const Error &error) {
    fail(error.status, "target '", backend.target,
         "' is not available: ", error.what());
  }
}

std::string targetJson(const char *name, int32_t index) {
  const Backend &backend = findBackend(name);
  DeviceInfo info;
  std::string reason;
  try {
    info = openTarget(name, index).device.info;
  } catch (const Error &error) {
    reason = error.what();
  }
  return JsonObject()
      .boolean("built", !libraryPath(backend).empty())
      .boolean("available", reason.empty())
      .text("reason", reason)
      .boolean("device_memory", backend.deviceMemory)
      .text("device", info.name)
      .text("library", info.library)
      .text("library_version", info.libraryVersion)
      .integer("shared_memory", info.sharedMemoryBytes)
      .text("architecture", info.architecture)
      .text("runtime_version", info.runtimeVersion)
      .text("undeclared_names", info.undeclaredNames)
      .text("unexported_names", info.unexportedNames)
      .str();
}

} // namespace mublasltrt
