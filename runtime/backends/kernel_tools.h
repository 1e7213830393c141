// Compiles, loads and launches kernels. The compiler and the driver are opened
// on first use, so that matmuls run without them.
#pragma once

#include "backends/device.h"

namespace mublasltrt {

// NVRTC or MTRTC, from the first of `files` that opens. `format` completes the
// name of the function that gets the code.
std::unique_ptr<Compiler>
openRunTimeCompiler(const std::vector<std::string> &files,
                    const std::string &prefix, const std::string &format,
                    std::string programName, std::vector<std::string> options);

// The file that holds a function of a shared library. Empty if there is none.
std::string fileOf(void *function);
// Changes when the file is replaced, as by another release of the SDK.
std::string stampOfFile(const std::string &path);

// Those that NVRTC compiles for, as 90 for sm_90.
std::vector<int> supportedArchitectures(const std::vector<std::string> &files,
                                        const std::string &prefix);

struct NvrtcOutput {
  std::string format, architecture;
};

// Machine code if NVRTC knows the device. Else PTX for the nearest older
// architecture, which the driver compiles.
NvrtcOutput chooseNvrtcOutput(int device, const std::vector<int> &supported,
                              bool forcePtx);

// The driver's record of which context a thread is bound to.
class ThreadContexts {
public:
  ThreadContexts(const std::string &file, const char *prefix);

  bool isBound() const noexcept;
  void unbind() const noexcept;

private:
  int (*getCurrent)(void **);
  int (*setCurrent)(void *);
};

void requireGrid(int64_t blocks, int64_t threads);

// The module functions of the vendor's driver.
class KernelLoader {
public:
  // `file` has no version, as in "libcuda.so".
  KernelLoader(const std::string &file, const char *prefix);

  void *load(const std::string &binary) const;
  void unload(void *module) const noexcept;
  void *find(void *module, const char *name) const;
  bool has(void *module, const std::string &name) const;
  void launch(void *kernel, int64_t blocks, int64_t threads, void **parameters,
              void *stream) const;
  // `configuration` is the vendor's own structure.
  void launchWith(const void *configuration, void *kernel,
                  void **parameters) const;

private:
  void check(const char *function, int result) const;

  std::string prefix;
  int (*loadData)(void **, const void *);
  int (*loadFatBinary)(void **, const void *);
  int (*unloadModule)(void *);
  int (*getFunction)(void **, void *, const char *);
  int (*launchKernel)(void *, unsigned, unsigned, unsigned, unsigned, unsigned,
                      unsigned, unsigned, void *, void **, void **);
  int (*launchKernelEx)(const void *, void *, void **, void **);
  int (*getErrorString)(int, const char **);
};

} // namespace mublasltrt
