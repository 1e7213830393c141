// mublaslt-opt: MLIR's own driver, called from Python through ctypes.
#include "PassBridge.h"

#include "mlir/IR/DialectRegistry.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mublaslt/Dialect.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/ToolOutputFile.h"

using namespace mlir;

namespace {

using Receiver = void (*)(void *reply, const char *data, size_t size);

/// Hands its reply, or the reason that there is none, to `receive`.
using Server = bool (*)(const char *const *command, int words, const char *data,
                        size_t size, Receiver receive, void *reply);

Server server;

llvm::Expected<std::string> callServer(ArrayRef<std::string> command,
                                       StringRef data) {
  SmallVector<const char *> words;
  for (const std::string &word : command)
    words.push_back(word.c_str());
  Receiver receive = [](void *reply, const char *data, size_t size) {
    static_cast<std::string *>(reply)->assign(data, size);
  };
  std::string reply;
  if (!server(words.data(), words.size(), data.data(), data.size(), receive,
              &reply))
    return llvm::createStringError(std::move(reply));
  return reply;
}

int fail(const Twine &message) {
  llvm::errs() << "mublaslt-opt: error: " << message << "\n";
  return EXIT_FAILURE;
}

int run(int argc, char **argv) {
  // Importing the bindings has registered upstream's passes.
  if (llvm::Error error = mublaslt::registerPasses(callServer))
    return fail(toString(std::move(error)));
  DialectRegistry registry;
  registerAllDialects(registry);
  registerAllExtensions(registry);
  registry.insert<mublaslt::MublasltDialect>();

  auto [inputName, outputName] = registerAndParseCLIOptions(
      argc, argv,
      "mlir-opt with the mublaslt dialect and its passes.\n"
      "--print-plugin-path names the plugin for a stock mlir-opt.\n",
      registry);
  MlirOptMainConfig config = MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects() || config.shouldListPasses())
    return asMainReturnCode(
        MlirOptMain(argc, argv, inputName, outputName, registry));

  // Python decodes the input, and refuses what would overflow MLIR's parser.
  llvm::Expected<std::string> input = callServer({"read", inputName}, "");
  if (!input)
    return fail(toString(input.takeError()));
  auto buffer = llvm::MemoryBuffer::getMemBufferCopy(
      *input, inputName == "-" ? "<stdin>" : inputName);
  if (outputName == "-")
    return asMainReturnCode(
        MlirOptMain(llvm::outs(), std::move(buffer), registry, config));

  // A failure must leave the output file, which may be the input, as it was.
  std::string result;
  llvm::raw_string_ostream stream(result);
  if (failed(MlirOptMain(stream, std::move(buffer), registry, config)))
    return EXIT_FAILURE;
  std::string message;
  auto output = openOutputFile(outputName, &message);
  if (!output)
    return fail(message);
  output->os() << result;
  output->os().flush();
  if (std::error_code error = output->os().error()) {
    output->os().clear_error();
    return fail("cannot write " + outputName + ": " + error.message());
  }
  output->keep();
  return EXIT_SUCCESS;
}

} // namespace

extern "C" int mublasltOptMain(int argc, char **argv, Server pythonServer) {
  server = pythonServer;
  int status = run(argc, argv);
  llvm::outs().flush();
  if (std::error_code error = llvm::outs().error()) {
    llvm::outs().clear_error();
    return fail("cannot write the output: " + error.message());
  }
  return status;
}
