#include "support/files.h"

#include "support/error.h"

#include <cerrno>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <fcntl.h>
#include <filesystem>
#include <map>
#include <sys/file.h>
#include <unistd.h>

namespace mublasltrt {
namespace {

namespace fs = std::filesystem;

void makeFolderOf(const std::string &path) {
  // A failure shows when the file is opened.
  std::error_code ignored;
  fs::create_directories(fs::path(path).parent_path(), ignored);
}

} // namespace

std::string environment(const char *name) {
  const char *value = std::getenv(name);
  return value ? value : "";
}

void warn(const std::string &message) {
  std::fprintf(stderr, "mublaslt: warning: %s\n", message.c_str());
}

std::string cachePath(const std::string &relative) {
  const std::pair<const char *, const char *> places[] = {
      {"MUBLASLT_CACHE_DIR", "/"},
      {"XDG_CACHE_HOME", "/mublaslt-mlir/"},
      {"HOME", "/.cache/mublaslt-mlir/"}};
  for (const auto &[variable, folder] : places)
    if (const std::string root = environment(variable); !root.empty())
      return root + folder + relative;
  return "";
}

std::optional<std::string> readFile(const std::string &path) {
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);
  if (error)
    return std::nullopt;
  std::string contents(size, '\0');
  std::FILE *file = std::fopen(path.c_str(), "rbe");
  if (!file)
    return std::nullopt;
  contents.resize(std::fread(contents.data(), 1, size, file));
  // Another process may have put a longer file here since it was measured.
  for (int extra; (extra = std::fgetc(file)) != EOF;)
    contents += char(extra);
  std::fclose(file);
  return contents;
}

bool replaceFile(const std::string &path, const std::string &contents) {
  if (path.empty())
    return false;
  makeFolderOf(path);
  std::string temporary = path + ".XXXXXX";
  const int descriptor = mkostemp(temporary.data(), O_CLOEXEC);
  std::FILE *file = descriptor >= 0 ? fdopen(descriptor, "wb") : nullptr;
  const size_t size = contents.size();
  bool done = file && std::fwrite(contents.data(), 1, size, file) == size;
  done = file && std::fclose(file) == 0 && done;
  if (done && rename(temporary.c_str(), path.c_str()) == 0)
    return true;
  const std::string cause = std::generic_category().message(errno);
  if (descriptor >= 0)
    unlink(temporary.c_str());
  warn(concat("cannot write ", path, ": ", cause));
  return false;
}

void trimFolderOf(const std::string &path, int64_t bytes) {
  std::error_code error, ignored;
  std::multimap<fs::file_time_type, fs::path, std::greater<>> newestFirst;
  for (fs::directory_iterator file(fs::path(path).parent_path(), error), end;
       !error && file != end; file.increment(error))
    newestFirst.emplace(file->last_write_time(ignored), file->path());
  for (const auto &[time, file] : newestFirst) {
    const uintmax_t size = fs::file_size(file, error);
    if (!error && (bytes -= size) < 0)
      fs::remove(file, ignored);
  }
}

std::string digest(const std::string &contents) {
  uint64_t hash = 0xCBF29CE484222325; // FNV-1a.
  for (const unsigned char byte : contents)
    hash = (hash ^ byte) * 0x100000001B3;
  char digits[17];
  std::snprintf(digits, sizeof digits, "%016" PRIx64, hash);
  return digits;
}

FileLock::FileLock(const std::string &path) {
  makeFolderOf(path);
  // Without a lock writes are still atomic; one may only hide another.
  descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  while (descriptor >= 0 && flock(descriptor, LOCK_EX) != 0 && errno == EINTR)
    ;
}

FileLock::~FileLock() {
  if (descriptor < 0)
    return;
  // Closing would not unlock it if a forked child had it open too.
  flock(descriptor, LOCK_UN);
  close(descriptor);
}

} // namespace mublasltrt
