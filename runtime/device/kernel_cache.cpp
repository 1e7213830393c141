#include "device/kernel_cache.h"

#include "support/error.h"
#include "support/files.h"

namespace mublasltrt {
namespace {

constexpr int formatVersion = 1;
constexpr int64_t cacheBytes = 512 << 20;

// A file is its key, the digest of the code, and the code. The key holds the
// whole source, so two sources that share a file name are told apart.
std::optional<std::string> codeIn(const std::string &file,
                                  const std::string &key) {
  const size_t digestBytes = digest("").size();
  if (file.size() < key.size() + digestBytes ||
      file.compare(0, key.size(), key) != 0)
    return std::nullopt;
  std::string code = file.substr(key.size() + digestBytes);
  if (file.compare(key.size(), digestBytes, digest(code)) != 0)
    return std::nullopt;
  return code;
}

std::string keyOf(const Compiler &compiler, const std::string &source) {
  return concat("mublaslt-kernels ", formatVersion, "\n", compiler.stamp(),
                "\n", source, "\n");
}

std::string pathOf(const std::string &key) {
  return cachePath("kernels/" + digest(key));
}

std::optional<std::string> cachedCode(const std::string &key) {
  const auto file = readFile(pathOf(key));
  const auto code = file ? codeIn(*file, key) : std::nullopt;
  if (file && !code)
    warn(concat(pathOf(key), " is damaged; compiling its kernels again"));
  return code;
}

// Only code that has loaded is kept.
Handle compileAndLoad(Gpu &gpu, const Compiler &compiler,
                      const std::string &source) {
  const std::string key = keyOf(compiler, source),
                    code = compiler.compile(source);
  Handle module = gpu.loadModule(code);
  if (replaceFile(pathOf(key), key + digest(code) + code))
    trimFolderOf(pathOf(key), cacheBytes);
  return module;
}

} // namespace

Handle loadKernels(Gpu &gpu, const std::string &source) {
  const Compilers &compilers = gpu.compilers();
  for (const auto &compiler : compilers)
    if (const auto code = cachedCode(keyOf(*compiler, source)))
      return gpu.loadModule(*code);
  std::string failures;
  for (const auto &compiler : compilers) {
    try {
      return compileAndLoad(gpu, *compiler, source);
    } catch (const Error &error) {
      if (error.status != MUBLASLTRT_LIBRARY_FAILURE)
        throw;
      failures += concat(failures.empty() ? "" : "\nThen ", error.what());
    }
  }
  fail(MUBLASLTRT_LIBRARY_FAILURE, failures);
}

} // namespace mublasltrt
