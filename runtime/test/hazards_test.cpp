// Faults that other runtimes have shipped.
#include "support/matmul.h"

#include <thread>

using namespace mublasltrt;

TEST(hazards, anEmptyKLeavesTheEpilogue) {
  Matmul matmul(f32, 2, 3, 0);
  matmul.output(role::bias, f32, {3}).set({-1, 0, 2});
  matmul.attributes[MUBLASLTRT_ATTR_ACTIVATION] = MUBLASLTRT_ACTIVATION_RELU;
  matmul.check();
  checkClose(matmul.operands[role::d].get(), {0, 0, 2, 0, 0, 2});
}

TEST(hazards, anEmptyResultCallsNoLibrary) {
  for (const Matmul &matmul :
       {Matmul(f32, 0, 3, 4), Matmul(f32, 2, 0, 4), Matmul(f32, 2, 3, 4, {0})})
    CHECK_EQUAL(matmul.check().counter("gemm_calls"), 0);
}

TEST(hazards, theStrideOfASingleRowIsIgnored) {
  Matmul matmul(f32, 1, 3, 4);
  matmul.input(role::a, f32, {1, 4}, {{1, 1}});
  CHECK_EQUAL(matmul.check().counter("copies"), 0);
}

TEST(hazards, everyOtherColumnIsCopied) {
  Matmul matmul(f32, 2, 3, 4);
  matmul.input(role::a, f32, {2, 4}, {{8, 2}});
  CHECK_EQUAL(matmul.check().counter("copies"), 1);
}

TEST(hazards, eachOperandMayBeMisaligned) {
  for (const int which : {role::a, role::b, role::c, role::d, role::bias}) {
    Matmul matmul(f16, 16, 16, 16);
    matmul.input(role::bias, f16, {16});
    matmul.input(which, f16, Sizes(which == role::bias ? 1 : 2, 16), {{}, 1});
    matmul.check();
  }
}

TEST(hazards, largeBatchesAreSplit) {
  CHECK_EQUAL(Matmul(f32, 1, 1, 2, {65535}).check().counter("gemm_calls"), 1);
  CHECK_EQUAL(Matmul(f32, 1, 1, 2, {65536}).check().counter("gemm_calls"), 2);
}

TEST(hazards, aVeryTallMatrixWithABias) {
  // A smaller N and K keep the test quick where they do not matter.
  const int64_t side = targetIs("cuda") ? 10 : 1;
  Matmul matmul(f32, 655360, side, side);
  matmul.input(role::bias, f32, {side});
  matmul.check();
}

TEST(hazards, outputPastTwoGibibytesIsWritten) {
  if (targetIs("musa"))
    return; // The test SDK would fill all of the memory.
  // Rows far apart reach that far and touch few pages.
  const int64_t rows = 5, columns = 8, stride = (1 << 29) - 8;
  const int64_t bytes = ((rows - 1) * stride + columns) * 2;
  const std::shared_ptr<void> memory(
      mublasltrt_memory_allocate(nullptr, 0, bytes),
      [](void *data) { mublasltrt_memory_free(nullptr, 0, data); });
  CHECK(memory);
  Matmul matmul(bf16, rows, columns, 3);
  const auto expected = matmul.expected();
  Matmul far = matmul;
  far.operands[role::d].array.data = memory.get();
  far.operands[role::d].array.strides[0] = stride;
  Module module = far.module();
  module.run([&](auto *call, auto *) {
    far.execute(call);
    mublasltrt_copy(call, &far.operands[role::d].array,
                    &matmul.operands[role::d].array);
  });
  matmul.compare(expected);
  CHECK_EQUAL(module.counter("gemm_calls"), 3);
}

TEST(hazards, tf32IsOffUnlessAskedFor) {
  Matmul matmul(f32, 128, 128, 128);
  Values identity(128 * 128);
  for (int index = 0; index < 128; ++index)
    identity[index * 129] = 1;
  matmul.operands[role::a].fill(1 + 0x1p-12);
  matmul.operands[role::b].set(identity);
  for (const int compute :
       {MUBLASLTRT_COMPUTE_F32_FAST_TF32, MUBLASLTRT_COMPUTE_DEFAULT}) {
    matmul.attributes[MUBLASLTRT_ATTR_COMPUTE_TYPE] = compute;
    matmul.module().run([&](auto *call, auto *) { matmul.execute(call); });
  }
  checkClose(matmul.operands[role::d].get(), Values(128 * 128, 1 + 0x1p-12));
}

TEST(hazards, aZeroBetaDoesNotReadC) {
  for (const bool atRunTime : {false, true}) {
    Matmul matmul(f32, 1, 4, 4);
    matmul.output(role::c, f32, {1, 4});
    matmul.beta = 0;
    matmul.factorsAtRunTime = atRunTime;
    matmul.check();
  }
}

TEST(hazards, streamsShareNoScratchAndNoBias) {
  std::vector<Matmul> matmuls;
  std::vector<std::map<int, Values>> expected;
  for (int thread = 0; thread < 4; ++thread) {
    Matmul &matmul = matmuls.emplace_back(f32, 8, 8, 1024);
    matmul.input(role::bias, f32, {8});
    matmul.input(role::a, f32, {8, 1024}, {{2048, 2}});
    expected.push_back(matmul.expected());
  }
  Module module = matmuls[0].module();
  std::vector<std::thread> threads;
  std::vector<Handle> streams;
  std::vector<int> wrong(matmuls.size());
  for (size_t index = 0; index < matmuls.size(); ++index)
    threads.emplace_back([&, index, stream = newStream()] {
      const Matmul &matmul = matmuls[index];
      for (int round = 0; round < 30; ++round) {
        for (int queued = 0; queued < 3; ++queued)
          module.run([&](auto *call, auto *) { matmul.execute(call); }, {}, {},
                     stream.get(), /*wait=*/queued == 2);
        wrong[index] +=
            matmul.operands.at(role::d).get() != expected[index].at(role::d);
      }
    });
  for (std::thread &thread : threads)
    thread.join();
  CHECK(wrong == std::vector<int>(matmuls.size()));
}

TEST(hazards, aPlanIsNotReusedForAnotherLayout) {
  Matmul matmul(f32, 4, 8, 128);
  Module module = matmul.module();
  for (const int32_t type : {f32, bf16})
    for (const Layout &layout :
         {Layout{{128, 1}}, Layout{{130, 1}}, Layout{{128, 1}, 1}}) {
      matmul = Matmul(type, 4, 8, 128);
      matmul.input(role::a, type, {4, 128}, layout);
      matmul.runAndCheck(module);
      matmul.input(role::bias, type, {8});
      matmul.runAndCheck(module);
    }
}

TEST(hazards, aBatchOfDotProductsWithFactorsInMemory) {
  Matmul matmul(f32, 1, 1, 5, {2, 4, 3});
  matmul.input(role::c, f32, {2, 4, 3, 1, 1});
  matmul.output(role::alpha, f32, {2, 1, 3}).set({1, 2, 3, 4, 5, 6});
  matmul.output(role::beta, f32, {}).fill(0.5);
  matmul.check();
}

TEST(hazards, oneColumnOfFloat8WithVectorScales) {
  Matmul matmul(MUBLASLTRT_F8E4M3, 16, 1, 16);
  matmul.output(role::d, bf16, {16, 1});
  matmul.input(role::scaleA, f32, {16});
  matmul.output(role::scaleB, f32, {1}).fill(2);
  matmul.attributes = {{MUBLASLTRT_ATTR_SCALE_A_MODE, MUBLASLTRT_SCALE_VECTOR},
                       {MUBLASLTRT_ATTR_SCALE_B_MODE, MUBLASLTRT_SCALE_VECTOR}};
  matmul.check();
}

TEST(hazards, cMayOverlapD) {
  Matmul matmul(f32, 6, 6, 3);
  const Values before = matmul.operands[role::d].randomize().get();
  matmul.output(role::c, f32, {6, 6}).set(before);
  std::swap(matmul.operands[role::c].array.strides[0],
            matmul.operands[role::c].array.strides[1]);
  const auto expected = matmul.expected();
  matmul.operands[role::c].array.data = matmul.operands[role::d].array.data;
  matmul.module().run([&](auto *call, auto *) { matmul.execute(call); });
  matmul.compare(expected);
}
