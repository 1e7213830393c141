// The routes that only a device takes, because they are faster there.
#include "support/files.h"
#include "support/matmul.h"

#include <filesystem>
#include <future>

using namespace mublasltrt;

namespace {

const bool onCuda = targetIs("cuda");

bool tookRoute(const Module &module, const std::string &route) {
  return contains(mublasltrt_instance_matmuls(module.get()), route);
}

void runOften(const Matmul &matmul, Module &module, void *stream = nullptr) {
  for (int round = 0; round < 3; ++round)
    matmul.runAndCheck(module, stream);
}

// Probabilities times values, with B and D as [batch, sequence, heads, width].
Matmul weighted(int32_t type, int64_t width, bool sharesHeads = false) {
  const int64_t batch = 3, heads = 5, rows = 16, keys = 24;
  const int64_t ofB = sharesHeads ? 1 : heads;
  Matmul matmul(type, rows, width, keys, {batch, heads});
  matmul.input(role::b, type, {batch, ofB, keys, width},
               {{keys * ofB * width, width, ofB * width, 1}});
  matmul.output(role::d, type, {batch, heads, rows, width},
                {{rows * heads * width, width, heads * width, 1}});
  return matmul;
}

Matmul oneRow(int32_t type, int64_t n, int64_t k) {
  Matmul matmul(type, 1, n, k);
  matmul.input(role::b, type, {n, k}, {{k + pick({0, 8}), 1}});
  matmul.attributes[MUBLASLTRT_ATTR_TRANSPOSE_B] = 1;
  return matmul;
}

bool usedOwnKernel(const Module &module) {
  const std::string json = mublasltrt_instance_matmuls(module.get());
  const int64_t selected = jsonInteger(json, "selected");
  return selected > 0 &&
         mublasltrt_instance_select_algorithm(module.get(), 0, selected + 1);
}

// Its B has gaps within the rows, so every plan copies it.
Matmul withCopiedB(bool frozen) {
  Matmul matmul(f32, 8, 16, 24);
  matmul.input(role::b, f32, {24, 16}, {{32, 2}});
  matmul.attributes[MUBLASLTRT_ATTR_FROZEN_B] = frozen;
  return matmul;
}

} // namespace

TEST(routes, headsAreOneCallWithNoCopy) {
  for (const int32_t type : {f16, bf16, f32, f64, +MUBLASLTRT_C64})
    for (const bool sharesHeads : {false, true}) {
      Matmul matmul = weighted(type, 8, sharesHeads);
      if (sharesHeads)
        matmul.operands[role::c] = matmul.operands[role::d].randomize();
      const Module module = matmul.check();
      CHECK_EQUAL(tookRoute(module, "pointer tables"), onCuda);
      CHECK(!onCuda || (module.counter("gemm_calls") == 1 &&
                        module.counter("copies") == 0));
    }
}

TEST(routes, misalignedHeadsAndEpiloguesTakeNoTables) {
  CHECK(!tookRoute(weighted(bf16, 6).check(), "pointer tables"));
  Matmul matmul = weighted(f32, 8);
  matmul.attributes[MUBLASLTRT_ATTR_ACTIVATION] = MUBLASLTRT_ACTIVATION_RELU;
  CHECK(!tookRoute(matmul.check(), "pointer tables"));
}

TEST(routes, eachGraphHasItsOwnTables) {
  Matmul first = weighted(f32, 8), second = weighted(f32, 8);
  Module module([&](auto *instance) { first.describe(instance); },
                MUBLASLTRT_MODULE_REPLAYABLE);
  for (int round = 0; round < 8; ++round) {
    Matmul &matmul = round % 2 ? first : second;
    matmul.operands[role::a].randomize();
    module.run([&](auto *call, auto *) { matmul.execute(call); },
               {matmul.operands[role::a].array});
    matmul.compare(matmul.expected());
  }
  CHECK_EQUAL(module.counter("graph_captures"), 2);
}

TEST(routes, theCallersGraphKeepsItsTables) {
  Matmul matmul = weighted(f32, 8);
  Module module = matmul.module();
  const Handle stream = newStream();
  CHECK(gpu().beginCapture(stream.get()));
  module.run([&](auto *call, auto *) { matmul.execute(call); }, {}, {},
             stream.get(), /*wait=*/false);
  const Handle graph = gpu().endCapture(stream.get());
  for (int round = 0; round < 2; ++round) {
    weighted(f32, 8).runAndCheck(module);
    matmul.operands[role::a].randomize();
    gpu().launchGraph(graph.get(), stream.get());
    succeed(mublasltrt_synchronize(nullptr, 0, stream.get()));
    matmul.compare(matmul.expected());
  }
}

TEST(routes, aShortProductOfManyTilesTakesNoWorkspace) {
  if (!onCuda)
    return;
  Matmul matmul(bf16, 128, 128, 32, {300});
  matmul.operands[role::a].fill(0.5);
  matmul.operands[role::b].fill(1);
  Module module = matmul.module();
  module.run([&](auto *call, auto *) { matmul.execute(call); });
  checkClose(matmul.operands[role::d].get(), Values(300 * 128 * 128, 16));
  CHECK_EQUAL(module.counter("scratch_bytes"), 0);
}

TEST(routes, oneRowHasAKernelOfItsOwn) {
  for (int index = 0; index < (onCuda ? 200 : 10); ++index) {
    const int32_t type = pick({f32, f16, bf16}), result = pick({type, f32});
    const int64_t n = pick({1, 7, 64, 300}), k = pick({8, 40, 264, 2056});
    Matmul matmul = oneRow(type, n, k);
    matmul.output(role::d, result, {1, n});
    if (pick({0, 1}))
      matmul.input(role::bias, result, {n});
    if (pick({0, 1}))
      matmul.operands[role::c] = pick({0, 1})
                                     ? matmul.operands[role::d].randomize()
                                     : Tensor(result, {1, n}).randomize();
    matmul.alpha = pick({1, -2});
    matmul.beta = pick({1, 0, 2});
    // Errors are relative to the largest result, which must not be GELU's tail.
    matmul.attributes[MUBLASLTRT_ATTR_ACTIVATION] =
        pick({MUBLASLTRT_ACTIVATION_NONE, MUBLASLTRT_ACTIVATION_RELU,
              n < 64 ? MUBLASLTRT_ACTIVATION_NONE
                     : MUBLASLTRT_ACTIVATION_GELU_TANH});
    const Module module = matmul.check();
    // With one column, B may be described as a row.
    CHECK(n == 1 || usedOwnKernel(module) == onCuda);
  }
}

TEST(routes, aChoiceStoredWithoutThatKernelStillHolds) {
  if (!onCuda)
    return;
  const FreshCache cache;
  const Matmul matmul = oneRow(bf16, 64, 256);
  Module tuned = matmul.module();
  succeed(mublasltrt_instance_set_option(tuned.get(),
                                         MUBLASLTRT_OPTION_AUTOTUNE, 1));
  matmul.runAndCheck(tuned);
  std::string body;
  const FreshCache earlier;
  for (const auto &file :
       std::filesystem::directory_iterator(cache.folder + "/tuning"))
    if (file.path().extension() == ".txt") {
      body = readFile(file.path()).value();
      body.erase(body.rfind(' ', body.rfind(' ', body.rfind("\nend ")) - 1));
      body += concat(" 0 ", tuned.counter("tuning_trials") - 1, "\n");
      CHECK(replaceFile(cachePath("tuning/" + file.path().filename().string()),
                        concat(body, "end ", digest(body), "\n")));
    }
  CHECK_EQUAL(jsonInteger(mublasltrt_instance_matmuls(matmul.check().get()),
                          "selected"),
              0);
}

TEST(routes, oneRowKeepsNaNThroughRelu) {
  Matmul matmul = oneRow(bf16, 16, 32);
  matmul.operands[role::a].fill(NAN);
  matmul.attributes[MUBLASLTRT_ATTR_ACTIVATION] = MUBLASLTRT_ACTIVATION_RELU;
  Module module = matmul.module();
  matmul.operands[role::d].fill(0);
  module.run([&](auto *call, auto *) { matmul.execute(call); });
  for (const Value value : matmul.operands[role::d].get())
    CHECK(std::isnan(value.real()));
}

TEST(routes, otherRowsAreLeftToTheLibrary) {
  CHECK(!usedOwnKernel(oneRow(bf16, 64, 36).check()));
  CHECK(!usedOwnKernel(oneRow(f64, 64, 32).check()));
  CHECK(!usedOwnKernel(Matmul(bf16, 1, 64, 32).check()));
}

TEST(routes, aLargeF64EpilogueIsAKernel) {
  if (!onCuda)
    return;
  for (const Sizes &batch : {Sizes{}, Sizes{2}}) {
    const int64_t m = 1022, n = 259, k = 256, entries = countOf(batch);
    Matmul matmul(f64, m, n, k, batch);
    matmul.operands[role::a].fill(0.5);
    matmul.operands[role::b].fill(1);
    Sizes sizes = batch;
    sizes.push_back(n);
    Values bias(entries * n), expected;
    for (size_t at = 0; at < bias.size(); ++at)
      bias[at] = at % 3 ? at : -1000.0;
    matmul.output(role::bias, f64, sizes).set(bias);
    matmul.attributes[MUBLASLTRT_ATTR_ACTIVATION] = MUBLASLTRT_ACTIVATION_RELU;
    for (int64_t at = 0; at < entries * m * n; ++at)
      expected.push_back(
          std::max(0.0, k / 2 + bias[at / (m * n) * n + at % n].real()));
    Module module = matmul.module();
    module.run([&](auto *call, auto *) { matmul.execute(call); });
    checkClose(matmul.operands[role::d].get(), expected);
    CHECK(tookRoute(module, "epilogue in a kernel"));
  }
  Matmul small(f64, 16, 24, 256);
  small.input(role::bias, f64, {24});
  CHECK(tookRoute(small.check(), "direct"));
}

TEST(routes, onlyAFrozenBIsCopiedOnce) {
  for (const bool frozen : {true, false}) {
    Matmul matmul = withCopiedB(frozen);
    Module module = matmul.module();
    runOften(matmul, module);
    runOften(matmul, module, newStream().get());
    CHECK_EQUAL(module.counter("copies"), frozen ? 1 : 6);
  }
}

TEST(routes, aFrozenBAtAnotherAddressIsCopiedAfresh) {
  std::vector<Matmul> matmuls;
  Module module = withCopiedB(true).module();
  for (int count = 0; count < 6; ++count)
    runOften(matmuls.emplace_back(withCopiedB(true)), module);
  // Only the first four are kept.
  CHECK_EQUAL(module.counter("copies"), 4 + 2 * 3);
}

TEST(routes, whatAFailedCallPreparedIsNotTrusted) {
  const Matmul matmul = withCopiedB(true);
  Module module = matmul.module();
  failureOf(MUBLASLTRT_CHECK_FAILED, [&] {
    module.run([&](auto *call, auto *) {
      matmul.execute(call);
      mublasltrt_call_fail(call, "no");
    });
  });
  runOften(matmul, module);
  CHECK_EQUAL(module.counter("copies"), 2);
}

TEST(routes, aCapturedFirstCallKeepsNothing) {
  const Matmul matmul = withCopiedB(true);
  Module module = matmul.module();
  const Handle stream = newStream();
  CHECK(gpu().beginCapture(stream.get()));
  module.run([&](auto *call, auto *) { matmul.execute(call); }, {}, {},
             stream.get(), /*wait=*/false);
  const Handle graph = gpu().endCapture(stream.get());
  runOften(matmul, module);
  Tensor(matmul.operands.at(role::d)).fill(0);
  gpu().launchGraph(graph.get(), stream.get());
  succeed(mublasltrt_synchronize(nullptr, 0, stream.get()));
  matmul.compare(matmul.expected());
}

TEST(routes, aBufferIsNotSharedWhileItIsBeingFilled) {
  Module module;
  const Tensor source(f32, {4});
  int32_t first = 0, again = 1, meanwhile = 0, later = 1, inScratch = 0;
  const auto ask = [&](int32_t *answer) {
    return [&, answer](mublasltrt_call *call, const Array *) {
      mublasltrt_prepared(call, 0, &source.array, 1, 16, answer);
    };
  };
  module.run([&](auto *call, auto *) {
    ask (&first)(call, nullptr);
    ask (&again)(call, nullptr);
    std::async(std::launch::async, [&] { module.run(ask(&meanwhile)); }).get();
  });
  module.run(ask(&later));
  CHECK(first && !again && meanwhile && !later);
  for (int round = 0; round < 3; ++round) {
    module.run([&](auto *call, auto *) {
      Array passing = source.array;
      passing.data = mublasltrt_scratch(call, 16);
      mublasltrt_prepared(call, 1, &passing, 1, 16, &inScratch);
    });
    CHECK(inScratch);
  }
}
