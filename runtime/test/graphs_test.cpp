// Replay as a graph, and capture in the caller's graph. For devices only.
#include "backends/kernel_tools.h"
#include "support/matmul.h"

#include <filesystem>
#include <map>

using namespace mublasltrt;

namespace {

constexpr int32_t replayable =
    MUBLASLTRT_MODULE_REPLAYABLE | MUBLASLTRT_MODULE_READS_ARGUMENTS_ONLY;
constexpr int64_t side = 16;

// result = (x + steps * addend) @ identity, for an x that is not negative.
struct Chain {
  explicit Chain(int steps, int32_t flags = replayable)
      : steps(steps),
        module([&](auto *instance) { describe(instance); }, flags) {
    Values diagonal(side * side);
    for (int index = 0; index < side; ++index)
      diagonal[index * (side + 1)] = 1;
    identity.set(diagonal);
  }

  static void describe(mublasltrt_instance *instance) {
    mublasltrt_matmul_create(instance, 0, "");
    mublasltrt_kernel_source(instance, R"(
      extern "C" __global__ void first(float *in, float *out, long long addend, int *check) {
        if (in[threadIdx.x] < 0) *check = 1;
        out[threadIdx.x] = in[threadIdx.x] + addend;
      }
      extern "C" __global__ void next(float *in, float *out, long long addend, int *) {
        out[threadIdx.x] = in[threadIdx.x] + addend;
      })");
    mublasltrt_kernel_create(instance, 0, "first", nullptr, "x is negative\n");
    mublasltrt_kernel_create(instance, 1, "next", nullptr, "");
  }

  void entry(mublasltrt_call *call, const Array *arguments) const {
    Array operands[] = {arguments[0], arguments[1], arguments[0]};
    if (moreScratch)
      mublasltrt_scratch(call, moreScratch);
    for (int step = 0; step < steps; ++step) {
      void *out = mublasltrt_scratch(call, side * side * 4);
      const int64_t words[] = {int64_t(addressOf(operands[0].data)),
                               int64_t(addressOf(out)),
                               *static_cast<int64_t *>(arguments[2].data)};
      mublasltrt_launch(call, step > 0, 1, side * side, words, 3, 3, 0);
      operands[0].data = out;
    }
    if (float value; reads)
      mublasltrt_read(call, operands[0].data, &value, 4);
    operands[2].data = mublasltrt_result(call, 0, &operands[2]);
    mublasltrt_matmul(call, 0, 0b1011, operands);
  }

  void run(const Tensor &x, const Tensor &result, int64_t addend = 1,
           void *stream = nullptr, bool wait = true) {
    module.run([&](auto *call, auto *arguments) { entry(call, arguments); },
               {x.array, identity.array, {&addend, MUBLASLTRT_I64, 0, {}, {}}},
               {result}, stream, wait);
  }

  void check(Tensor &x, const Tensor &result, int start, int64_t addend = 1) {
    run(x.fill(start), result, addend);
    checkClose(result.get(), Values(side * side, start + steps * addend));
  }

  static Tensor square() { return Tensor(f32, {side, side}); }

  int steps;
  bool reads = false;
  int64_t moreScratch = 0;
  Tensor identity = square(), x = square(), result = square();
  Module module;
};

// A chain that needs too much scratch memory to keep it.
struct BorrowingChain : Chain {
  explicit BorrowingChain(int steps) : Chain(steps) {
    moreScratch = 5 << 20;
    module.lend = [this](int64_t bytes) {
      Handle &block = blocks[{place, ++loans, bytes}];
      if (!block)
        block = Handle(
            mublasltrt_memory_allocate(nullptr, 0, bytes),
            [](void *data) { mublasltrt_memory_free(nullptr, 0, data); });
      lastSum = static_cast<char *>(block.get()) + bytes - sizeof(float);
      return block.get();
    };
  }

  // Lends the memory that `at` stands for, and sees that the call used it.
  void checkAt(int at) {
    place = at;
    loans = 0;
    check(x, result, ++calls);
    float sum = 0;
    succeed(mublasltrt_memory_download(nullptr, 0, &sum, lastSum, 4, nullptr));
    CHECK_EQUAL(sum, calls + steps);
  }

  int place = 0, loans = 0, calls = 0;
  const void *lastSum = nullptr;
  std::map<std::tuple<int, int, int64_t>, Handle> blocks;
};

} // namespace

TEST(graphs, eachBorrowedArenaThatComesBackGetsAGraph) {
  BorrowingChain chain(2);
  for (int round = 0; round < 12; ++round) {
    chain.checkAt(round % 2);
    CHECK(round == 0 || chain.loans == 1);
  }
  CHECK_EQUAL(chain.module.counter("graph_captures"), 2);
  CHECK_EQUAL(chain.module.counter("graph_replays"), 9);
  CHECK_EQUAL(chain.module.counter("scratch_allocations"), 0);
}

TEST(graphs, aCallBorrowsOnceWithoutGraphsToo) {
  BorrowingChain chain(2);
  succeed(mublasltrt_instance_set_option(chain.module.get(),
                                         MUBLASLTRT_OPTION_GRAPHS, 0));
  for (int round = 0; round < 4; ++round)
    chain.checkAt(0);
  CHECK_EQUAL(chain.loans, 1);
  CHECK_EQUAL(chain.module.counter("graph_captures"), 0);
}

TEST(graphs, aBorrowedArenaThatKeepsMovingIsSeldomCaptured) {
  BorrowingChain chain(1);
  for (int round = 0; round < 60; ++round)
    chain.checkAt(round / 3);
  const int64_t captures = chain.module.counter("graph_captures");
  CHECK(captures <= 7);
  for (int round = 0; round < 20; ++round)
    chain.checkAt(100);
  CHECK_EQUAL(chain.module.counter("graph_captures"), captures + 1);
}

TEST(graphs, movingAddressesAreStagedInABorrowedArena) {
  BorrowingChain chain(10);
  std::vector<Tensor> kept;
  for (int round = 0; round < 12; ++round) {
    kept.insert(kept.end(), {Chain::square(), Chain::square()});
    chain.loans = 0;
    chain.check(kept[2 * round], kept[2 * round + 1], round);
  }
  CHECK_EQUAL(chain.loans, 1);
  CHECK_EQUAL(chain.module.counter("graph_captures"), 1);
  CHECK_EQUAL(chain.module.counter("graph_replays"), 8);
}

TEST(graphs, theCallersGraphBorrowsOnlyIfAskedTo) {
  for (const bool lendsToGraphs : {false, true}) {
    BorrowingChain chain(2);
    chain.module.lendsToGraphs = lendsToGraphs;
    const Handle stream = newStream();
    CHECK(gpu().beginCapture(stream.get()));
    for (int run = 0; run < 2; ++run) {
      chain.loans = 0;
      chain.run(chain.x, chain.result, 1, stream.get(), /*wait=*/false);
      CHECK((chain.loans > 0) == lendsToGraphs);
    }
    const Handle graph = gpu().endCapture(stream.get());
    chain.x.fill(5);
    gpu().launchGraph(graph.get(), stream.get());
    succeed(mublasltrt_synchronize(nullptr, 0, stream.get()));
    checkClose(chain.result.get(), Values(side * side, 7));
  }
}

TEST(graphs, repeatedAddressesAreReplayed) {
  Chain chain(2);
  for (int round = 0; round < 6; ++round)
    chain.check(chain.x, chain.result, round);
  CHECK_EQUAL(chain.module.counter("graph_captures"), 1);
  CHECK_EQUAL(chain.module.counter("graph_replays"), 5);
  CHECK_EQUAL(chain.module.counter("kernel_launches"), 12);
  CHECK_EQUAL(chain.module.counter("copies"), 0);
}

TEST(graphs, addressesThatKeepMovingAreStaged) {
  for (const int32_t flags : {replayable, +MUBLASLTRT_MODULE_REPLAYABLE}) {
    Chain chain(10, flags);
    std::vector<Tensor> kept;
    for (int round = 0; round < 12; ++round) {
      kept.insert(kept.end(), {Chain::square(), Chain::square()});
      chain.check(kept[2 * round], kept[2 * round + 1], round);
    }
    CHECK_EQUAL(chain.module.counter("graph_captures"), flags == replayable);
    CHECK_EQUAL(chain.module.counter("graph_replays"),
                flags == replayable ? 10 : 0);
  }
}

TEST(graphs, aScalarIsNotBakedIn) {
  Chain chain(2);
  for (const int64_t addend : {1, 1, 1, 2, 2, 1, 2})
    chain.check(chain.x, chain.result, 0, addend);
  CHECK_EQUAL(chain.module.counter("graph_captures"), 2);
}

TEST(graphs, programsThatNeverComeBackStopBeingCaptured) {
  Chain chain(1);
  for (int64_t addend = 0; addend < 200; ++addend)
    for (int run = 0; run < 2; ++run)
      chain.run(chain.x.fill(0), chain.result, addend);
  CHECK_EQUAL(chain.module.counter("graph_captures"), 64);
}

TEST(graphs, aGraphSurvivesTheArenasGrowth) {
  Chain chain(2);
  Module hungry;
  for (int round = 0; round < 6; ++round) {
    chain.check(chain.x, chain.result, round);
    if (round % 2)
      hungry.run(
          [&](auto *call, auto *) { mublasltrt_scratch(call, 4096 << round); });
  }
}

TEST(graphs, aReplayedCheckStillFails) {
  Chain chain(3);
  for (int round = 0; round < 3; ++round)
    chain.check(chain.x, chain.result, round);
  for (int round = 0; round < 20; ++round) {
    CHECK(failureOf(MUBLASLTRT_CHECK_FAILED, [&] {
            chain.run(chain.x.fill(-1), chain.result);
          }) == "x is negative");
    chain.check(chain.x, chain.result, round);
  }
  CHECK_EQUAL(chain.module.counter("graph_replays"), 42);
}

TEST(graphs, whatCannotGainIsLaunchedDirectly) {
  Chain oneGemm(0), reading(2), switchedOff(2), notReplayable(2, 0);
  reading.reads = true;
  succeed(mublasltrt_instance_set_option(switchedOff.module.get(),
                                         MUBLASLTRT_OPTION_GRAPHS, 0));
  for (Chain *chain : {&oneGemm, &reading, &switchedOff, &notReplayable}) {
    for (int round = 0; round < 4; ++round)
      chain->check(chain->x, chain->result, round);
    CHECK_EQUAL(chain->module.counter("graph_captures"), 0);
  }
}

TEST(graphs, theCallerCanCaptureAFirstCall) {
  Chain chain(3);
  const Handle stream = newStream();
  CHECK(gpu().beginCapture(stream.get()));
  chain.run(chain.x, chain.result, 1, stream.get(), /*wait=*/false);
  const Handle graph = gpu().endCapture(stream.get());
  CHECK(graph);
  Tensor otherX = Chain::square();
  for (int round = 0; round < 3; ++round) {
    chain.check(otherX, Chain::square(), 50);
    chain.x.fill(round);
    gpu().launchGraph(graph.get(), stream.get());
    succeed(mublasltrt_synchronize(nullptr, 0, stream.get()));
    checkClose(chain.result.get(), Values(side * side, round + 3));
  }
}

TEST(graphs, theCallerCanCollectTheChecksOfItsGraph) {
  Chain first(2), second(2), unchecked(0);
  const Handle stream = newStream();
  int64_t checks = -1;
  const auto ask = [&] {
    succeed(mublasltrt_captured_checks(nullptr, 0, stream.get(), &checks));
  };
  CHECK(contains(failureOf(MUBLASLTRT_INVALID_ARGUMENT, ask), "not being"));
  CHECK(gpu().beginCapture(stream.get()));
  for (Chain *chain : {&unchecked, &first, &second}) {
    chain->run(chain->x, chain->result, 1, stream.get(), /*wait=*/false);
    ask();
    CHECK((checks == 0) == (chain == &unchecked));
  }
  const Handle graph = gpu().endCapture(stream.get());
  const auto replay = [&](int firstX, int secondX) {
    first.x.fill(firstX);
    second.x.fill(secondX);
    gpu().launchGraph(graph.get(), stream.get());
    succeed(mublasltrt_collect_checks(nullptr, 0, stream.get(), checks));
  };
  for (const int firstX : {-1, 1}) {
    CHECK(failureOf(MUBLASLTRT_CHECK_FAILED, [&] { replay(firstX, -1); }) ==
          "x is negative");
    replay(3, 5);
    checkClose(first.result.get(), Values(side * side, 5));
    checkClose(second.result.get(), Values(side * side, 7));
  }
}

TEST(graphs, watchedChecksAreCollectedFromEachGraphOnAnyStream) {
  Chain first(2), second(2);
  first.check(first.x, first.result, 1);
  const Handle streams[] = {newStream(), newStream()};
  void *capturing = streams[0].get();
  Handle graphs[2];
  int64_t checks[2];
  for (int index = 0; index < 2; ++index) {
    CHECK(gpu().beginCapture(capturing));
    succeed(mublasltrt_watch_checks(nullptr, 0, capturing));
    for (Chain *chain : {&first, &second, &first})
      chain->run(chain->x, chain->result, 1, capturing, /*wait=*/false);
    succeed(mublasltrt_captured_checks(nullptr, 0, capturing, &checks[index]));
    graphs[index] = gpu().endCapture(capturing);
  }
  for (int round = 0; round < 4; ++round) {
    void *stream = streams[round / 2].get();
    const auto replay = [&](int firstX, int secondX) {
      succeed(mublasltrt_synchronize(nullptr, 0, stream));
      first.x.fill(firstX);
      second.x.fill(secondX);
      gpu().launchGraph(graphs[round % 2].get(), stream);
      succeed(mublasltrt_collect_checks(nullptr, 0, stream, checks[round % 2]));
    };
    failureOf(MUBLASLTRT_CHECK_FAILED, [&] { replay(-1, 1); });
    failureOf(MUBLASLTRT_CHECK_FAILED, [&] { replay(1, -1); });
    replay(round, 5);
    succeed(mublasltrt_synchronize(nullptr, 0, stream));
    checkClose(first.result.get(), Values(side * side, round + 2));
  }
}

TEST(graphs, theCallersGraphOutlastsTheInstanceAndItsPlans) {
  std::optional<Chain> chain(3);
  const Tensor result = chain->result, identity = chain->identity;
  Tensor x = chain->x;
  const Handle stream = newStream();
  CHECK(!mublasltrt_instance_is_captured(chain->module.get()));
  CHECK(gpu().beginCapture(stream.get()));
  chain->run(x, result, 1, stream.get(), /*wait=*/false);
  const Handle graph = gpu().endCapture(stream.get());
  CHECK(mublasltrt_instance_is_captured(chain->module.get()));
  chain.reset();
  mublasltrt_plan_cache_clear();
  x.fill(5);
  gpu().launchGraph(graph.get(), stream.get());
  succeed(mublasltrt_synchronize(nullptr, 0, stream.get()));
  checkClose(result.get(), Values(side * side, 8));
}

TEST(graphs, theCallersGraphKeepsPreparedWeights) {
  Matmul matmul(f32, 8, 8, 8);
  matmul.input(role::b, f32, {8, 8}, {{16, 2}});
  matmul.attributes[MUBLASLTRT_ATTR_FROZEN_B] = 1;
  std::optional<Module> module = matmul.check();
  const Handle stream = newStream();
  CHECK(gpu().beginCapture(stream.get()));
  module->run([&](auto *call, auto *) { matmul.execute(call); }, {}, {},
              stream.get(), /*wait=*/false);
  const Handle graph = gpu().endCapture(stream.get());
  CHECK_EQUAL(module->counter("copies"), 1);
  module.reset();
  matmul.operands[role::a].randomize();
  gpu().launchGraph(graph.get(), stream.get());
  succeed(mublasltrt_synchronize(nullptr, 0, stream.get()));
  matmul.compare(matmul.expected());
}

TEST(graphs, aReplayedGraphOutlastsItsPlansAndTheirRebinding) {
  Matmul first(f32, 3, 4, 5);
  first.input(role::bias, f32, {4});
  Matmul second = first;
  second.input(role::bias, f32, {4});
  second.output(role::d, f32, {3, 4});
  const Module keepsTheArenas; // Freeing them would wait for the device.
  std::optional<Module> module =
      Module([&](auto *instance) { first.describe(instance); }, replayable);
  for (int run = 0; run < 4; ++run)
    module->run(
        [&](auto *call, auto *) {
          first.execute(call);
          second.execute(call);
        },
        {}, {}, nullptr, /*wait=*/run < 3);
  CHECK_EQUAL(module->counter("graph_replays"), 3);
  module.reset();
  mublasltrt_plan_cache_clear();
  succeed(mublasltrt_synchronize(nullptr, 0, nullptr));
  first.compare(first.expected());
  second.compare(second.expected());
}

TEST(graphs, aGpuThatNvrtcDoesNotKnowGetsPtx) {
  const auto outputFor = [](int device, bool forcePtx = false) {
    const NvrtcOutput output =
        chooseNvrtcOutput(device, {75, 80, 90, 120}, forcePtx);
    return output.format + " " + output.architecture;
  };
  CHECK(outputFor(90) == "CUBIN sm_90a");
  CHECK(outputFor(80) == "CUBIN sm_80");
  CHECK(outputFor(90, /*forcePtx=*/true) == "PTX compute_90");
  CHECK(outputFor(103) == "PTX compute_90");
  CHECK(outputFor(130) == "PTX compute_120");
  CHECK(contains(failureOf(MUBLASLTRT_UNAVAILABLE, [&] { outputFor(70); }),
                 "sm_70, which is older"));
}

TEST(graphs, aFunctionThatWaitsRefusesCapture) {
  Chain chain(1);
  chain.reads = true;
  const Handle stream = newStream();
  CHECK(gpu().beginCapture(stream.get()));
  const std::string message = failureOf(MUBLASLTRT_NOT_SUPPORTED, [&] {
    chain.run(chain.x, chain.result, 1, stream.get(), /*wait=*/false);
  });
  CHECK(gpu().endCapture(stream.get()));
  CHECK(contains(message, "cannot be captured"));
}

TEST(graphs, aFunctionCanAskWhetherItMayWait) {
  Chain chain(1);
  const Handle stream = newStream();
  const auto mayWait = [&] {
    int32_t answer = -1;
    chain.module.run(
        [&](auto *call, auto *) { answer = mublasltrt_may_wait(call); }, {}, {},
        stream.get(), /*wait=*/false);
    return answer;
  };
  CHECK(mayWait() == 1);
  CHECK(gpu().beginCapture(stream.get()));
  const int32_t inCapture = mayWait();
  gpu().endCapture(stream.get());
  CHECK(inCapture == 0);
}

TEST(graphs, aDamagedKernelFileIsCompiledAgain) {
  const FreshCache cache;
  Chain first(1);
  const auto file =
      std::filesystem::directory_iterator(cache.folder + "/kernels")->path();
  const auto size = std::filesystem::file_size(file);
  std::filesystem::resize_file(file, size - 1);
  Chain second(1);
  second.check(second.x, second.result, 4);
  CHECK_EQUAL(std::filesystem::file_size(file), size);
}

TEST(graphs, aSourceThatDoesNotCompileShowsTheLog) {
  const std::string message = failureOf(MUBLASLTRT_LIBRARY_FAILURE, [] {
    Module([](auto *instance) {
      mublasltrt_kernel_source(instance, "no_such_type x;");
      mublasltrt_kernel_create(instance, 0, "x", nullptr, "");
    });
  });
  CHECK(contains(message, "no_such_type"));
}
