#include "instance/instance.h"

#include "device/kernel_cache.h"
#include "instance/call.h"
#include "matmul/plan_cache.h"
#include "support/files.h"
#include "support/lock.h"

#include <utility>

using namespace mublasltrt;

namespace {

bool switchedOn(const char *variable, bool byDefault) {
  const std::string value = environment(variable);
  require(value.empty() || value == "0" || value == "1", variable, " is '",
          value, "', but must be 0 or 1");
  return value.empty() ? byDefault : value == "1";
}

} // namespace

mublasltrt_instance::mublasltrt_instance(const mublasltrt_module &module,
                                         int32_t device)
    : module(&module), flags(module.flags),
      target(openTarget(module.target, device)),
      userCaptures(UserCaptures::of(target)),
      autotune(switchedOn("MUBLASLT_AUTOTUNE", false)),
      graphs(switchedOn("MUBLASLT_GRAPHS",
                        !(flags & MUBLASLTRT_MODULE_AVOIDS_GRAPHS))) {
  const auto lock = lockState();
  ++target.instances;
}

mublasltrt_instance::~mublasltrt_instance() { close(); }

void mublasltrt_instance::close() noexcept {
  if (std::exchange(closed, true))
    return;
  while (idleCalls.takeAny())
    ;
  for (const Site &site : sites)
    if (const int64_t token = site.attributes[MUBLASLTRT_ATTR_FROZEN_B])
      PlanCache::get().forgetFrozen(token);
  auto lock = lockState();
  const bool wasLast = --target.instances == 0;
  lock.unlock();
  if (wasLast)
    target.arenas.freeAll();
}

void mublasltrt_instance::describe() {
  const mublasltrt_status status = module->describe(this);
  if (description.status != MUBLASLTRT_OK)
    fail(description.status, description.message);
  if (status != MUBLASLTRT_OK)
    fail(status, "the module failed to describe itself");
  Gpu *gpu = target.device.gpu;
  for (Kernel &kernel : kernels) {
    if (kernel.name.empty())
      continue;
    require(!gpu != !kernel.body, "kernel ", kernel.name, " was compiled for ",
            gpu ? "the CPU" : "a device", ", but the target is ", target.name);
    if (!gpu)
      continue;
    if (!kernelModule)
      kernelModule = loadKernels(*gpu, kernelSource);
    kernel.function = gpu->findKernel(kernelModule.get(), kernel.name.c_str());
    kernel.overlaps = gpu->canOverlap(kernelModule.get(), kernel.name);
  }
  kernelSource = std::string();
}

void *mublasltrt_instance::constant(const void *data, int64_t bytes) {
  const auto lock = lockSetUp();
  Handle &kept = constants[{data, bytes}];
  if (!kept) {
    Device &device = target.device;
    Handle memory = allocateOwned(device, bytes);
    // The caller's stream may be under capture, and others will read it too.
    if (bytes)
      device.upload(memory.get(), data, bytes,
                    device.gpu->createStream().get());
    kept = memory;
  }
  return kept.get();
}
