// Creating and destroying an instance, and how its module describes itself.
#include "instance/instance.h"

#include <sstream>

using namespace mublasltrt;

namespace {

// Far above any real module; it keeps a wrong number from filling memory.
constexpr int32_t mostSites = 1 << 22;

std::vector<std::string> linesOf(const char *text) {
  std::vector<std::string> lines;
  std::istringstream stream(text ? text : "");
  for (std::string line; std::getline(stream, line);)
    lines.push_back(line);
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

} // namespace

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
      instance->userCaptures.dropDestroyed();
      if (Gpu *gpu = target.device.gpu)
        target.queuedWork.dropFinished(*gpu);
    });
}

int32_t mublasltrt_instance_is_captured(mublasltrt_instance *instance) {
  return instance && instance->userCaptures.needs(*instance);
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
