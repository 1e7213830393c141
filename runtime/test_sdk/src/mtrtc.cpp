// The run-time compiler: it builds a shared library with the host's compiler.
#include "kernel_abi.h"
#include "prelude_text.h"
#include "support/files.h"
#include "support/process.h"

#include <cstring>
#include <filesystem>
#include <fstream>
#include <mtrtc.h>

struct MTRTCprogram_st {
  std::string source, log, image;
};

namespace {

// A line that exports each function declared __global__.
std::string exportsOf(const std::string &source) {
  std::string exports;
  for (size_t at = 0;
       (at = source.find("__global__", at)) != std::string::npos;) {
    std::string name;
    do {
      at = source.find('(', at + 1);
      if (at == std::string::npos)
        return exports;
      size_t start = source.find_last_of(" \n)", at) + 1;
      name = source.substr(start, at - start);
    } while (name == "__launch_bounds__");
    exports += "TEST_SDK_EXPORT(" + name + ")\n";
  }
  return exports;
}

bool runCompiler(const std::string &source, const std::string &library,
                 const std::string &log) {
  // Like the real one, it has no standard headers.
  return mublasltrt::runProgram({TEST_SDK_COMPILER,
                                 "-std=c++17",
                                 "-Og",
                                 "-w",
                                 "-pipe",
                                 "-fPIC",
                                 "-shared",
                                 "-nostdinc",
                                 "-nostdlib",
                                 "-fno-exceptions",
                                 "-fno-strict-aliasing",
                                 "-fno-math-errno",
                                 "-fno-gnu-unique",
                                 "-fno-stack-protector",
                                 "-fsanitize=alignment",
                                 "-Wl,-Bsymbolic",
                                 source,
                                 "-o",
                                 library,
                                 "-lm",
                                 "-lgcc"},
                                log);
}

} // namespace

mtrtcResult mtrtcVersion(int *major, int *minor) {
  *major = 5, *minor = 2;
  return MTRTC_SUCCESS;
}

mtrtcResult mtrtcCreateProgram(mtrtcProgram *program, const char *source,
                               const char *, int headerCount,
                               const char *const *, const char *const *) {
  if (!program || !source || headerCount)
    return MTRTC_ERROR_INVALID_INPUT;
  *program = new MTRTCprogram_st{source, "", ""};
  return MTRTC_SUCCESS;
}

mtrtcResult mtrtcDestroyProgram(mtrtcProgram *program) {
  delete *program;
  *program = nullptr;
  return MTRTC_SUCCESS;
}

mtrtcResult mtrtcCompileProgram(mtrtcProgram program, int optionCount,
                                const char *const *options) {
  // The real one is known to accept this option, and to reject the usual
  // others.
  for (int i = 0; i < optionCount; ++i)
    if (std::strcmp(options[i], "--gpu-architecture=mp_22"))
      return MTRTC_ERROR_INVALID_OPTION;
  std::error_code ignored;
  std::string folder =
      std::filesystem::temp_directory_path(ignored) / "mtrtc-XXXXXX";
  if (!mkdtemp(folder.data()))
    return MTRTC_ERROR_COMPILATION;
  const std::string source = folder + "/kernels.cpp",
                    library = folder + "/kernels.so", log = folder + "/log";
  std::ofstream(source) << kPreludeText << "\n#line 1 \"kernels\"\n"
                        << program->source << "\n"
                        << exportsOf(program->source);
  bool compiled = runCompiler(source, library, log);
  program->log = mublasltrt::readFile(log).value_or("");
  if (compiled) {
    std::string bytes = mublasltrt::readFile(library).value_or("");
    test_sdk::ImageHeader header = {test_sdk::kImageFormat, bytes.size()};
    program->image =
        std::string(reinterpret_cast<char *>(&header), sizeof header) + bytes;
  }
  std::filesystem::remove_all(folder, ignored);
  return compiled ? MTRTC_SUCCESS : MTRTC_ERROR_COMPILATION;
}

mtrtcResult mtrtcGetProgramLogSize(mtrtcProgram program, size_t *bytes) {
  *bytes = program->log.size() + 1;
  return MTRTC_SUCCESS;
}

mtrtcResult mtrtcGetProgramLog(mtrtcProgram program, char *log) {
  std::memcpy(log, program->log.c_str(), program->log.size() + 1);
  return MTRTC_SUCCESS;
}

mtrtcResult mtrtcGetFatBinSize(mtrtcProgram program, size_t *bytes) {
  *bytes = program->image.size();
  return *bytes ? MTRTC_SUCCESS : MTRTC_ERROR_INVALID_INPUT;
}

mtrtcResult mtrtcGetFatBin(mtrtcProgram program, char *image) {
  program->image.copy(image, program->image.size());
  return MTRTC_SUCCESS;
}
