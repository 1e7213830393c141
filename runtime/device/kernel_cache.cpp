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

} // namespace

Handle loadKernels(Gpu &gpu, const std::string &source) {
  const std::string key = concat("mublaslt-kernels ", formatVersion, "\n",
                                 gpu.compilerStamp(), "\n", source, "\n");
  const std::string path = cachePath("kernels/" + digest(key));
  if (const auto file = readFile(path)) {
    if (const auto code = codeIn(*file, key))
      return gpu.loadModule(*code);
    warn(concat(path, " is damaged; compiling its kernels again"));
  }
  const std::string code = gpu.compile(source);
  if (replaceFile(path, key + digest(code) + code))
    trimFolderOf(path, cacheBytes);
  return gpu.loadModule(code);
}

} // namespace mublasltrt
