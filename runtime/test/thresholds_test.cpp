// Both sides of each size at which a plan or a copy changes its route; see
// docs/thresholds.md. Every sum is exact, so one lost term shows.
#include "support/matmul.h"

using namespace mublasltrt;

namespace {

const bool onCuda = targetIs("cuda");

// Checks the default candidate and then every other, each on the same C.
Module checkEveryCandidate(Matmul &matmul,
                           const std::map<int, Values> &expected) {
  Module module = matmul.module();
  Tensor &d = matmul.operands[role::d];
  const Values before = matmul.operands.count(role::c) ? d.get() : Values();
  int candidate = -1;
  do {
    testContext = concat("candidate ", candidate, " of ", matmul.text());
    d.set(before);
    module.run([&](auto *call, auto *) { matmul.execute(call); });
    for (const auto &[which, values] : expected)
      checkClose(matmul.operands[which].get(), values);
  } while (mublasltrt_instance_select_algorithm(module.get(), 0, ++candidate) ==
           MUBLASLTRT_OK);
  return module;
}

Module checkEveryCandidate(Matmul &matmul) {
  return checkEveryCandidate(matmul, matmul.expected());
}

// Checks the default candidate, and returns how many calls it made.
int64_t callsOf(const Matmul &matmul) {
  return matmul.check().counter("gemm_calls");
}

bool tookRoute(const Module &module, const std::string &route) {
  return std::string(mublasltrt_instance_matmuls(module.get())).find(route) !=
         std::string::npos;
}

void fillWithoutZeros(Tensor &tensor) {
  Values values(countOf(tensor.sizes));
  for (Value &value : values)
    value = int(generator()() % 4) * 2 - 3;
  tensor.set(values);
}

// Gives A the rows i % 3 + 1 and B the columns j % 2 + 1. Returns D, which the
// plain formula would be slow to find.
Values fillWithStripes(Matmul &matmul, int64_t m, int64_t n, int64_t k) {
  Values a(m * k), b(k * n), d(m * n);
  for (int64_t at = 0; at < m * k; ++at)
    a[at] = at / k % 3 + 1;
  for (int64_t at = 0; at < k * n; ++at)
    b[at] = at % n % 2 + 1;
  for (int64_t at = 0; at < m * n; ++at)
    d[at] = (at / n % 3 + 1) * (at % n % 2 + 1) * k;
  matmul.operands[role::a].set(a);
  matmul.operands[role::b].set(b);
  return d;
}

// No two of its batch axes merge, since D holds them in the reverse order.
Matmul withReversedBatch(const Sizes &batch, int64_t n, int64_t k) {
  Matmul matmul(f32, 1, n, k, batch);
  Sizes strides;
  int64_t stride = n;
  for (const int64_t size : batch) {
    strides.push_back(stride);
    stride *= size;
  }
  strides.insert(strides.end(), {n, 1});
  matmul.output(role::d, f32, matmul.operands[role::d].sizes, {strides});
  return matmul;
}

// Runs with one axis of an operand `stride` apart, in memory that is otherwise
// never touched.
Module runSpreadOut(const Matmul &matmul, int which, int axis, int64_t stride) {
  const Array &near = matmul.operands.at(which).array;
  const std::shared_ptr<void> memory(
      mublasltrt_memory_allocate(
          nullptr, 0,
          ((near.sizes[axis] - 1) * stride + elementCount(near)) *
              elementBytes(near.type)),
      [](void *data) { mublasltrt_memory_free(nullptr, 0, data); });
  CHECK(memory);
  Matmul spread = matmul;
  Array &far = spread.operands[which].array;
  far.data = memory.get();
  far.strides[axis] = stride;
  Module module = spread.module();
  module.run([&](auto *call, auto *) {
    mublasltrt_copy(call, &near, &far);
    spread.execute(call);
    mublasltrt_copy(call, &far, &near);
  });
  return module;
}

// The test SDK would fill all of such memory.
const bool canSpreadOut = !targetIs("musa");

void checkCopy(int32_t type, const Sizes &sizes, const Layout &from,
               const Layout &to = {}) {
  Tensor source(type, sizes, from);
  const Tensor target(type, sizes, to);
  Values values(countOf(sizes));
  for (size_t at = 0; at < values.size(); ++at)
    values[at] = at % 127;
  source.set(values);
  testContext = layoutText(source.array) + " to " + layoutText(target.array);
  Module().run([&](auto *call, auto *) {
    mublasltrt_copy(call, &source.array, &target.array);
  });
  checkClose(target.get(), values);
}

} // namespace

// The host's chunks of K end at these, as does the kernel for one row on cuda.
TEST(thresholds, aLongSumOfOneRow) {
  for (const auto &[type, k] : {std::pair(f32, 16384),
                                {f32, 16388},
                                {bf16, 32768},
                                {bf16, 32776},
                                {f32, 65540}}) {
    Matmul matmul(type, 1, 2, k);
    fillWithoutZeros(matmul.operands[role::a]);
    fillWithoutZeros(matmul.output(role::b, type, {2, k}));
    matmul.attributes[MUBLASLTRT_ATTR_TRANSPOSE_B] = 1;
    matmul.operands[role::c] = matmul.output(role::d, f32, {1, 2}).randomize();
    matmul.input(role::bias, f32, {2});
    checkEveryCandidate(matmul);
  }
}

// On cuda a column's team grows to a warp and a block, and shrinks again once
// the columns alone fill the device.
TEST(thresholds, teamsOfTheKernelForOneRow) {
  std::vector<std::pair<int64_t, int64_t>> sizes{
      {3, 4}, {3, 8}, {3, 128}, {3, 132}, {3, 1024}, {3, 1028}};
  if (onCuda)
    sizes.insert(sizes.end(),
                 {{65535, 16}, {65536, 16}, {2048, 896}, {2048, 900}});
  for (const auto &[n, k] : sizes) {
    Matmul matmul(f32, 1, n, k);
    fillWithoutZeros(matmul.operands[role::a]);
    fillWithoutZeros(matmul.output(role::b, f32, {k, n}, {{1, k}}));
    checkEveryCandidate(matmul);
  }
}

TEST(thresholds, eachPartOfABatchHasItsOwnEpilogue) {
  for (const auto &[entries, calls] :
       {std::pair(65535, 1), {65536, 2}, {2 * 65535 + 2, 3}}) {
    Matmul matmul(f32, 1, 1, 1, {entries});
    matmul.operands[role::c] = matmul.operands[role::d].randomize();
    matmul.input(role::bias, f32, {entries, 1});
    matmul.attributes[MUBLASLTRT_ATTR_ACTIVATION] = MUBLASLTRT_ACTIVATION_RELU;
    CHECK_EQUAL(callsOf(matmul), calls);
  }
}

TEST(thresholds, everyCandidateRunsEachPartOfABatch) {
  Matmul matmul(f32, 1, 1, 2, {65537});
  matmul.attributes[MUBLASLTRT_ATTR_FROZEN_B] = 1;
  checkEveryCandidate(matmul);
}

TEST(thresholds, aBatchWithAnAmaxIsNotSplit) {
  if (onCuda)
    return; // cuBLASLt has an amax only with FP8.
  Matmul matmul(f32, 1, 1, 1, {65536});
  Values a(65536, 1);
  a[7] = -9;
  matmul.operands[role::a].set(a);
  matmul.operands[role::b].fill(1);
  matmul.output(role::amaxD, f32, {});
  CHECK_EQUAL(callsOf(matmul), 1);
}

TEST(thresholds, entriesAndAxesOfPointerTables) {
  for (const auto &[batch, fits] : {std::pair(Sizes{3, 21845}, true),
                                    {{2, 32768}, false},
                                    {{2, 3, 2, 3}, true},
                                    {{2, 3, 2, 3, 2}, false}}) {
    // A device's tables need aligned entries.
    const int64_t side = onCuda ? 4 : 1;
    CHECK_EQUAL(tookRoute(withReversedBatch(batch, side, side).check(),
                          "pointer tables"),
                fits && !targetIs("musa"));
  }
}

TEST(thresholds, smallEntriesAreGatheredAndLargeOnesLoopedOver) {
  for (const auto &[n, calls] :
       {std::pair(4, 1), {onDevice() ? 1 << 17 : 1 << 10, 2}}) {
    Matmul matmul = withReversedBatch({2, 2}, n, 1);
    matmul.attributes[MUBLASLTRT_ATTR_ACTIVATION] = MUBLASLTRT_ACTIVATION_RELU;
    CHECK_EQUAL(callsOf(matmul), calls);
  }
}

TEST(thresholds, twoGibibytesOfRowsOrOfEntries) {
  for (const Sizes &batch : {Sizes{}, Sizes{2}})
    for (const auto &[stride, calls] :
         {std::pair((1 << 28) - 4, 1), {1 << 28, 2}}) {
      if (!canSpreadOut)
        return;
      Matmul matmul(f32, 2, 4, 3, batch);
      matmul.input(role::c, f32, matmul.operands[role::d].sizes);
      matmul.input(role::bias, f32, {4});
      const auto expected = matmul.expected();
      CHECK_EQUAL(
          runSpreadOut(matmul, role::d, 0, stride).counter("gemm_calls"),
          calls);
      matmul.compare(expected);
    }
}

TEST(thresholds, rowsThatShareAnOutputScaleAreNotSplit) {
  if (onDevice())
    return; // Only the host's library picks one scale for all of D.
  Matmul matmul(f32, 2, 1, 1);
  matmul.operands[role::a].set({896, 2});
  matmul.operands[role::b].fill(1);
  matmul.output(role::d, MUBLASLTRT_F8E4M3, {2, 1});
  matmul.output(role::scaleDOut, f32, {});
  runSpreadOut(matmul, role::d, 0, 1 << 30);
  checkClose(matmul.operands[role::scaleDOut].get(), {2});
  checkClose(matmul.operands[role::d].get(), {448, 1});
}

TEST(thresholds, aStridePast32BitsIsCopied) {
  // A device's limit counts bytes. Two copies are the test's own.
  const int64_t limit = int64_t(1) << (onDevice() ? 30 : 31);
  for (const auto &[stride, copies] : {std::pair(limit - 8, 2), {limit, 3}}) {
    if (!canSpreadOut)
      return;
    Matmul matmul(bf16, 2, 8, 8);
    const auto expected = matmul.expected();
    CHECK_EQUAL(runSpreadOut(matmul, role::a, 0, stride).counter("copies"),
                copies);
    matmul.compare(expected);
  }
}

TEST(thresholds, aSidePast32BitsIsRefused) {
  Matmul matmul(f32, 2, 2, 1);
  Array &a = matmul.operands[role::a].array,
        &b = matmul.operands[role::b].array;
  a.sizes[1] = b.sizes[0] = int64_t(INT32_MAX) + 1;
  a.strides[1] = b.strides[0] = 0;
  b.strides[1] = 0;
  CHECK(contains(failureOf(MUBLASLTRT_NOT_SUPPORTED,
                           [&] {
                             matmul.module().run([&](auto *call, auto *) {
                               matmul.execute(call);
                             });
                           }),
                 "side longer than 2147483647"));
}

// Past one entry, the library would step through scales that are not there.
TEST(thresholds, entriesThatShareBlockScales) {
  if (onCuda)
    return; // cuBLASLt takes block scales only on some devices.
  for (const int64_t entries : {1, 2})
    for (const int which : {role::scaleA, role::scaleB}) {
      Matmul matmul(MUBLASLTRT_F8E4M3, 16, 16, 128, {entries});
      matmul.output(role::d, f32, {entries, 16, 16});
      matmul.attributes[MUBLASLTRT_ATTR_SCALE_A_MODE + which - role::scaleA] =
          MUBLASLTRT_SCALE_BLOCK128;
      fillWithoutZeros(matmul.output(which, f32, {16, 1}));
      matmul.check();
    }
}

TEST(thresholds, aDevicePadsOnlyALargeProduct) {
  if (!onDevice())
    return;
  for (const auto &[m, pads] : {std::pair(384, false), {768, true}}) {
    const int64_t n = 768, k = 511;
    Matmul matmul(bf16, m, n, k);
    matmul.output(role::d, f32, {m, n});
    const Values d = fillWithStripes(matmul, m, n, k);
    Module module = matmul.module();
    module.run([&](auto *call, auto *) { matmul.execute(call); });
    checkClose(matmul.operands[role::d].get(), d);
    CHECK_EQUAL(tookRoute(module, "\"padded\""), pads);
  }
}

// Both operands get zeros, after each row and in rows of their own.
TEST(thresholds, longMisalignedRowsArePadded) {
  if (!onDevice())
    return;
  const int64_t m = 63, n = 2051, k = 2049;
  Matmul matmul(bf16, m, n, k);
  matmul.attributes[MUBLASLTRT_ATTR_PADDED_SIZE] = 56;
  matmul.output(role::d, f32, {m, n});
  const Values d = fillWithStripes(matmul, m, n, k);
  Module module = matmul.module();
  module.run([&](auto *call, auto *) { matmul.execute(call); });
  checkClose(matmul.operands[role::d].get(), d);
  CHECK(tookRoute(module, "\"padded\""));
}

TEST(thresholds, aMeasuredSizeMovesWherePaddingStarts) {
  if (!onDevice())
    return;
  for (const auto &[size, measured, pads] : {std::tuple(63, 0, false),
                                             {63, 56, true},
                                             {63, 72, false},
                                             {767, 1 << 30, false}}) {
    Matmul matmul(bf16, size, size, size);
    matmul.attributes[MUBLASLTRT_ATTR_PADDED_SIZE] = measured;
    Module module = matmul.module();
    module.run([&](auto *call, auto *) { matmul.execute(call); });
    CHECK_EQUAL(tookRoute(module, "\"padded\""), pads);
  }
}

TEST(thresholds, aLargeProductsInfiniteAmaxIsNotNaN) {
  if (!targetIs("musa"))
    return; // The host never pads, and cuBLASLt has an amax only with FP8.
  Matmul matmul(bf16, 768, 767, 511);
  matmul.operands[role::a].fill(INFINITY);
  matmul.operands[role::b].fill(1);
  matmul.output(role::amaxD, f32, {});
  matmul.module().run([&](auto *call, auto *) { matmul.execute(call); });
  CHECK_EQUAL(matmul.operands[role::amaxD].get()[0].real(), INFINITY);
}

TEST(thresholds, anF64BiasMovesToAKernel) {
  if (!onCuda)
    return;
  for (const auto &[m, k, isLate] :
       {std::tuple(1023, 256, false), {1024, 256, true}, {1030, 255, false}}) {
    const int64_t n = 256;
    Matmul matmul(f64, m, n, k);
    Values d = fillWithStripes(matmul, m, n, k);
    const Values bias = matmul.input(role::bias, f64, {n}).get();
    for (size_t at = 0; at < d.size(); ++at)
      d[at] += bias[at % n];
    CHECK_EQUAL(tookRoute(checkEveryCandidate(matmul, {{role::d, d}}),
                          "epilogue in a kernel"),
                isLate);
  }
}

// A tile of the host's is 32 by 32, and a task 128 KiB.
TEST(thresholds, tilesAndTasksOfATranspose) {
  for (const Sizes &sizes : {Sizes{32, 32}, Sizes{33, 32}, Sizes{32, 33},
                             Sizes{128, 64}, Sizes{257, 64}})
    checkCopy(MUBLASLTRT_C128, sizes, {{1, sizes[0]}});
}

// A device's thread moves four units of up to 16 bytes, and a block 1024.
TEST(thresholds, unitsOfACopiedRow) {
  for (const int64_t unit : {1, 2, 4, 8, 16})
    for (const int64_t units : {1, 4, 5, 1024, 1025})
      checkCopy(MUBLASLTRT_I8, {3, units * unit}, {{(units + 1) * unit, 1}});
}

// From 4096 bytes on, a device shifts rows that are aligned to 4 bytes or less.
// Nine rows start at every offset into a word, and a block moves 16 KiB.
TEST(thresholds, misalignedRowsOfACopy) {
  for (const int64_t row : {4095, 4096, 4104, 16369, 16370, 16385})
    for (const int64_t gap : {1, 2, 4, 8}) {
      const Layout spread{{row + gap, 1}}, shifted{{row + 3, 1}, gap};
      checkCopy(MUBLASLTRT_I8, {9, row}, spread);
      checkCopy(MUBLASLTRT_I8, {17, row}, spread, shifted);
    }
}

// A device's kernel walks six axes, and a launch takes four such copies.
TEST(thresholds, axesOfACopy) {
  for (const Sizes &outer : {Sizes{}, Sizes{4}, Sizes{5}, Sizes{3, 2}}) {
    Sizes sizes = outer, reversed;
    sizes.insert(sizes.end(), 6, 2);
    for (size_t axis = 0; axis < sizes.size(); ++axis)
      reversed.push_back(axis ? reversed.back() * sizes[axis - 1] : 1);
    checkCopy(f32, sizes, {reversed});
  }
}

// Up to 256 bytes go to a device in kernels' parameters, 64 at a time.
TEST(thresholds, bytesWrittenFromTheHost) {
  for (const int64_t count : {64, 65, 256, 257}) {
    std::vector<int8_t> bytes(count);
    for (int64_t at = 0; at < count; ++at)
      bytes[at] = at % 127;
    const Tensor target(MUBLASLTRT_I8, {count});
    Module().run([&](auto *call, auto *) {
      mublasltrt_write(call, bytes.data(), target.array.data, count);
    });
    checkClose(target.get(), Values(bytes.begin(), bytes.end()));
  }
}
