#include "core/target.h"

#include "built_backends.h"
#include "core/lock.h"
#include "core/status.h"
#include "support/files.h"
#include "support/json.h"

#include <dlfcn.h>
#include <filesystem>
#include <map>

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

std::string targetInfo(const char *name, int32_t index) {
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
      .str();
}

template <typename Body>
mublasltrt_status onDevice(const char *name, int32_t index, Body &&body) {
  return guarded([&] {
    Device &device = openTarget(name, index).device;
    ActiveDevice active(device);
    body(device);
  });
}

void checkTransfer(const void *to, const void *from, int64_t bytes) {
  require(bytes >= 0, "cannot copy ", bytes, " bytes");
  require(bytes == 0 || (to && from), "cannot copy to or from a null pointer");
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

} // namespace mublasltrt

using namespace mublasltrt;

mublasltrt_status mublasltrt_target_check(const char *target) {
  return guarded([&] { openTarget(target, 0); });
}

const char *mublasltrt_target_info(const char *target, int32_t device) {
  return guardedJson([&] { return targetInfo(target, device); });
}

void *mublasltrt_memory_allocate(const char *target, int32_t index,
                                 int64_t bytes) {
  void *data = nullptr;
  onDevice(target, index, [&](Device &device) {
    require(bytes >= 0, "cannot allocate ", bytes, " bytes");
    data = device.allocate(bytes);
  });
  return data;
}

mublasltrt_status mublasltrt_memory_free(const char *target, int32_t index,
                                         void *data) {
  return onDevice(target, index, [&](Device &device) { device.free(data); });
}

mublasltrt_status mublasltrt_memory_upload(const char *target, int32_t index,
                                           void *to, const void *from,
                                           int64_t bytes, void *stream) {
  return onDevice(target, index, [&](Device &device) {
    checkTransfer(to, from, bytes);
    if (bytes)
      device.upload(to, from, bytes, stream);
  });
}

mublasltrt_status mublasltrt_memory_download(const char *target, int32_t index,
                                             void *to, const void *from,
                                             int64_t bytes, void *stream) {
  return onDevice(target, index, [&](Device &device) {
    checkTransfer(to, from, bytes);
    if (bytes)
      device.download(to, from, bytes, stream);
  });
}

mublasltrt_status mublasltrt_synchronize(const char *target, int32_t index,
                                         void *stream) {
  return onDevice(target, index,
                  [&](Device &device) { device.synchronize(stream); });
}
