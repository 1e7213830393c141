#include "device/built_in_kernels.h"

#include "device/kernel_cache.h"
#include "kernel_sources.h"
#include "support/error.h"
#include "support/lock.h"

namespace mublasltrt {
namespace {

Handle loadIfThereIsACompiler(Gpu &gpu, const std::string &text) {
  try {
    return loadKernels(gpu, text);
  } catch (const Error &error) {
    if (error.status != MUBLASLTRT_UNAVAILABLE)
      throw;
    return nullptr;
  }
}

BuiltInKernels load(Gpu &gpu) {
  const Handle module = loadIfThereIsACompiler(gpu, kernel_sources::copies);
  if (!module)
    return {};
  return {module, gpu.findKernel(module.get(), "mublasltrt_copy_kernel"),
          gpu.findKernel(module.get(), "mublasltrt_store_kernel"),
          gpu.findKernel(module.get(), "mublasltrt_tables_kernel")};
}

} // namespace

const BuiltInKernels &builtInKernels(Target &target) {
  if (!target.builtInKernels) {
    const auto lock = lockSetUp();
    if (!target.builtInKernels)
      target.builtInKernels = new BuiltInKernels(load(*target.device.gpu));
  }
  return *target.builtInKernels;
}

void *extraKernel(Target &target, const std::string &text, const char *name) {
  const auto lock = lockSetUp();
  auto found = target.extraKernels.find(text);
  if (found == target.extraKernels.end()) {
    Gpu &gpu = *target.device.gpu;
    const Handle module = loadIfThereIsACompiler(gpu, text);
    void *kernel = module ? gpu.findKernel(module.get(), name) : nullptr;
    found = target.extraKernels.try_emplace(text, module, kernel).first;
  }
  return found->second.second;
}

} // namespace mublasltrt
