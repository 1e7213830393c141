#include "products/libraries.h"

#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <string>

namespace mublaslt::host {
namespace {

std::string ownFolder() {
  Dl_info info;
  if (!dladdr(reinterpret_cast<void *>(&ownFolder), &info) || !info.dli_fname)
    return ".";
  std::string path = info.dli_fname;
  size_t slash = path.rfind('/');
  return slash == std::string::npos ? "." : path.substr(0, slash);
}

// `variable` names the file, and if empty switches the library off. Otherwise:
// a copy that is loaded, one beside us, the one in the wheel's folder (given
// from site-packages/PACKAGE/_native), the build's, and last the system's.
void *openLibrary(const char *variable, const char *name,
                  const char *wheelFolder, const char *buildPath) {
  constexpr int kFlags = RTLD_NOW | RTLD_LOCAL;
  if (const char *chosen = std::getenv(variable))
    return *chosen ? dlopen(chosen, kFlags) : nullptr;
  if (void *loaded = dlopen(name, kFlags | RTLD_NOLOAD))
    return loaded;
  const std::string folder = ownFolder() + "/", ending = "/_native/";
  const bool inWheel = folder.size() > ending.size() &&
                       folder.rfind(ending) == folder.size() - ending.size() &&
                       folder.find("-packages/") != std::string::npos;
  for (const std::string &path :
       {folder + name, inWheel ? folder + wheelFolder + name : "",
        std::string(buildPath)})
    if (void *library = path.empty() ? nullptr : dlopen(path.c_str(), kFlags))
      return library;
  return dlopen(name, kFlags);
}

template <class Function>
bool bind(void *library, const char *name, Function &function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  return function;
}

#ifdef MUBLASLT_ONEDNN_PATH
bool load(OneDnn &api) {
  std::string name = "libdnnl.so." + std::to_string(DNNL_VERSION_MAJOR);
  void *library = openLibrary("MUBLASLT_ONEDNN_LIBRARY", name.c_str(),
                              "../../../../", MUBLASLT_ONEDNN_PATH);
#define X(function) &&bind(library, "dnnl_" #function, api.function)
  if (!(library MUBLASLT_ONEDNN_FUNCTIONS(X)))
    return false;
#undef X
  const dnnl_version_t &version = *api.version();
  // Any other threading runtime would bring a second pool.
  bool sharesPool = version.cpu_runtime == DNNL_RUNTIME_OMP ||
                    version.cpu_runtime == DNNL_RUNTIME_SEQ;
  if (version.major != DNNL_VERSION_MAJOR || !sharesPool ||
      api.engine_create(&api.engine, dnnl_cpu, 0) != dnnl_success)
    return false;
  api.major = version.major, api.minor = version.minor,
  api.patch = version.patch;
  // An instruction set's number holds the bits of those that it includes.
  auto has = [isa = unsigned(api.get_effective_cpu_isa())](unsigned wanted) {
    return (isa & wanted) == wanted;
  };
  api.hasVnni = has(dnnl_cpu_isa_avx512_core_vnni);
  api.hasBf16 = has(dnnl_cpu_isa_avx512_core_bf16);
  return true;
}
#else
bool load(OneDnn &) { return false; }
#endif

// A build without threads names no number, and may lack locks too.
int threadsOfBuild(const char *configuration) {
  constexpr char kKey[] = "MAX_THREADS=";
  const char *found = std::strstr(configuration, kKey);
  return found ? std::max(1, std::atoi(found + std::strlen(kKey))) : 1;
}

bool load(Blas &api) {
  void *library =
      openLibrary("MUBLASLT_OPENBLAS_LIBRARY", "libscipy_openblas.so",
                  "../../scipy_openblas32/lib/", MUBLASLT_OPENBLAS_PATH);
  void (*setThreads)(int);
  const char *(*configuration)();
  if (!library || !bind(library, "scipy_cblas_sgemm", api.sgemm) ||
      !bind(library, "scipy_cblas_dgemm", api.dgemm) ||
      !bind(library, "scipy_openblas_get_config", configuration) ||
      !bind(library, "scipy_openblas_set_num_threads", setThreads))
    return false;
  setThreads(1);
  api.mostCallers = threadsOfBuild(configuration());
  return true;
}

template <class Api> const Api *loaded() {
  static Api api;
  static const bool present = load(api);
  return present ? &api : nullptr;
}

} // namespace

const OneDnn *oneDnn() { return loaded<OneDnn>(); }
const Blas *blas() { return loaded<Blas>(); }

} // namespace mublaslt::host
