// The plugin for a stock mlir-opt. The bindings cannot be imported beside
// another MLIR, so its passes run in a child process.
#include "PassBridge.h"

#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mublaslt/Dialect.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Program.h"

#include <dlfcn.h>

using namespace mlir;
using llvm::createStringError;
using llvm::Expected;
namespace fs = llvm::sys::fs;
namespace path = llvm::sys::path;

namespace {

/// Prefers the packages beside the plugin, and never the working directory's.
constexpr const char *childProgram = R"(
import sys
sys.path[:] = [sys.argv.pop(1), *filter(None, sys.path)]
try:
    from mublaslt_passes import bridge
except ImportError as error:
    with open(sys.argv[2], "w", encoding="utf-8") as reply:
        reply.write(f"{sys.executable} lacks mublaslt-mlir ({error}); "
                    "set MUBLASLT_PYTHON to a Python that has it")
    sys.exit(1)
bridge.main()
)";

/// The plugin is PACKAGES/mublaslt_dialect/_native/libMublasltPlugin.so.
std::string packagesDirectory() {
  Dl_info self;
  dladdr(reinterpret_cast<void *>(&packagesDirectory), &self);
  SmallString<256> file(self.dli_fname);
  // Links stay unresolved where they can: an environment may be made of them.
  if (fs::is_symlink_file(file))
    (void)fs::real_path(self.dli_fname, file);
  (void)fs::make_absolute(file);
  path::remove_dots(file, /*remove_dot_dot=*/true);
  return path::parent_path(path::parent_path(path::parent_path(file))).str();
}

/// The packages are in PREFIX/lib/python3.N/site-packages, which belongs to
/// PREFIX/bin/python3.N or, for a user's or system's packages, one on PATH.
Expected<std::string> findPython(StringRef packages) {
  if (const char *chosen = getenv("MUBLASLT_PYTHON"); chosen && *chosen)
    return llvm::errorOrToExpected(llvm::sys::findProgramByName(chosen));
  StringRef library = path::parent_path(packages);
  StringRef name = path::filename(library);
  if (name.starts_with("python3")) {
    StringRef prefix = path::parent_path(path::parent_path(library));
    for (StringRef candidate : {name, StringRef("python3")}) {
      std::string python = (prefix + "/bin/" + candidate).str();
      if (fs::can_execute(python))
        return python;
    }
  } else {
    name = "python3";
  }
  return llvm::errorOrToExpected(llvm::sys::findProgramByName(name));
}

/// A temporary file that is removed with this object.
class Exchange {
public:
  llvm::Error create(StringRef data) {
    int descriptor;
    std::error_code error =
        fs::createTemporaryFile("mublaslt", "mlirbc", descriptor, name);
    if (!error) {
      remover.setFile(name);
      llvm::raw_fd_ostream stream(descriptor, /*shouldClose=*/true);
      stream << data;
      stream.close();
      error = stream.error();
      stream.clear_error();
    }
    if (error)
      return createStringError("cannot write a temporary file: " +
                               error.message());
    return llvm::Error::success();
  }

  SmallString<128> name;

private:
  llvm::FileRemover remover;
};

Expected<std::string> callChild(ArrayRef<std::string> command, StringRef data) {
  std::string packages = packagesDirectory();
  Expected<std::string> python = findPython(packages);
  if (!python)
    return createStringError("cannot find Python; set MUBLASLT_PYTHON: " +
                             toString(python.takeError()));
  Exchange request, reply;
  if (llvm::Error error = joinErrors(request.create(data), reply.create("")))
    return error;

  SmallVector<StringRef> arguments = {*python,  "-c",         childProgram,
                                      packages, request.name, reply.name};
  arguments.append(command.begin(), command.end());
  std::string reason;
  int status = llvm::sys::ExecuteAndWait(*python, arguments, std::nullopt, {},
                                         0, 0, &reason);
  if (status < 0)
    return createStringError(*python + " failed: " + reason);
  auto buffer = llvm::MemoryBuffer::getFile(reply.name);
  if (!buffer)
    return llvm::createFileError(reply.name, buffer.getError());
  std::string text = (*buffer)->getBuffer().str();
  if (text.empty())
    return createStringError(*python + " gave no reply, and exited with " +
                             Twine(status));
  if (status != 0)
    return createStringError(std::move(text));
  return text;
}

} // namespace

extern "C" DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "mublaslt", MUBLASLT_VERSION,
          [](DialectRegistry *registry) {
            registry->insert<mublaslt::MublasltDialect>();
          }};
}

extern "C" PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "mublaslt", MUBLASLT_VERSION, [] {
            if (llvm::Error error = mublaslt::registerPasses(callChild))
              llvm::errs() << "error: cannot load the mublaslt passes: "
                           << toString(std::move(error)) << "\n";
          }};
}
