// The plugin for a stock mlir-opt, which PluginLoader.cpp loads. The bindings
// cannot be imported beside another MLIR, so its passes run in a child process.
#include "PassBridge.h"
#include "PythonChild.h"

#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mublaslt/Dialect.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace mlir;

namespace {

/// The list of passes is installed with the plugin, so that only running one
/// starts Python.
llvm::Expected<std::string> transport(ArrayRef<std::string> command,
                                      StringRef data) {
  if (command.front() == "list")
    if (auto list = llvm::MemoryBuffer::getFile(mublaslt::pluginDirectory() +
                                                "/passes.json"))
      return (*list)->getBuffer().str();
  return mublaslt::callChild(command, data);
}

} // namespace

extern "C" DialectPluginLibraryInfo mublasltGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "mublaslt", MUBLASLT_VERSION,
          [](DialectRegistry *registry) {
            registry->insert<mublaslt::MublasltDialect>();
          }};
}

extern "C" PassPluginLibraryInfo mublasltGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "mublaslt", MUBLASLT_VERSION, [] {
            if (llvm::Error error = mublaslt::registerPasses(transport))
              llvm::errs() << "error: cannot load the mublaslt passes: "
                           << toString(std::move(error)) << "\n";
          }};
}
