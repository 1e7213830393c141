#include "backends/kernel_tools.h"

#include "support/error.h"

#include <dlfcn.h>
#include <filesystem>

namespace mublasltrt {
namespace {

// Never closed, since its code may be in use until the process ends.
class SharedLibrary {
public:
  SharedLibrary(const std::vector<std::string> &files, std::string prefix)
      : prefix(std::move(prefix)) {
    std::string firstFailure;
    for (const std::string &file : files) {
      if ((library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL)))
        return;
      if (firstFailure.empty())
        firstFailure = dlerror();
    }
    fail(MUBLASLTRT_UNAVAILABLE, firstFailure);
  }

  template <typename Function>
  void optional(Function *&function, const std::string &name) const {
    function =
        reinterpret_cast<Function *>(dlsym(library, (prefix + name).c_str()));
  }

  template <typename Function>
  void required(Function *&function, const std::string &name) const {
    optional(function, name);
    if (!function)
      fail(MUBLASLTRT_UNAVAILABLE, "no library exports ", prefix, name);
  }

private:
  std::string prefix;
  void *library = nullptr;
};

class RunTimeCompiler : public Compiler {
public:
  RunTimeCompiler(const SharedLibrary &library, std::string prefix,
                  const std::string &format, std::string programName,
                  std::vector<std::string> options)
      : prefix(std::move(prefix)), programName(std::move(programName)),
        options(std::move(options)) {
    library.required(createProgram, "CreateProgram");
    library.required(compileProgram, "CompileProgram");
    library.required(getCodeSize, "Get" + format + "Size");
    library.required(getCode, "Get" + format);
    library.optional(destroyProgram, "DestroyProgram");
    library.optional(getLogSize, "GetProgramLogSize");
    library.optional(getLog, "GetProgramLog");
    int (*getVersion)(int *, int *);
    library.optional(getVersion, "Version");
    int major = 0, minor = 0;
    if (getVersion)
      check("Version", getVersion(&major, &minor));
    version = concat(major, ".", minor);
    const std::string file = fileOf(reinterpret_cast<void *>(createProgram));
    fileStamp = stampOfFile(file);
    openBuiltIns(file);
  }

  std::string stamp() const override {
    // MTRTC gives the version of its clang, which several SDKs share.
    std::string text = concat(prefix, " ", version, " ", fileStamp);
    for (const std::string &option : options)
      text += " " + option;
    return text;
  }

  std::string compile(const std::string &source) const override {
    void *program = nullptr;
    check("CreateProgram",
          createProgram(&program, source.c_str(), programName.c_str(), 0,
                        nullptr, nullptr));
    const Handle owner(program, [this](void *done) {
      if (destroyProgram)
        destroyProgram(&done);
    });
    std::vector<const char *> words;
    for (const std::string &option : options)
      words.push_back(option.c_str());
    if (const int result = compileProgram(program, words.size(), words.data()))
      fail(MUBLASLTRT_LIBRARY_FAILURE, prefix, "CompileProgram returned ",
           result, ": ", logOf(program));
    size_t size = 0;
    check("'s query of the code's size", getCodeSize(program, &size));
    std::string code(size, '\0');
    check("'s query of the code", getCode(program, code.data()));
    return code;
  }

private:
  // NVRTC opens this by name alone, and so misses the one beside it.
  void openBuiltIns(const std::string &file) const {
    dlopen(concat(file.substr(0, file.rfind('/') + 1), "lib", prefix,
                  "-builtins.so.", version)
               .c_str(),
           RTLD_NOW | RTLD_LOCAL);
  }

  void check(const char *function, int result) const {
    if (result != 0)
      fail(MUBLASLTRT_LIBRARY_FAILURE, prefix, function, " returned ", result);
  }

  std::string logOf(void *program) const {
    size_t size = 0;
    if (!getLogSize || !getLog || getLogSize(program, &size) != 0)
      return "there is no log";
    std::vector<char> log(size + 1);
    return getLog(program, log.data()) == 0 ? log.data() : "there is no log";
  }

  std::string prefix, programName, version, fileStamp;
  std::vector<std::string> options;
  int (*createProgram)(void **, const char *, const char *, int,
                       const char *const *, const char *const *);
  int (*compileProgram)(void *, int, const char *const *);
  int (*getCodeSize)(void *, size_t *);
  int (*getCode)(void *, char *);
  int (*destroyProgram)(void **);
  int (*getLogSize)(void *, size_t *);
  int (*getLog)(void *, char *);
};

} // namespace

std::unique_ptr<Compiler>
openRunTimeCompiler(const std::vector<std::string> &files,
                    const std::string &prefix, const std::string &format,
                    std::string programName, std::vector<std::string> options) {
  return std::make_unique<RunTimeCompiler>(SharedLibrary(files, prefix), prefix,
                                           format, std::move(programName),
                                           std::move(options));
}

std::string fileOf(void *function) {
  Dl_info found = {};
  return dladdr(function, &found) && found.dli_fname ? found.dli_fname : "";
}

std::string stampOfFile(const std::string &path) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  return concat(fs::canonical(path, ignored).string(), " ",
                fs::last_write_time(path, ignored).time_since_epoch().count());
}

std::vector<int> supportedArchitectures(const std::vector<std::string> &files,
                                        const std::string &prefix) {
  const SharedLibrary library(files, prefix);
  int (*getCount)(int *), (*getList)(int *);
  library.required(getCount, "GetNumSupportedArchs");
  library.required(getList, "GetSupportedArchs");
  int count = 0;
  int result = getCount(&count);
  std::vector<int> architectures(count);
  if (result != 0 || (result = getList(architectures.data())) != 0)
    fail(MUBLASLTRT_LIBRARY_FAILURE, prefix,
         "'s query of its architectures returned ", result);
  return architectures;
}

NvrtcOutput chooseNvrtcOutput(int device, const std::vector<int> &supported,
                              bool forcePtx) {
  int nearest = 0;
  for (const int architecture : supported)
    if (architecture <= device && architecture > nearest)
      nearest = architecture;
  if (nearest == 0)
    fail(MUBLASLTRT_UNAVAILABLE, "the GPU is sm_", device,
         ", which is older than any that this NVRTC compiles for");
  // The suffix opens Hopper's own matrix instructions.
  if (nearest == device && !forcePtx)
    return {"CUBIN", concat("sm_", device, device == 90 ? "a" : "")};
  return {"PTX", concat("compute_", nearest)};
}

ThreadContexts::ThreadContexts(const std::string &file, const char *prefix) {
  const SharedLibrary library({file + ".1", file}, prefix);
  library.required(getCurrent, "CtxGetCurrent");
  library.required(setCurrent, "CtxSetCurrent");
}

bool ThreadContexts::isBound() const noexcept {
  void *context = nullptr;
  return getCurrent(&context) == 0 && context;
}

// It fails only once the driver has shut down, which unbinds every thread.
void ThreadContexts::unbind() const noexcept { setCurrent(nullptr); }

void requireGrid(int64_t blocks, int64_t threads) {
  require(blocks <= INT32_MAX && threads > 0 && threads <= INT32_MAX,
          "no device has a grid of that size");
}

KernelLoader::KernelLoader(const std::string &file, const char *prefix)
    : prefix(prefix) {
  const SharedLibrary library({file + ".1", file}, prefix);
  library.optional(loadData, "ModuleLoadData");
  library.optional(loadFatBinary, "ModuleLoadFatBinary");
  library.optional(unloadModule, "ModuleUnload");
  library.optional(getErrorString, "GetErrorString");
  library.optional(launchKernelEx, "LaunchKernelEx");
  library.required(getFunction, "ModuleGetFunction");
  library.required(launchKernel, "LaunchKernel");
  if (!loadFatBinary)
    library.required(loadData, "ModuleLoadData");
}

void KernelLoader::check(const char *function, int result) const {
  if (result == 0)
    return;
  const char *text = nullptr;
  if (!getErrorString || getErrorString(result, &text) != 0 || !text)
    text = "no description";
  fail(MUBLASLTRT_LIBRARY_FAILURE, prefix, function, " returned ", result, " (",
       text, ")");
}

void *KernelLoader::load(const std::string &binary) const {
  void *module = nullptr;
  const int result = loadData ? loadData(&module, binary.c_str()) : -1;
  // MTRTC's one public client loads its output as a fat binary.
  if (result != 0 &&
      (!loadFatBinary || loadFatBinary(&module, binary.c_str()) != 0))
    check("ModuleLoadData", result);
  return module;
}

void KernelLoader::unload(void *module) const noexcept {
  if (unloadModule)
    unloadModule(module);
}

void *KernelLoader::find(void *module, const char *name) const {
  void *kernel = nullptr;
  if (const int result = getFunction(&kernel, module, name))
    check(concat("ModuleGetFunction for ", name).c_str(), result);
  return kernel;
}

bool KernelLoader::has(void *module, const std::string &name) const {
  void *kernel = nullptr;
  return getFunction(&kernel, module, name.c_str()) == 0;
}

void KernelLoader::launch(void *kernel, int64_t blocks, int64_t threads,
                          void **parameters, void *stream) const {
  requireGrid(blocks, threads);
  check("LaunchKernel", launchKernel(kernel, blocks, 1, 1, threads, 1, 1, 0,
                                     stream, parameters, nullptr));
}

void KernelLoader::launchWith(const void *configuration, void *kernel,
                              void **parameters) const {
  if (!launchKernelEx)
    fail(MUBLASLTRT_UNAVAILABLE, "no library exports ", prefix,
         "LaunchKernelEx");
  check("LaunchKernelEx",
        launchKernelEx(configuration, kernel, parameters, nullptr));
}

} // namespace mublasltrt
