// What the runtime keeps between calls, and when it lets go of it.
#include "support/matmul.h"

#include <thread>

using namespace mublasltrt;

namespace {

constexpr int64_t megabyte = 1 << 20;

int64_t released() {
  int64_t bytes = -1;
  succeed(mublasltrt_release_memory(&bytes));
  return bytes;
}

void takeMegabyte(mublasltrt_call *call, const Array *) {
  mublasltrt_scratch(call, megabyte);
}

// A call within a call needs an arena of its own, as one on another thread
// does.
void useTwoArenas(Module &module) {
  module.run([&](auto *call, auto *) {
    takeMegabyte(call, nullptr);
    module.run(takeMegabyte);
  });
}

// The address of a buffer that holds `contents`, made from `source`.
void *prepared(Module &module, const Tensor &source,
               const std::vector<char> &contents) {
  void *data = nullptr;
  for (int run = 0; run < 2; ++run)
    module.run([&](auto *call, auto *) {
      int32_t needsFilling = 0;
      data = mublasltrt_prepared(call, 0, &source.array, 1, contents.size(),
                                 &needsFilling);
      if (needsFilling)
        mublasltrt_memory_upload(nullptr, 0, data, contents.data(),
                                 contents.size(), nullptr);
    });
  std::vector<char> found(contents.size());
  succeed(mublasltrt_memory_download(nullptr, 0, found.data(), data,
                                     found.size(), nullptr));
  CHECK(found == contents);
  return data;
}

} // namespace

TEST(memory, releasingFreesIdleArenasAndNoOthers) {
  Module module;
  useTwoArenas(module);
  CHECK_EQUAL(released(), 2 * megabyte);
  CHECK_EQUAL(released(), 0);
  module.run(takeMegabyte);
  int64_t duringACall = -1;
  module.run([&](auto *, auto *) { duringACall = released(); });
  CHECK_EQUAL(duringACall, 0);
  succeed(mublasltrt_release_memory(nullptr));
  CHECK_EQUAL(released(), 0);
}

TEST(memory, callsAndGraphsWorkAfterARelease) {
  Matmul matmul(f32, 8, 16, 24);
  matmul.input(role::b, f32, {24, 16}, {{32, 2}});
  Module module([&](auto *instance) { matmul.describe(instance); },
                MUBLASLTRT_MODULE_REPLAYABLE);
  for (int run = 1; run <= 12; ++run) {
    matmul.operands[role::b].randomize();
    matmul.runAndCheck(module);
    CHECK(run % 4 || released() > 0);
  }
}

TEST(memory, anArenaIsFreedAfter4096CallsWithoutIt) {
  Module module;
  for (const int calls : {4095, 4096}) {
    useTwoArenas(module);
    for (int call = 1; call < calls; ++call)
      module.run(takeMegabyte);
    CHECK_EQUAL(released(), (calls < 4096 ? 2 : 1) * megabyte);
  }
}

TEST(memory, aCallThatNeedsOver4MiBBorrowsAllOfIt) {
  const Tensor block(f32, {2 * megabyte});
  for (const int64_t bytes : {4 * megabyte, 4 * megabyte + 1}) {
    Module module;
    int loans = 0;
    module.lend = [&](int64_t) { return ++loans, block.array.data; };
    released();
    for (int run = 0; run < 3; ++run)
      module.run([&](auto *call, auto *) { mublasltrt_scratch(call, bytes); });
    const bool isKept = bytes == 4 * megabyte;
    CHECK_EQUAL(loans, isKept ? 1 : 3);
    CHECK_EQUAL(released(), isKept ? bytes : 0);
  }
}

TEST(memory, anAllocatorsFailureIsTheCalls) {
  Module module;
  released();
  module.lend = [](int64_t) { return nullptr; };
  CHECK(contains(
      failureOf(MUBLASLTRT_OUT_OF_MEMORY, [&] { module.run(takeMegabyte); }),
      "1048576 bytes of scratch memory"));
  const Tensor block(f32, {megabyte});
  module.lend = [&](int64_t) {
    return static_cast<char *>(block.array.data) + 128;
  };
  CHECK(contains(
      failureOf(MUBLASLTRT_INVALID_ARGUMENT, [&] { module.run(takeMegabyte); }),
      "not aligned to 256"));
  module.lend = nullptr;
  module.run(takeMegabyte);
}

TEST(memory, aThreadThatEndsLeavesOneArenaOnTheCpu) {
  Module module;
  std::thread([&] { useTwoArenas(module); }).join();
  CHECK_EQUAL(released(), (onDevice() ? 2 : 1) * megabyte);
}

TEST(memory, shortLivedStreamsLeaveFewArenas) {
  Module module;
  for (int count = 0; count < 16; ++count)
    module.run(takeMegabyte, {}, {}, newStream().get());
  // The test SDK says at first of every event that it has not finished.
  CHECK(released() <= 6 * megabyte);
}

TEST(memory, streamsThatComeBackKeepArenasOfTheirOwn) {
  Module module;
  std::vector<Handle> streams;
  for (int count = 0; count < 6; ++count)
    streams.push_back(newStream());
  int64_t allocations = 0;
  for (int round = 0; round < 3; ++round) {
    allocations = module.counter("scratch_allocations");
    for (const Handle &stream : streams)
      module.run(takeMegabyte, {}, {}, stream.get());
  }
  CHECK_EQUAL(module.counter("scratch_allocations"), allocations);
  CHECK_EQUAL(released(), (onDevice() ? 6 : 1) * megabyte);
}

TEST(memory, instancesShareAPreparedBufferOnlyIfItsBytesAgree) {
  const Tensor source(f32, {4});
  for (const int64_t bytes : {4 * megabyte, 4 * megabyte + 1}) {
    std::vector<char> contents(bytes, 7);
    Module second, third;
    void *shared = nullptr;
    {
      Module first;
      shared = prepared(first, source, contents);
      CHECK(prepared(second, source, contents) == shared);
    }
    CHECK(prepared(second, source, contents) == shared);
    contents.back() = 8;
    CHECK(prepared(third, source, contents) != shared);
  }
}

TEST(memory, aNewInstanceSeesAFrozenBThatHasChanged) {
  Matmul matmul(f32, 200, 100, 56);
  matmul.attributes[MUBLASLTRT_ATTR_FROZEN_B] = 1;
  if (onDevice())
    matmul.input(role::b, f32, {56, 100}, {{200, 2}});
  const Module first = matmul.check(), second = matmul.check();
  Values weights = matmul.operands[role::b].get();
  weights.back() += 4;
  matmul.operands[role::b].set(weights);
  matmul.check();
}
