// Which calls and copies a matmul becomes, and the cache that keeps them.
#include "support/matmul.h"

using namespace mublasltrt;

namespace {

void checkCost(const Matmul &matmul, int64_t gemmCalls, int64_t copies) {
  const Module module = matmul.check();
  testContext = mublasltrt_instance_matmuls(module.get());
  CHECK_EQUAL(module.counter("gemm_calls"), gemmCalls);
  CHECK_EQUAL(module.counter("copies"), copies);
}

// Attention's scores from [batch, sequence, heads, 8], without a transpose.
Matmul scores(int64_t batch, int64_t heads, int64_t sequence) {
  Matmul matmul(f32, sequence, sequence, 8, {batch, heads});
  const Layout byHead{{sequence * heads * 8, 8, heads * 8, 1}};
  matmul.input(role::a, f32, {batch, heads, sequence, 8}, byHead);
  matmul.input(role::b, f32, {batch, heads, sequence, 8}, byHead);
  matmul.attributes[MUBLASLTRT_ATTR_TRANSPOSE_B] = 1;
  return matmul;
}

Matmul blockScaled(int64_t modeA, int64_t modeB, int32_t scaleType) {
  const int64_t m = 132, n = 144, k = 256, blocks[] = {0, 0, 16, 32, 128, 128};
  Matmul matmul(MUBLASLTRT_F8E4M3, m, n, k);
  matmul.output(role::d, f32, {m, n});
  for (const auto &[which, mode, lines] :
       {std::tuple(role::scaleA, modeA, m),
        std::tuple(role::scaleB, modeB, n)}) {
    const Sizes sizes{mode == MUBLASLTRT_SCALE_BLOCK128X128 ? 2 : lines,
                      k / blocks[mode]};
    Values scales(countOf(sizes));
    for (Value &scale : scales)
      scale = pick({1, 2, 4});
    matmul.output(which, scaleType, sizes).set(scales);
    matmul.attributes[MUBLASLTRT_ATTR_SCALE_A_MODE + which - role::scaleA] =
        mode;
  }
  return matmul;
}

} // namespace

TEST(plans, batchAxesMerge) {
  checkCost(Matmul(f32, 5, 6, 7, {2, 3, 4}), 1, 0);
}

TEST(plans, aSharedBFoldsTheBatchIntoRows) {
  Matmul matmul(f32, 5, 8, 7, {2, 3});
  matmul.input(role::b, f32, {7, 8});
  matmul.input(role::bias, f32, {8});
  CHECK(contains(mublasltrt_instance_matmuls(matmul.check().get()),
                 "\"30x8x7 (MxNxK), f32"));
}

TEST(plans, aColumnMajorResultNeedsNoCopy) {
  Matmul matmul(f32, 5, 6, 7);
  matmul.output(role::d, f32, {5, 6}, {{1, 5}});
  checkCost(matmul, 1, 0);
}

TEST(plans, headsOfOneSequenceAreOneBatch) { checkCost(scores(1, 4, 8), 1, 0); }

TEST(plans, headsAreOneCallWithTablesOrElseAreGathered) {
  checkCost(scores(6, 6, 2), 1, targetIs("musa") ? 2 : 0);
}

TEST(plans, largeFrozenHeadsAreLoopedOver) {
  Matmul matmul = scores(2, 3, 64);
  matmul.attributes[MUBLASLTRT_ATTR_FROZEN_B] = 1;
  if (!onDevice())
    checkCost(matmul, 2, 0);
}

TEST(plans, reluWritesItsMask) {
  Matmul matmul(f16, 8, 128, 16);
  matmul.output(role::aux, MUBLASLTRT_U8, {8, 16});
  matmul.attributes[MUBLASLTRT_ATTR_ACTIVATION] = MUBLASLTRT_ACTIVATION_RELU;
  // No pre-activation is 0, where libraries differ.
  matmul.output(role::bias, f16, {128}).fill(1.0 / 32);
  matmul.check();
}

TEST(plans, float8ResultWithAmax) {
  Matmul matmul(MUBLASLTRT_F8E4M3, 5, 19, 21);
  for (const int which : {role::scaleA, role::scaleB, role::scaleD})
    matmul.output(which, f32, {}).fill(which == role::scaleA ? 4 : 0.5);
  matmul.output(role::amaxD, f32, {});
  matmul.check();
}

TEST(plans, blockScalesAreTiled) {
  blockScaled(MUBLASLTRT_SCALE_BLOCK128, MUBLASLTRT_SCALE_BLOCK128X128, f32)
      .check();
  // Hopper has no other block scales.
  if (!targetIs("cuda"))
    blockScaled(MUBLASLTRT_SCALE_BLOCK32, MUBLASLTRT_SCALE_BLOCK32,
                MUBLASLTRT_F8E8M0)
        .check();
}

TEST(plans, aScaleOfTheWrongTypeIsRefused) {
  Matmul matmul(MUBLASLTRT_F8E4M3, 16, 16, 16);
  matmul.input(role::scaleA, f16, {});
  CHECK(contains(failureOf(MUBLASLTRT_NOT_SUPPORTED, [&] { matmul.check(); }),
                 "is f16, but"));
}

TEST(plans, mantissaBitsAreReported) {
  Matmul matmul(f64, 32, 48, 64);
  const Tensor bits = matmul.output(role::mantissaBits, MUBLASLTRT_I32, {});
  matmul.operands[role::mantissaBits].fill(7);
  matmul.check();
  checkClose(bits.get(), {-1});
  matmul.attributes = {{MUBLASLTRT_ATTR_EMULATION_KIND, 2},
                       {MUBLASLTRT_ATTR_EMULATION_STRATEGY, 2},
                       {MUBLASLTRT_ATTR_EMULATION_MANTISSA_CONTROL, 1},
                       {MUBLASLTRT_ATTR_EMULATION_MAX_MANTISSA_BITS, 39}};
  matmul.check();
  checkClose(bits.get(), {39});
}

TEST(plans, theErfFormIsNeverSwapped) {
  Matmul matmul(f32, 1, 1, 1);
  matmul.operands[role::a].fill(-2.7);
  matmul.operands[role::b].fill(1);
  matmul.attributes[MUBLASLTRT_ATTR_ACTIVATION] =
      MUBLASLTRT_ACTIVATION_GELU_ERF;
  if (!targetIs("cuda"))
    return void(matmul.check());
  CHECK(contains(failureOf(MUBLASLTRT_NOT_SUPPORTED, [&] { matmul.check(); }),
                 "only the tanh form"));
}

TEST(plans, aFrozenBIsNotConfusedWithAnother) {
  Matmul matmul(f32, 24, 40, 56);
  matmul.attributes[MUBLASLTRT_ATTR_FROZEN_B] = 1;
  for (int instance = 0; instance < 2; ++instance) {
    matmul.operands[role::b].randomize();
    Module module = matmul.check();
    matmul.operands[role::a].randomize();
    matmul.runAndCheck(module);
  }
}

TEST(plans, aMisalignedShapeIsPaddedOnADeviceWhereItPays) {
  for (const int64_t m : {3, 1000}) {
    Matmul matmul;
    matmul.output(role::a, bf16, {m, 517}).fill(0.25);
    matmul.output(role::b, bf16, {517, 1003}).fill(1);
    matmul.output(role::bias, bf16, {1003}).fill(0.75);
    const Tensor d = matmul.output(role::d, bf16, {m, 1003});
    Module module = matmul.module();
    module.run([&](auto *call, auto *) { matmul.execute(call); });
    checkClose(d.get(), Values(m * 1003, 130));
    CHECK(contains(mublasltrt_instance_matmuls(module.get()),
                   onDevice() && m == 1000 ? "\"padded\"" : "\"direct\""));
    if (!onDevice())
      break;
  }
}

TEST(plans, sizesThatDisagreeAreNamed) {
  Matmul matmul(f32, 2, 3, 4);
  matmul.input(role::b, f32, {5, 3});
  Module module = matmul.module();
  const auto run = [&](auto *call, auto *) { matmul.execute(call); };
  const std::string message =
      failureOf(MUBLASLTRT_INVALID_ARGUMENT, [&] { module.run(run); });
  CHECK(contains(message, "model.mlir:3:7: matmul on "));
  CHECK(contains(message, "B is 5x3xf32, but M = 2, N = 3 and K = 4"));
  matmul.input(role::b, f32, {4, 3});
  matmul.runAndCheck(module);
}

TEST(plans, theCacheCountsAndIsBounded) {
  const FreshCache cache;
  const auto info = [](const char *key) {
    return jsonInteger(mublasltrt_plan_cache_info(), key);
  };
  Matmul matmul(f32, 1100, 2, 2);
  Module module = matmul.module();
  const auto runRows = [&](int64_t rows) {
    matmul.operands[role::a].array.sizes[0] = rows;
    matmul.operands[role::d].array.sizes[0] = rows;
    module.run([&](auto *call, auto *) { matmul.execute(call); });
  };
  for (const int64_t rows : {2, 2, 3, 2})
    runRows(rows);
  CHECK(info("count") == 2 && info("hits") == 2 && info("misses") == 2);
  mublasltrt_plan_cache_clear();
  runRows(2);
  CHECK(info("count") == 1 && info("hits") == 0 && info("misses") == 1);
  for (int64_t rows = 1; rows <= 1100; ++rows)
    runRows(rows);
  CHECK_EQUAL(info("count"), info("capacity"));
}

// In the tests below, the test SDK fails the wait if a descriptor has changed.

TEST(plans, queuedWorkOutlastsRebinding) {
  const Matmul first(f32, 3, 4, 5);
  // Enough calls for the runtime to ask which of them have finished.
  std::vector<Matmul> matmuls(100, first);
  for (Matmul &matmul : matmuls) {
    matmul.input(role::bias, f32, {4});
    matmul.output(role::d, f32, {3, 4});
  }
  Module module = first.module();
  const Handle streams[] = {newStream(), newStream()};
  for (size_t index = 0; index < matmuls.size(); ++index)
    module.run([&](auto *call, auto *) { matmuls[index].execute(call); }, {},
               {}, streams[index % 2].get(), /*wait=*/false);
  for (const Handle &stream : streams)
    succeed(mublasltrt_synchronize(nullptr, 0, stream.get()));
  for (const Matmul &matmul : matmuls)
    matmul.compare(matmul.expected());
}

TEST(plans, queuedWorkOutlastsItsPlanAndInstance) {
  const Module keepsTheArenas; // Freeing them would wait for the device.
  const Matmul matmul(f32, 3, 4, 5), other(f32, 2, 4, 5);
  for (const bool destroy : {false, true}) {
    std::optional<Module> module = matmul.check();
    const auto queue = [&](const Matmul &next) {
      module->run([&](auto *call, auto *) { next.execute(call); }, {}, {},
                  nullptr, /*wait=*/false);
    };
    queue(matmul);
    mublasltrt_plan_cache_clear();
    if (destroy)
      module.reset();
    else
      queue(other);
    succeed(mublasltrt_synchronize(nullptr, 0, nullptr));
    matmul.compare(matmul.expected());
  }
}

TEST(plans, queuedWorkOutlastsEviction) {
  Matmul matmul(f32, 1100, 2, 2);
  Module module = matmul.module();
  for (int64_t rows = 1; rows <= 1100; ++rows) {
    matmul.operands[role::a].array.sizes[0] = rows;
    matmul.operands[role::d].array.sizes[0] = rows;
    module.run([&](auto *call, auto *) { matmul.execute(call); }, {}, {},
               nullptr, /*wait=*/false);
  }
  succeed(mublasltrt_synchronize(nullptr, 0, nullptr));
  matmul.compare(matmul.expected());
}
