// What is particular to the `musa` back end.
#include "backends/vendor.h"
#include "support/files.h"
#include "support/process.h"

#include <filesystem>
#include <sstream>

namespace mublasltrt {
namespace {

namespace fs = std::filesystem;

class TemporaryFolder {
public:
  TemporaryFolder() : path(fs::temp_directory_path() / "mublaslt-XXXXXX") {
    if (!mkdtemp(path.data()))
      fail(MUBLASLTRT_LIBRARY_FAILURE, "cannot make the folder ", path);
  }
  TemporaryFolder(const TemporaryFolder &) = delete;
  TemporaryFolder &operator=(const TemporaryFolder &) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }

  std::string path;
};

class Mcc : public Compiler {
public:
  Mcc(std::string program, std::string architecture)
      : program(std::move(program)), architecture(std::move(architecture)) {}

  std::string stamp() const override {
    return concat(stampOfFile(program), " ", architecture);
  }

  std::string compile(const std::string &source) const override {
    const TemporaryFolder folder;
    const std::string input = folder.path + "/kernels.mu",
                      output = folder.path + "/kernels.mubin",
                      log = folder.path + "/log";
    const bool compiled = replaceFile(input, source) &&
                          runProgram({program, "-mtgpu", "--musa-device-only",
                                      "--offload-arch=" + architecture, "-O2",
                                      "-o", output, input},
                                     log);
    if (const auto code = compiled ? readFile(output) : std::nullopt)
      return *code;
    fail(MUBLASLTRT_LIBRARY_FAILURE, program, " failed to compile kernels: ",
         readFile(log).value_or("it could not be run"));
  }

private:
  std::string program, architecture;
};

// That of the runtime in use, which need not be the one that we were built
// with.
fs::path libraryFolder() {
  return fs::path(fileOf(reinterpret_cast<void *>(musaGetLastError)))
      .parent_path();
}

std::string findMcc() {
  const std::string home = environment("MUSA_HOME");
  std::istringstream folders(
      concat(home.empty() ? "" : home + "/bin", ":", libraryFolder().string(),
             "/../bin:", SDK_FOLDER "/bin:", environment("PATH")));
  for (std::string folder; std::getline(folders, folder, ':');)
    if (!folder.empty() && access((folder + "/mcc").c_str(), X_OK) == 0)
      return folder + "/mcc";
  return "";
}

Compilers findCompilers(int major, int minor) {
  const std::string architecture = concat("mp_", major, minor);
  Compilers compilers;
  std::string whyNotMtrtc = "MUBLASLT_MUSA_COMPILER is mcc";
  try {
    // Any other option can corrupt MTRTC's allocator.
    if (environment("MUBLASLT_MUSA_COMPILER") != "mcc")
      compilers.push_back(openRunTimeCompiler(
          {libraryFolder() / "libmtrtc.so"}, "mtrtc", "FatBin", "kernels.mu",
          {"--gpu-architecture=" + architecture}));
  } catch (const Error &error) {
    whyNotMtrtc = error.what();
  }
  if (const std::string mcc = findMcc(); !mcc.empty())
    compilers.push_back(std::make_unique<Mcc>(mcc, architecture));
  if (compilers.empty())
    fail(MUBLASLTRT_UNAVAILABLE, "kernels need MTRTC or mcc, but ", whyNotMtrtc,
         ", and mcc is in neither MUSA_HOME nor PATH");
  return compilers;
}

} // namespace

const Vendor vendor = {"muBLASLt",
                       {GeluForms::Unknown, /*handlePerStream=*/true,
                        /*workspaceLimit=*/32 << 20,
                        /*readsDescriptorsLate=*/true},
                       {/*dropsBatchedEpilogues=*/true,
                        /*takesPointerTables=*/false,
                        /*isSlowOnOneRow=*/false,
                        /*isSlowOnF64Epilogues=*/false},
                       "libmusa.so",
                       "mu",
                       /*bindsContexts=*/false,
                       findCompilers,
                       /*keepWithCapture=*/nullptr,
                       /*launchOverlapping=*/nullptr};

} // namespace mublasltrt
