// Files in the user's cache. Trouble with one is a warning, never an error.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace mublasltrt {

// The variable's value, or an empty string.
std::string environment(const char *name);

void warn(const std::string &message);

// The path of a file in the cache; empty if the user has no cache folder.
std::string cachePath(const std::string &relative);

std::optional<std::string> readFile(const std::string &path);

// Makes the folder if need be. Readers see the old contents or the new.
bool replaceFile(const std::string &path, const std::string &contents);

// Removes the folder's oldest files until it holds no more than `bytes`.
void trimFolderOf(const std::string &path, int64_t bytes);

// Sixteen hexadecimal digits that tell accidents apart, though not attacks.
std::string digest(const std::string &contents);

// Excludes other threads and processes that lock the same path.
class FileLock {
public:
  explicit FileLock(const std::string &path);
  FileLock(const FileLock &) = delete;
  FileLock &operator=(const FileLock &) = delete;
  ~FileLock();

private:
  int descriptor;
};

} // namespace mublasltrt
