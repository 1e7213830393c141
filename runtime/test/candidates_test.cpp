// Choosing among a GEMM's candidates, by hand or by timing them.
#include "support/files.h"
#include "support/matmul.h"

#include <filesystem>
#include <fstream>
#include <future>
#include <sstream>

using namespace mublasltrt;

namespace {

int candidatesOf(const Module &module) {
  const std::string json = mublasltrt_instance_matmuls(module.get());
  int count = 0;
  for (size_t at = 0;
       (at = json.find("workspace_bytes", at + 1)) != std::string::npos;)
    ++count;
  return count;
}

// Returns how many candidates it timed.
int64_t runTuned(const Matmul &matmul) {
  mublasltrt_plan_cache_clear();
  Module module = matmul.module();
  succeed(mublasltrt_instance_set_option(module.get(),
                                         MUBLASLTRT_OPTION_AUTOTUNE, 1));
  matmul.runAndCheck(module);
  return module.counter("tuning_trials");
}

std::string tuningFileIn(const FreshCache &cache) {
  for (const auto &file :
       std::filesystem::directory_iterator(cache.folder + "/tuning"))
    if (file.path().extension() == ".txt")
      return file.path();
  return "";
}

std::string contentsOf(const std::string &path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

} // namespace

TEST(candidates, eachCanBeSelected) {
  Matmul matmul(f32, 64, 96, 80);
  Module module = matmul.module();
  CHECK(mublasltrt_instance_select_algorithm(module.get(), 0, 0));
  CHECK(contains(mublasltrt_last_error(), "until it has run"));
  matmul.runAndCheck(module);
  const int count = candidatesOf(module);
  CHECK(count > 1);
  for (int candidate = 0; candidate < count; ++candidate) {
    succeed(mublasltrt_instance_select_algorithm(module.get(), 0, candidate));
    matmul.operands[role::d].fill(0);
    matmul.runAndCheck(module);
    CHECK_EQUAL(
        jsonInteger(mublasltrt_instance_matmuls(module.get()), "selected"),
        candidate);
  }
  CHECK(mublasltrt_instance_select_algorithm(module.get(), 0, count));
}

TEST(candidates, tuningDoesNotAccumulateIntoC) {
  const FreshCache cache;
  Matmul matmul(f32, 64, 96, 80);
  matmul.operands[role::c] = matmul.operands[role::d].fill(1);
  CHECK(runTuned(matmul) > 1);
}

TEST(candidates, tuningABatchOfHeadsWritesOnlyScratch) {
  const FreshCache cache;
  Matmul matmul(f32, 32, 16, 24, {3, 5});
  matmul.operands[role::c] =
      matmul.output(role::d, f32, {3, 5, 32, 16}, {{2560, 16, 80, 1}}).fill(1);
  CHECK(runTuned(matmul) > 1);
}

TEST(candidates, aStoredChoiceIsNotTimedAgain) {
  const Matmul matmul(f32, 64, 96, 80);
  std::string stored, name;
  {
    const FreshCache cache;
    CHECK(runTuned(matmul) > 1);
    name = tuningFileIn(cache).substr(cache.folder.size());
    stored = contentsOf(tuningFileIn(cache));
  }
  CHECK(contains(stored, "mublaslt-tuning 1\ndevice "));
  // Another folder drops what this process remembers, as a new process would.
  const FreshCache cache;
  std::filesystem::create_directory(cache.folder + "/tuning");
  std::ofstream(cache.folder + name) << stored;
  CHECK_EQUAL(runTuned(matmul), 0);
}

TEST(candidates, aStaleOrDamagedFileIsSetAside) {
  const FreshCache cache;
  runTuned(Matmul(f32, 64, 96, 80));
  const std::string path = tuningFileIn(cache), good = contentsOf(path);
  const std::string older = "mublaslt-tuning 0\n";
  int64_t rows = 64;
  for (const auto &[contents, suffix] :
       {std::pair(good.substr(0, good.size() / 2), ".damaged"),
        std::pair(concat(older, "end ", digest(older), "\n"), ".stale")}) {
    std::ofstream(path) << contents;
    CHECK(runTuned(Matmul(f32, rows += 8, 96, 80)) > 1);
    CHECK(contentsOf(path + suffix) == contents);
    CHECK(contains(contentsOf(path), concat(rows, "x96x80")));
  }
}

TEST(candidates, threadsThatTuneAtOnceLoseNoChoice) {
  const FreshCache cache;
  std::vector<Matmul> matmuls;
  for (const int64_t rows : {40, 48, 56, 64})
    matmuls.emplace_back(f32, rows, 96, 80);
  std::vector<std::future<int64_t>> runs;
  for (const Matmul &matmul : matmuls)
    runs.push_back(std::async(std::launch::async, [&] {
      Module module = matmul.module();
      succeed(mublasltrt_instance_set_option(module.get(),
                                             MUBLASLTRT_OPTION_AUTOTUNE, 1));
      module.run([&](auto *call, auto *) { matmul.execute(call); });
      return module.counter("tuning_trials");
    }));
  for (auto &run : runs)
    CHECK(run.get() > 1);
  for (const int64_t rows : {40, 48, 56, 64})
    CHECK(contains(contentsOf(tuningFileIn(cache)), concat(rows, "x96x80")));
}

TEST(candidates, aCacheThatCannotBeWrittenIsOnlyAWarning) {
  const FreshCache cache;
  std::ofstream(cache.folder + "/tuning") << "a file is in the folder's way";
  const Matmul matmul(f32, 64, 96, 80);
  CHECK(runTuned(matmul) > 1);
  CHECK_EQUAL(runTuned(matmul), 0);
}

TEST(candidates, everyReluKeepsNan) {
  std::string losers;
  for (const int32_t type : {f32, f16, bf16})
    for (const Sizes &size :
         {Sizes{19, 23, 37}, Sizes{19, 24, 40}, Sizes{1, 24, 40},
          Sizes{64, 128, 256}, Sizes{19, 22, 36}, Sizes{130, 8, 520}})
      for (const bool transposed : {false, true}) {
        Matmul matmul(type, size[0], size[1], size[2]);
        if (transposed)
          matmul.input(role::b, type, {size[2], size[1]}, {{1, size[2]}});
        matmul.operands[role::a].set({}); // All NaN.
        matmul.attributes[MUBLASLTRT_ATTR_ACTIVATION] =
            MUBLASLTRT_ACTIVATION_RELU;
        Module module = matmul.module();
        std::string lost;
        for (int index = -1; index < candidatesOf(module); ++index) {
          succeed(mublasltrt_instance_select_algorithm(module.get(), 0, index));
          matmul.operands[role::d].fill(1);
          module.run([&](auto *call, auto *) { matmul.execute(call); });
          if (!std::isnan(matmul.operands[role::d].get()[0].real()))
            lost += concat(" ", index);
        }
        if (!lost.empty())
          losers += concat("\n", matmul.text(), "of ", candidatesOf(module),
                           " algorithms:", lost);
      }
  testContext = losers;
  CHECK(losers.empty());
}
