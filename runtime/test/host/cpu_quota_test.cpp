// Reading CPU quotas from made-up /proc and /sys trees.
#include "core/cpu_quota.h"
#include "harness.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>

namespace {

namespace fs = std::filesystem;
using Files = std::map<std::string, std::string>;

int quotaWith(const Files &files) {
  std::string root = fs::temp_directory_path() / "mublaslt-quota-XXXXXX";
  CHECK(mkdtemp(root.data()));
  for (const auto &[name, text] : files) {
    fs::create_directories(fs::path(root + name).parent_path());
    std::ofstream(root + name) << text << '\n';
  }
  const int cores = mublaslt::host::quotaCores(root);
  fs::remove_all(root);
  return cores;
}

Files inV2Group(const std::string &group, Files files) {
  files["/proc/self/cgroup"] = "0::" + group;
  files["/proc/self/mountinfo"] =
      "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
      "30 22 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw";
  return files;
}

// `top` is the group that the mount shows. An empty v2 hierarchy is beside it.
Files inV1Group(const std::string &group, const std::string &top,
                const Files &quotas) {
  Files files = {{"/proc/self/cgroup",
                  "5:cpuset:/other\n4:cpu,cpuacct:" + group + "\n0::/other"},
                 {"/proc/self/mountinfo",
                  "31 22 0:27 / /sets rw - cgroup cgroup rw,cpuset\n"
                  "32 22 0:28 " +
                      top +
                      " /cpu\\040time rw - cgroup cgroup rw,cpu,cpuacct\n"
                      "33 22 0:29 / /unified rw - cgroup2 cgroup2 rw"}};
  for (const auto &[path, quota] : quotas) {
    files["/cpu time" + path + "/cpu.cfs_quota_us"] = quota;
    files["/cpu time" + path + "/cpu.cfs_period_us"] = "50000";
  }
  return files;
}

} // namespace

TEST(quota, a_part_of_a_core_counts_as_one) {
  for (auto [text, cores] : {std::pair{"200000 100000", 2},
                             {"200001 100000", 3},
                             {"1000 100000", 1},
                             {"max 100000", 0},
                             {"100000 0", 0},
                             {"", 0}})
    CHECK_EQUAL(quotaWith(inV2Group("/", {{"/sys/fs/cgroup/cpu.max", text}})),
                cores);
}

TEST(quota, the_tightest_of_nested_groups_holds) {
  for (auto [outer, inner, cores] : {std::tuple{"300000", "max", 3},
                                     {"max", "400000", 4},
                                     {"300000", "400000", 3},
                                     {"300000", "200000", 2}})
    CHECK_EQUAL(
        quotaWith(inV2Group(
            "/pods/job:1",
            {{"/sys/fs/cgroup/pods/cpu.max", outer + std::string(" 100000")},
             {"/sys/fs/cgroup/pods/job:1/cpu.max",
              inner + std::string(" 100000")},
             {"/sys/fs/cgroup/pods/other/cpu.max", "100000 100000"}})),
        cores);
}

TEST(quota, v1_groups_nest_too) {
  CHECK_EQUAL(
      quotaWith(inV1Group(
          "/a/b", "/",
          {{"", "-1"}, {"/a", "150000"}, {"/a/b", "-1"}, {"/other", "50000"}})),
      3);
  CHECK_EQUAL(quotaWith(inV1Group("/a", "/", {{"", "-1"}, {"/a", "-1"}})), 0);
}

TEST(quota, a_container_mounts_only_its_own_group) {
  const Files quotas = {{"", "200000"}, {"/job", "100000"}};
  CHECK_EQUAL(quotaWith(inV1Group("/docker/7", "/docker/7", quotas)), 4);
  CHECK_EQUAL(quotaWith(inV1Group("/docker/7/job", "/docker/7", quotas)), 2);
  CHECK_EQUAL(quotaWith(inV1Group("/docker/77/job", "/docker/7", quotas)), 4);
}

TEST(quota, without_proc_the_usual_folders_are_read) {
  CHECK_EQUAL(quotaWith({}), 0);
  CHECK_EQUAL(quotaWith({{"/sys/fs/cgroup/cpu.max", "500000 100000"}}), 5);
}
