#include "core/instance.h"

#include "core/call.h"
#include "core/kernel_cache.h"
#include "core/lock.h"
#include "matmul/plan_cache.h"
#include "support/files.h"

#include <cstring>
#include <utility>

using namespace mublasltrt;

namespace {

// Far above any real module; it keeps a wrong number from filling memory.
constexpr int32_t mostSites = 1 << 22;

bool switchedOn(const char *variable, bool byDefault) {
  const std::string value = environment(variable);
  require(value.empty() || value == "0" || value == "1", variable, " is '",
          value, "', but must be 0 or 1");
  return value.empty() ? byDefault : value == "1";
}

std::vector<std::string> linesOf(const char *text) {
  std::vector<std::string> lines;
  while (text && *text) {
    const size_t length = std::strcspn(text, "\n");
    lines.emplace_back(text, length);
    text += length + (text[length] != '\0');
  }
  return lines;
}

template <typename Body>
void describing(mublasltrt_instance *instance, Body &&body) {
  if (instance)
    instance->description.attempt(body);
}

Site &describedSite(mublasltrt_instance &instance, int32_t site) {
  require(size_t(site) < instance.sites.size(), "there is no matmul site ",
          site);
  return instance.sites[site];
}

std::unique_ptr<Arena> takeArenaIfUnused(Target &target) {
  const auto lock = lockState();
  return target.instances ? nullptr : target.arenas.takeAny();
}

} // namespace

mublasltrt_instance::mublasltrt_instance(const mublasltrt_module &module,
                                         int32_t device)
    : module(&module), flags(module.flags),
      target(openTarget(module.target, device)),
      autotune(switchedOn("MUBLASLT_AUTOTUNE", false)),
      graphs(switchedOn("MUBLASLT_GRAPHS", true)) {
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
  {
    const auto lock = lockState();
    --target.instances;
  }
  while (takeArenaIfUnused(target))
    ;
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

mublasltrt_status mublasltrt_instance_create(const mublasltrt_module *module,
                                             int32_t device,
                                             mublasltrt_instance **instance) {
  return guarded([&] {
    require(instance, "the pointer for the new instance is null");
    *instance = nullptr;
    require(module, "the module is null");
    require(module->abi_version == MUBLASLTRT_ABI_VERSION,
            "the module was compiled for ABI version ", module->abi_version,
            ", but this runtime has version ", MUBLASLTRT_ABI_VERSION);
    require(module->describe, "the module has no describe function");
    ActiveDevice active(openTarget(module->target, device).device);
    auto made = std::make_shared<mublasltrt_instance>(*module, device);
    made->describe();
    made->self = made;
    *instance = made.get();
  });
}

void mublasltrt_instance_destroy(mublasltrt_instance *instance) {
  if (instance)
    guarded([&] {
      Target &target = instance->target;
      ActiveDevice active(target.device);
      const auto share = std::move(instance->self);
      instance->close();
      target.userCaptures.dropDestroyed();
      if (Gpu *gpu = target.device.gpu)
        target.queuedWork.dropFinished(*gpu);
    });
}

int32_t mublasltrt_instance_is_captured(mublasltrt_instance *instance) {
  return instance && instance->target.userCaptures.needs(*instance);
}

void mublasltrt_matmul_create(mublasltrt_instance *instance, int32_t site,
                              const char *location) {
  describing(instance, [&] {
    require(site >= 0 && site < mostSites, "there is no matmul site ", site);
    while (instance->sites.size() <= size_t(site))
      instance->sites.emplace_back();
    instance->sites[site].location = location ? location : "";
  });
}

void mublasltrt_matmul_set(mublasltrt_instance *instance, int32_t site,
                           int32_t attribute, int64_t value) {
  describing(instance,
             [&] { describedSite(*instance, site).set(attribute, value); });
}

void mublasltrt_matmul_set_real(mublasltrt_instance *instance, int32_t site,
                                int32_t attribute, double value) {
  describing(instance,
             [&] { describedSite(*instance, site).setReal(attribute, value); });
}

void mublasltrt_kernel_source(mublasltrt_instance *instance,
                              const char *source) {
  describing(instance, [&] { instance->kernelSource = source ? source : ""; });
}

void mublasltrt_kernel_create(mublasltrt_instance *instance, int32_t kernel,
                              const char *name, mublasltrt_host_kernel body,
                              const char *checks) {
  describing(instance, [&] {
    require(kernel >= 0 && kernel < mostSites, "there is no kernel ", kernel);
    require(name && *name, "kernel ", kernel, " has no name");
    if (instance->kernels.size() <= size_t(kernel))
      instance->kernels.resize(kernel + 1);
    instance->kernels[kernel] = {name, body, nullptr, linesOf(checks)};
  });
}
