// The driver API: loading modules and launching their kernels.
#include "blocks.h"
#include "memory.h"
#include "streams.h"
#include "variant.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <filesystem>
#include <map>
#include <memory>
#include <musa.h>
#include <mutex>
#include <string>
#include <unistd.h>

using namespace test_sdk;

int test_sdk::release = 0;

// A pending or captured launch keeps its library loaded.
struct MUfunc_st {
  std::shared_ptr<void> library;
  const KernelInfo *kernel;
  KernelContext *context;
};

struct MUmod_st {
  std::shared_ptr<void> library;
  std::mutex mutex;
  std::map<std::string, MUfunc_st> functions;
};

namespace {

void *openImage(const char *bytes, size_t size) {
  std::error_code ignored;
  std::string path =
      std::filesystem::temp_directory_path(ignored) / "musa-module-XXXXXX";
  int file = mkstemp(path.data());
  if (file < 0)
    return nullptr;
  bool written = write(file, bytes, size) == ssize_t(size);
  close(file);
  void *library =
      written ? dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL) : nullptr;
  unlink(path.c_str());
  return library;
}

struct Launch {
  MUfunc_st function;
  dim3 grid, block;
  std::vector<std::string> values;
  std::vector<const void *> pointers;

  int operator()() {
    for (const void *pointer : pointers)
      if (pointer && memoryAt(pointer, 0) == Memory::Unknown)
        return MUSA_ERROR_ILLEGAL_ADDRESS;
    std::vector<void *> parameters;
    for (std::string &value : values)
      parameters.push_back(value.data());
    if (!runBlocks(*function.kernel, *function.context, grid, block,
                   parameters.data()))
      return MUSA_ERROR_MISALIGNED_ADDRESS;
    for (const void *pointer : pointers)
      if (!guardsAreIntact(pointer))
        return MUSA_ERROR_ILLEGAL_ADDRESS;
    return MUSA_SUCCESS;
  }
};

const char *describe(MUresult result) {
  switch (result) {
  case MUSA_SUCCESS:
    return "no error";
  case MUSA_ERROR_INVALID_VALUE:
    return "invalid argument";
  case MUSA_ERROR_INVALID_IMAGE:
    return "invalid kernel image";
  case MUSA_ERROR_NOT_FOUND:
    return "no such kernel";
  case MUSA_ERROR_ILLEGAL_ADDRESS:
    return "an address outside device memory was used";
  case MUSA_ERROR_MISALIGNED_ADDRESS:
    return "a misaligned address was used";
  case MUSA_ERROR_INVALID_HANDLE:
    return "invalid handle";
  }
  return "unknown error";
}

} // namespace

MUresult muGetErrorString(MUresult result, const char **text) {
  *text = describe(result);
  return MUSA_SUCCESS;
}

MUresult muModuleLoadData(MUmodule *module, const void *image) {
  ImageHeader header;
  std::memcpy(&header, image, sizeof header);
  const Architecture device = architecture();
  if (header.format != kImageFormat || header.architecture != device.number)
    return MUSA_ERROR_INVALID_IMAGE;
  if (header.sharedBytes > device.sharedMemoryBytes) {
    std::fprintf(
        stderr,
        "MUSA test SDK: a kernel declares %lld bytes of shared memory, "
        "and the device has %d\n",
        header.sharedBytes, device.sharedMemoryBytes);
    return MUSA_ERROR_INVALID_IMAGE;
  }
  void *library =
      openImage(static_cast<const char *>(image) + sizeof header, header.bytes);
  if (!library)
    return MUSA_ERROR_INVALID_IMAGE;
  *module = new MUmod_st;
  (*module)->library.reset(library, dlclose);
  return MUSA_SUCCESS;
}

MUresult muModuleLoadFatBinary(MUmodule *module, const void *image) {
  return muModuleLoadData(module, image);
}

MUresult muModuleUnload(MUmodule module) {
  delete module;
  return MUSA_SUCCESS;
}

MUresult muModuleGetFunction(MUfunction *function, MUmodule module,
                             const char *name) {
  void *kernel = dlsym(module->library.get(),
                       (std::string("test_sdk_kernel_") + name).c_str());
  if (!kernel)
    return MUSA_ERROR_NOT_FOUND;
  auto *context = static_cast<KernelContext *>(
      dlsym(module->library.get(), "test_sdk_context"));
  std::lock_guard lock(module->mutex);
  *function =
      &module->functions
           .try_emplace(name,
                        MUfunc_st{module->library,
                                  static_cast<KernelInfo *>(kernel), context})
           .first->second;
  return MUSA_SUCCESS;
}

MUresult muLaunchKernel(MUfunction function, unsigned gridX, unsigned gridY,
                        unsigned gridZ, unsigned blockX, unsigned blockY,
                        unsigned blockZ, unsigned sharedBytes, MUstream handle,
                        void **parameters, void **extra) {
  Stream *stream = findStream(handle);
  if (!function || !stream)
    return MUSA_ERROR_INVALID_HANDLE;
  const double threads = 1.0 * blockX * blockY * blockZ;
  bool gridFits = gridX && gridY && gridZ && gridX <= INT32_MAX &&
                  gridY <= UINT16_MAX && gridZ <= UINT16_MAX;
  if (!gridFits || threads < 1 || threads > 1024 || sharedBytes || extra)
    return MUSA_ERROR_INVALID_VALUE;
  Launch launch = {
      *function, {gridX, gridY, gridZ}, {blockX, blockY, blockZ}, {}, {}};
  for (const int *bytes = function->kernel->parameterBytes; *bytes;
       ++bytes, ++parameters) {
    launch.values.emplace_back(static_cast<const char *>(*parameters),
                               std::abs(*bytes));
    if (*bytes < 0)
      std::memcpy(&launch.pointers.emplace_back(), *parameters, sizeof(void *));
  }
  submit(*stream, std::move(launch));
  return MUSA_SUCCESS;
}
