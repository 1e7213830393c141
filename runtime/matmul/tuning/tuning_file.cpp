#include "matmul/tuning/tuning_file.h"

#include "support/error.h"
#include "support/files.h"
#include "support/lock.h"

#include <cstdio>
#include <sstream>
#include <unistd.h>

namespace mublasltrt {
namespace {

constexpr const char *formatLine = "mublaslt-tuning 1\n";
constexpr size_t mostChoices = 20'000;

std::string sealed(const std::string &body) {
  return concat(body, "end ", digest(body), "\n");
}

bool isSealed(const std::string &contents) {
  const size_t seal = sealed("").size();
  return contents.size() >= seal &&
         sealed(contents.substr(0, contents.size() - seal)) == contents;
}

} // namespace

TuningFile::TuningFile(const Target &target) {
  const DeviceInfo &info = target.device.info;
  name = concat("tuning/", target.name, "-", digest(info.name), ".txt");
  stamp = concat(formatLine, "device ", info.name, "\nlibrary ", info.library,
                 " ", info.libraryVersion, "\n");
}

TuningFile &TuningFile::of(Target &target) {
  static auto &byTarget = *new std::map<const Target *, TuningFile *>;
  const auto lock = lockState();
  TuningFile *&file = byTarget[&target];
  if (!file)
    file = new TuningFile(target);
  return *file;
}

std::optional<TuningFile::Choices>
TuningFile::parse(const std::string &contents) const {
  if (!isSealed(contents) || contents.compare(0, stamp.size(), stamp) != 0)
    return std::nullopt;
  std::istringstream lines(contents.substr(stamp.size()));
  Choices read;
  std::string signature;
  for (Choice choice; lines >> signature && signature != "end";) {
    if (!(lines >> choice.index >> choice.candidates) || choice.index < 0 ||
        choice.index >= choice.candidates)
      return std::nullopt;
    read[signature] = choice;
  }
  return read;
}

TuningFile::Choices TuningFile::readOrSetAside(const std::string &path) const {
  const auto contents = readFile(path);
  if (!contents)
    return {};
  if (auto read = parse(*contents))
    return std::move(*read);
  const bool stale =
      isSealed(*contents) && contents->compare(0, stamp.size(), stamp) != 0;
  const std::string aside = path + (stale ? ".stale" : ".damaged");
  const bool moved = std::rename(path.c_str(), aside.c_str()) == 0;
  warn(concat("the tuning file ", path,
              stale ? " is for another version of the library or the format"
                    : " is damaged",
              moved ? "; it is now " + aside : "; it is ignored"));
  return {};
}

void TuningFile::adopt(const std::string &path, Choices read) {
  const auto lock = lockState();
  // Choices that could not be written still hold for this process.
  if (path == loadedPath && read.size() + choices.size() < 2 * mostChoices)
    read.merge(choices);
  choices.swap(read);
  loadedPath = path;
}

void TuningFile::reload() {
  const std::string file = cachePath(name);
  // A process that never tunes leaves nothing in the cache, not even a lock.
  if (access(file.c_str(), F_OK) != 0)
    return adopt(file, {});
  const FileLock lock(file + ".lock");
  adopt(file, readOrSetAside(file));
}

std::optional<int> TuningFile::find(const std::string &signature,
                                    int candidates) {
  const std::string file = cachePath(name);
  auto lock = lockState();
  if (file != loadedPath) {
    lock.unlock();
    reload();
    lock.lock();
  }
  const auto found = choices.find(signature);
  if (found == choices.end() || found->second.candidates != candidates)
    return std::nullopt;
  return found->second.index;
}

void TuningFile::store(const std::string &signature, int choice,
                       int candidates) {
  const std::string file = cachePath(name);
  if (file.empty())
    return adopt(file, {{signature, {choice, candidates}}});
  const FileLock lock(file + ".lock");
  Choices all = readOrSetAside(file);
  if (all.size() >= mostChoices)
    all.erase(all.begin());
  all[signature] = {choice, candidates};
  std::string body = stamp;
  for (const auto &[key, kept] : all)
    body += concat(key, " ", kept.index, " ", kept.candidates, "\n");
  replaceFile(file, sealed(body));
  adopt(file, std::move(all));
}

} // namespace mublasltrt
