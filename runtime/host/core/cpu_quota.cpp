#include "core/cpu_quota.h"

#include <algorithm>
#include <climits>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <vector>

namespace mublaslt::host {
namespace {

constexpr int kNoQuota = INT_MAX;

// A hierarchy that can hold CPU quotas. `folder` shows the group `top`.
struct Mount {
  bool isV2;
  std::string top, folder;
};

bool listsCpu(const std::string &controllers) {
  return ("," + controllers + ",").find(",cpu,") != std::string::npos;
}

// The kernel writes a space in a path as \040.
std::string unescaped(std::string path) {
  for (size_t at = 0; at + 3 < path.size(); ++at)
    if (path[at] == '\\')
      path.replace(
          at, 4, 1,
          char(std::strtol(path.substr(at + 1, 3).c_str(), nullptr, 8)));
  return path;
}

std::vector<Mount> cpuMounts(const std::string &root) {
  std::ifstream file(root + "/proc/self/mountinfo");
  if (!file)
    return {{true, "/", "/sys/fs/cgroup"}, {false, "/", "/sys/fs/cgroup/cpu"}};
  std::vector<Mount> mounts;
  for (std::string line; std::getline(file, line);) {
    std::istringstream fields(line);
    std::string skipped, top, folder, type, options;
    fields >> skipped >> skipped >> skipped >> top >> folder;
    while (fields >> skipped && skipped != "-") {
    }
    fields >> type >> skipped >> options;
    if (type == "cgroup2" || (type == "cgroup" && listsCpu(options)))
      mounts.push_back({type == "cgroup2", unescaped(top), unescaped(folder)});
  }
  return mounts;
}

// Lines read "number:controllers:group", and v2's has no controllers.
std::string ownGroup(const std::string &root, bool isV2) {
  std::ifstream file(root + "/proc/self/cgroup");
  for (std::string number, controllers, group;
       std::getline(file, number, ':') &&
       std::getline(file, controllers, ':') && std::getline(file, group);)
    if (isV2 ? controllers.empty() : listsCpu(controllers))
      return group;
  return "/";
}

// The way down from `top` to `group`; empty if the mount does not show it.
std::string pathBelow(const std::string &top, const std::string &group) {
  const std::string prefix = top == "/" ? "" : top, closed = group + "/";
  const bool isBelow = closed.rfind(prefix + "/", 0) == 0 &&
                       closed.find("/../") == std::string::npos;
  return isBelow ? group.substr(prefix.size()) : "";
}

// No limit is written as "max" in v2, and as -1 in v1.
int quotaOfGroup(const std::string &folder, bool isV2) {
  int64_t quota = 0, period = 0;
  if (isV2) {
    std::ifstream(folder + "/cpu.max") >> quota >> period;
  } else {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0)
    return kNoQuota;
  return int(std::min<int64_t>((quota - 1) / period + 1, kNoQuota));
}

} // namespace

int quotaCores(const std::string &root) {
  int least = kNoQuota;
  for (const Mount &mount : cpuMounts(root)) {
    std::string path = pathBelow(mount.top, ownGroup(root, mount.isV2));
    for (;; path.erase(path.rfind('/'))) {
      least =
          std::min(least, quotaOfGroup(root + mount.folder + path, mount.isV2));
      if (path.empty())
        break;
    }
  }
  return least == kNoQuota ? 0 : least;
}

} // namespace mublaslt::host
