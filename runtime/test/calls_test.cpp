// Instances, arguments, results, memory and kernels.
#include "support/matmul.h"

#include <sys/wait.h>
#include <unistd.h>

using namespace mublasltrt;

namespace {

int32_t countUpOnHost(const int64_t *words, int64_t begin, int64_t end) {
  for (int64_t item = begin; item < end; ++item)
    reinterpret_cast<float *>(words[0])[item] = item;
  return end > words[1] ? 2 : 0;
}

Module countingModule() {
  return Module([](mublasltrt_instance *instance) {
    mublasltrt_kernel_source(instance, R"(
      extern "C" __global__ void count_up(float *out, long long limit, int *check) {
        out[blockIdx.x] = blockIdx.x;
        if (blockIdx.x >= limit) *check = 2;
      })");
    mublasltrt_kernel_create(instance, 0, "count_up",
                             onDevice() ? nullptr : countUpOnHost,
                             "unused\nan item is over the limit\n");
  });
}

void countUp(Module &module, const Tensor &out, int64_t limit) {
  module.run([&](mublasltrt_call *call, const Array *) {
    const int64_t words[] = {int64_t(addressOf(out.array.data)), limit};
    mublasltrt_launch(call, 0, out.sizes[0], 1, words, 2, 1, 4 * out.sizes[0]);
  });
}

mublasltrt_status describeNothing(mublasltrt_instance *) {
  return MUBLASLTRT_OK;
}

} // namespace

TEST(calls, unknownTargetsAndDevicesAreNamed) {
  CHECK(mublasltrt_target_check("tpu") == MUBLASLTRT_INVALID_ARGUMENT);
  CHECK(contains(mublasltrt_last_error(), "unknown target 'tpu'"));
  CHECK(contains(mublasltrt_target_info(nullptr, 0), "\"available\": true"));
  CHECK(contains(mublasltrt_target_info(nullptr, 99), "\"available\": false"));
}

TEST(calls, aDeviceReportsItsSharedMemory) {
  CHECK_EQUAL(jsonInteger(mublasltrt_target_info(nullptr, 0), "shared_memory"),
              targetIs("cuda")   ? 48 << 10
              : targetIs("musa") ? 28 << 10
                                 : 0);
}

TEST(calls, aModuleOfAnotherVersionIsRefused) {
  const mublasltrt_module module{99, 0, nullptr, describeNothing};
  mublasltrt_instance *instance = nullptr;
  CHECK(mublasltrt_instance_create(&module, 0, &instance) && !instance);
  CHECK(contains(mublasltrt_last_error(), "ABI version 99"));
}

TEST(calls, aBadDescriptionFailsTheInstance) {
  Matmul matmul;
  matmul.attributes[MUBLASLTRT_ATTR_ACTIVATION] = 40;
  CHECK(
      contains(failureOf(MUBLASLTRT_INVALID_ARGUMENT, [&] { matmul.module(); }),
               "is 40, but must be from 0 to 6"));
}

TEST(calls, argumentsAreChecked) {
  Module module;
  const Tensor given(MUBLASLTRT_U8, {2, 3});
  const auto checkAgainst = [&](Array expected) {
    module.run([&](auto *call, auto *) {
      mublasltrt_argument_check(call, 4, &given.array, &expected);
    });
  };
  checkAgainst({nullptr, MUBLASLTRT_I8, 2, {-1, 3}, {}});
  CHECK(
      contains(failureOf(MUBLASLTRT_INVALID_ARGUMENT,
                         [&] { checkAgainst({nullptr, f32, 2, {-1, 3}, {}}); }),
               "argument 4 is 2x3xui8, but the function takes ?x3xf32"));
}

TEST(calls, theFirstFailureIsKeptAndStopsTheRest) {
  Module module;
  void *after = &module;
  const std::string message = failureOf(MUBLASLTRT_CHECK_FAILED, [&] {
    module.run([&](auto *call, auto *) {
      mublasltrt_call_fail(call, "first");
      mublasltrt_call_fail(call, "second");
      after = mublasltrt_scratch(call, 8);
    });
  });
  CHECK(message == "first" && !after);
}

TEST(calls, resultsOfAFailedCallAreFreed) {
  Module module;
  Array results[2];
  const auto entry = [](mublasltrt_call *call, const Array *, int32_t) {
    const Array shape{nullptr, f32, 1, {100}, {}};
    mublasltrt_result(call, 0, &shape);
    return mublasltrt_call_status(call);
  };
  CHECK(
      mublasltrt_invoke(module.get(), entry, nullptr, 0, results, 2, nullptr));
  CHECK(contains(mublasltrt_last_error(), "expects 2 results"));
  CHECK(!results[0].data);
  succeed(
      mublasltrt_invoke(module.get(), entry, nullptr, 0, results, 1, nullptr));
  succeed(mublasltrt_memory_free(nullptr, 0, results[0].data));
}

TEST(calls, aFailedAllocationIsAnErrorAndTheNextCallWorks) {
  Matmul matmul(f32, 2, 3, 4);
  Module module = matmul.module();
  for (const int64_t bytes : {int64_t(1) << 50, INT64_MAX}) {
    failureOf(MUBLASLTRT_OUT_OF_MEMORY, [&] {
      module.run([&](auto *call, auto *) { mublasltrt_scratch(call, bytes); });
    });
    matmul.runAndCheck(module);
  }
}

TEST(calls, scratchIsAllocatedOnlyByTheFirstCall) {
  Module module;
  const Module::Body body = [](mublasltrt_call *call, const Array *) {
    void *first = mublasltrt_scratch(call, 1 << 20);
    mublasltrt_scratch(call, 0);
    mublasltrt_scratch_release(call, first);
    mublasltrt_scratch(call, 1 << 19);
    mublasltrt_scratch(call, 1 << 19);
  };
  module.run(body);
  const int64_t allocations = module.counter("scratch_allocations");
  module.run(body);
  CHECK_EQUAL(module.counter("scratch_allocations"), allocations);
  CHECK_EQUAL(module.counter("scratch_bytes"), (1 << 20) + 256);
}

TEST(calls, liveScratchBlocksNeverOverlap) {
  Module module;
  bool overlap = false;
  for (int round = 0; round < 5; ++round)
    module.run([&](auto *call, auto *) {
      std::map<char *, int64_t> live;
      for (int step = 0; step < 60; ++step) {
        const int64_t bytes = pick({1, 256, 300, 5000});
        auto *data = static_cast<char *>(mublasltrt_scratch(call, bytes));
        for (const auto &[other, size] : live)
          overlap |= data < other + size && other < data + bytes;
        overlap |= alignmentOf(addressOf(data)) != 256;
        live[data] = bytes;
        const auto victim =
            std::next(live.begin(), generator()() % live.size());
        if (pick({0, 1})) {
          mublasltrt_scratch_release(call, victim->first);
          live.erase(victim);
        }
      }
    });
  CHECK(!overlap);
}

TEST(calls, constantsReadsAndWrites) {
  static const float constant[100] = {1, 2, 3};
  Module module;
  const Tensor tensor(f32, {100});
  for (const int64_t bytes : {12, 400}) {
    float read[100] = {};
    module.run([&](auto *call, auto *) {
      mublasltrt_read(call, mublasltrt_constant(call, constant, 400), read,
                      400);
      mublasltrt_write(call, read, tensor.array.data, bytes);
    });
    CHECK(tensor.get()[2] == 3.0 &&
          (tensor.get()[99] == 0.0) == (bytes == 400));
  }
}

TEST(calls, aKernelsFailedCheckIsAnError) {
  Module module = countingModule();
  const Tensor out(f32, {4});
  CHECK(failureOf(MUBLASLTRT_CHECK_FAILED, [&] { countUp(module, out, 3); }) ==
        "an item is over the limit");
  countUp(module, out, 4);
  checkClose(out.get(), {0, 1, 2, 3});
  CHECK_EQUAL(module.counter("kernel_launches"), 2);
}

TEST(calls, theProfileListsEachStepOnce) {
  Matmul matmul(f32, 2, 3, 4);
  matmul.input(role::a, f32, {2, 4}, {{8, 2}});
  Module module = matmul.module();
  succeed(mublasltrt_instance_set_option(module.get(),
                                         MUBLASLTRT_OPTION_PROFILE, 1));
  matmul.runAndCheck(module);
  const std::string json = mublasltrt_instance_profile(module.get());
  CHECK(contains(json, "[{\"kind\": \"copy\""));
  const std::string gemm = json.substr(json.find("\"gemm\""));
  CHECK(jsonInteger(gemm, "flops") == 48 && jsonInteger(gemm, "bytes") == 104);
  CHECK(std::string(mublasltrt_instance_profile(module.get())) == "[]");
}

TEST(calls, anObserverHearsOfEachStepUntilItIsRemoved) {
  Module module = countingModule();
  const Tensor out(f32, {4});
  std::string heard;
  mublasltrt_observe(
      [](void *user, const char *kind, const char *name, const char *) {
        *static_cast<std::string *>(user) +=
            kind ? std::string(kind) + " " + name : ";";
      },
      &heard);
  countUp(module, out, 4);
  mublasltrt_observe(nullptr, nullptr);
  countUp(module, out, 4);
  CHECK(heard == "kernel count_up;");
}

TEST(calls, aDirectCallNestsAndKeepsItsMemory) {
  static const mublasltrt_module module{MUBLASLTRT_ABI_VERSION, 0, nullptr,
                                        describeNothing};
  mublasltrt_call *call = mublasltrt_call_enter(&module);
  CHECK(mublasltrt_call_enter(&module) == call);
  mublasltrt_call_leave(call);
  const float value = 5;
  void *kept = mublasltrt_scratch(call, 4);
  mublasltrt_write(call, &value, kept, 4);
  mublasltrt_call_leave(call);
  float read = 0;
  succeed(mublasltrt_memory_download(nullptr, 0, &read, kept, 4, nullptr));
  CHECK_EQUAL(read, 5);
  succeed(mublasltrt_memory_free(nullptr, 0, kept));
}

TEST(calls, aDirectCallWithNoTargetFailsSafely) {
  static const mublasltrt_module module{MUBLASLTRT_ABI_VERSION, 0, "tpu",
                                        describeNothing};
  mublasltrt_call *call = mublasltrt_call_enter(&module);
  CHECK(mublasltrt_call_status(call) && !mublasltrt_scratch(call, 4));
  mublasltrt_call_leave(call);
  CHECK(contains(mublasltrt_last_error(), "unknown target"));
}

TEST(calls, aForkedChildCanCall) {
  if (onDevice())
    return; // No device survives a fork.
  const Matmul matmul(f32, 64, 96, 80);
  Module module = matmul.check(), counting = countingModule();
  const Tensor out(f32, {1000});
  countUp(counting, out, 1000);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    try {
      matmul.runAndCheck(module);
      countUp(counting, out, 1000);
    } catch (...) {
      _exit(1);
    }
    _exit(0);
  }
  int status = -1;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}
