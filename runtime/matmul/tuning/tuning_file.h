// The algorithms that tuning chose for one device, kept between processes.
#pragma once

#include "device/target.h"

#include <map>
#include <optional>

namespace mublasltrt {

// A choice is a position in the heuristic's list, so nothing from a file ever
// reaches the library.
class TuningFile {
public:
  static TuningFile &of(Target &target);

  // Nothing unless the choice was made among as many candidates.
  std::optional<int> find(const std::string &signature, int candidates);
  // Picks up what other processes have stored.
  void reload();
  void store(const std::string &signature, int choice, int candidates);

private:
  struct Choice {
    int index, candidates;
  };
  using Choices = std::map<std::string, Choice>;

  explicit TuningFile(const Target &target);

  std::optional<Choices> parse(const std::string &contents) const;
  // The caller holds the file's lock.
  Choices readOrSetAside(const std::string &path) const;
  void adopt(const std::string &path, Choices read);

  std::string name, stamp;
  // Under the state lock.
  std::string loadedPath;
  Choices choices;
};

} // namespace mublasltrt
