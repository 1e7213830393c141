// What mlir-opt loads. It uses no symbol of MLIR's, so it loads into any
// version, and can say why the plugin itself does not fit.
#define LLVM_DISABLE_ABI_BREAKING_CHECKS_ENFORCING 1
#include "llvm/Config/abi-breaking.h"
#include "llvm/Config/llvm-config.h"

#include <cstdint>
#include <cstdio>
#include <dlfcn.h>
#include <filesystem>
#include <string>

namespace {

/// The layout of both DialectPluginLibraryInfo and PassPluginLibraryInfo.
struct PluginInfo {
  uint32_t apiVersion;
  const char *name, *version;
  void (*callback)();
};

/// What is known to differ in the tool's MLIR; empty if nothing is.
std::string difference() {
  using GetVersion = void (*)(unsigned *, unsigned *, unsigned *);
  // A tool that is linked statically may lack it.
  if (void *getVersion = dlsym(RTLD_DEFAULT, "LLVMGetVersion")) {
    unsigned major, minor, patch;
    reinterpret_cast<GetVersion>(getVersion)(&major, &minor, &patch);
    if (major != LLVM_VERSION_MAJOR || minor != LLVM_VERSION_MINOR)
      return "this tool has MLIR " + std::to_string(major) + "." +
             std::to_string(minor) + "." + std::to_string(patch);
  }
  // Assertions change the layout of LLVM's classes.
  if (LLVM_ENABLE_ABI_BREAKING_CHECKS &&
      dlsym(RTLD_DEFAULT, "_ZN4llvm24DisableABIBreakingChecksE"))
    return "this tool's MLIR was built without assertions";
  if (!LLVM_ENABLE_ABI_BREAKING_CHECKS &&
      dlsym(RTLD_DEFAULT, "_ZN4llvm23EnableABIBreakingChecksE"))
    return "this tool's MLIR was built with assertions";
  return "";
}

std::filesystem::path pluginPath() {
  Dl_info self;
  dladdr(reinterpret_cast<void *>(&pluginPath), &self);
  std::filesystem::path loader = self.dli_fname;
  std::error_code ignored;
  if (std::filesystem::is_symlink(loader, ignored))
    loader = std::filesystem::canonical(loader, ignored);
  return std::filesystem::absolute(loader, ignored)
      .replace_filename(MUBLASLT_PLUGIN_FILE);
}

/// Says why, if it gives null.
void *load() {
  const std::filesystem::path path = pluginPath();
  if (std::error_code ignored; !std::filesystem::exists(path, ignored)) {
    std::fprintf(stderr,
                 "error: the mublaslt plugin needs %s; load the plugin from "
                 "the folder that it was installed in\n",
                 path.c_str());
    return nullptr;
  }
  std::string reason = difference();
  if (reason.empty()) {
    // A symbol that the tool lacks fails now, and not in the middle of a pass.
    if (void *plugin = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL))
      return plugin;
    reason = std::string("does not fit this tool's (") + dlerror() + ")";
  }
  std::fprintf(stderr,
               "error: the mublaslt plugin was built for MLIR %s%s, but %s. "
               "Build it with MLIR_DIR set to the tool's MLIR, which must be "
               "MLIR %d, or use mublaslt-opt.\n",
               LLVM_VERSION_STRING,
               LLVM_ENABLE_ABI_BREAKING_CHECKS ? " with assertions" : "",
               reason.c_str(), LLVM_VERSION_MAJOR);
  return nullptr;
}

/// If it does not fit, the tool gets an empty plugin. To refuse one with a
/// wrong API version would abort a tool that has assertions.
PluginInfo forward(const char *function) {
  static void *const plugin = load();
  if (void *found = plugin ? dlsym(plugin, function) : nullptr)
    return reinterpret_cast<PluginInfo (*)()>(found)();
  return {1, "mublaslt", MUBLASLT_VERSION, [] {}};
}

} // namespace

extern "C" PluginInfo mlirGetDialectPluginInfo() {
  return forward("mublasltGetDialectPluginInfo");
}

extern "C" PluginInfo mlirGetPassPluginInfo() {
  return forward("mublasltGetPassPluginInfo");
}
