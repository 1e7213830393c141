// The statuses, sizes and defaults of the API reference, and the simulated
// device.
#include "attributes.h"
#include "fixture.h"

#include <cstring>

namespace {

template <class Descriptor, class Id, class Set, class Get>
void checkAttribute(Descriptor descriptor, const Attribute<Id> &attribute,
                    Set set, Get get) {
  testContext = attribute.name;
  int64_t value = 0;
  const int64_t pattern = 0x0102030405060708;
  size_t written = 0;
  CHECK(get(descriptor, attribute.id, nullptr, 0, &written) == kSuccess &&
        written == attribute.size);
  CHECK(get(descriptor, attribute.id, &value, attribute.size, nullptr) ==
        kSuccess);
  CHECK(!std::memcmp(&value, &attribute.initial, attribute.size));
  CHECK(get(descriptor, attribute.id, &value, 0, nullptr) == kInvalid);
  CHECK(get(descriptor, attribute.id, nullptr, attribute.size, &written) ==
        kInvalid);
  CHECK(set(descriptor, attribute.id, nullptr, attribute.size) == kInvalid);
  for (size_t size : {1, 2, 4, 8}) {
    mublasStatus_t expected = size == attribute.size ? kSuccess : kInvalid;
    CHECK(set(descriptor, attribute.id, &pattern, size) == expected);
    CHECK(get(descriptor, attribute.id, &value, size, &written) == expected);
  }
  CHECK(!std::memcmp(&value, &pattern, attribute.size));
}

void expectRefusal(mublasStatus_t status, const char *reason,
                   const std::function<void(Matmul &)> &spoil,
                   Shape shape = {}) {
  Matmul m(shape);
  spoil(m);
  const Matrix before = m.d;
  testContext = reason;
  CHECK(m.run() == status);
  CHECK(std::strstr(mublasLtExtLastError(), reason) &&
        m.d.bytes == before.bytes);
}

} // namespace

TEST(api, every_attribute_has_a_test_of_its_effect) {
  CHECK(kMatmulAttributes.size() == 35 && kEmulationAttributes.size() == 6);
  for (const auto &attribute : kMatmulAttributes)
    CHECK(hasTest("effect", testContext = attribute.name));
  for (const auto &attribute : kEmulationAttributes)
    CHECK(hasTest("emulation", testContext = attribute.name));
}

TEST(api, sizes_defaults_and_size_queries) {
  Matmul m;
  for (const auto &attribute : kMatmulAttributes)
    checkAttribute(m.desc, attribute, mublasLtMatmulDescSetAttribute,
                   mublasLtMatmulDescGetAttribute);
  mublasLtEmulationDesc_t created;
  CHECK(mublasLtEmulationDescCreate(&created) == kSuccess);
  for (mublasLtEmulationDesc_t emulation : {created, &m.emulation})
    for (const auto &attribute : kEmulationAttributes)
      checkAttribute(emulation, attribute, mublasLtEmulationDescSetAttribute,
                     mublasLtEmulationDescGetAttribute);
  CHECK(mublasLtEmulationDescDestroy(created) == kSuccess);
  int32_t value = 0;
  CHECK(mublasLtMatmulDescSetAttribute(
            m.desc, mublasLtMatmulDescAttributes_t(9), &value, 4) == kInvalid);
}

TEST(api, initialising_needs_enough_room) {
  mublasLtEmulationDescOpaque_t storage;
  CHECK(mublasLtEmulationDescInit_internal(&storage, sizeof storage - 1) ==
        MUBLAS_STATUS_ALLOC_FAILED);
  CHECK(mublasLtEmulationDescInit_internal(&storage, sizeof storage) ==
        kSuccess);
}

TEST(api, a_matmul_needs_a_handle) {
  Matmul m;
  mublasLtDestroy(m.handle);
  m.handle = nullptr;
  CHECK(m.run() == MUBLAS_STATUS_NOT_INITIALIZED);
}

TEST(api, candidates_differ_and_respect_the_workspace) {
  Matmul m({40, 24, 32, 1, true});
  auto all = m.candidates();
  CHECK(all.size() >= 4 && m.candidates(0).size() == all.size() - 1);
  for (size_t i = 0; i < all.size(); ++i) {
    for (size_t j = 0; j < i; ++j)
      CHECK(std::memcmp(&all[i].algo, &all[j].algo, sizeof all[i].algo));
    if (auto starved = all[i]; starved.workspaceSize--)
      CHECK(m.run(&starved) == kInvalid);
  }
}

TEST(api, an_algorithm_must_be_ours_and_suit_the_types) {
  mublasLtMatmulHeuristicResult_t unset = {},
                                  forFloats = Matmul().candidates()[0];
  CHECK(Matmul().run(&unset) == kInvalid);
  CHECK(Matmul({}, F64, F64).run(&forFloats) == kUnsupported);
}

TEST(api, an_algorithm_serves_other_shapes) {
  for (const auto &candidate : Matmul({64, 2, 64, 1, true}).candidates())
    for (Shape shape : {Shape{}, Shape{3, 50, 9, 2, false, true}}) {
      Matmul m(shape);
      CHECK(m.run(&candidate) == kSuccess);
      expectEqual(m.d, m.plainProduct());
    }
}

TEST(api, refusals_name_their_cause_and_write_nothing) {
  Matrix aux(F32, 24, 13);
  expectRefusal(kInvalid, "rows differ", [](Matmul &m) { m.b.rows -= 1; });
  expectRefusal(kInvalid, "D's shape", [](Matmul &m) { m.a.rows -= 1; });
  expectRefusal(kInvalid, "C's shape", [](Matmul &m) { m.c.cols -= 1; });
  expectRefusal(kInvalid, "leading dimension", [](Matmul &m) { m.a.ld -= 1; });
  expectRefusal(kInvalid, "too large", [](Matmul &m) { m.a.ld = INT64_MAX; });
  expectRefusal(kInvalid, "batch counts", [](Matmul &m) { m.a.batches = 2; });
  expectRefusal(kInvalid, "batch offset",
                [](Matmul &m) { m.d.batchStride = 0; }, {2, 3, 4, 2});
  expectRefusal(kInvalid, "A or B is NULL",
                [](Matmul &m) { m.a.bytes = std::vector<uint8_t>(); });
  expectRefusal(kInvalid, "C is NULL", [](Matmul &m) {
    m.beta.fill(1), m.c.bytes = std::vector<uint8_t>();
  });
  expectRefusal(kInvalid, "bias pointer",
                [](Matmul &m) { m.setEpilogue(MUBLASLT_EPILOGUE_BIAS); });
  expectRefusal(kInvalid, "unknown epilogue",
                [](Matmul &m) { m.set(MUBLASLT_MATMUL_DESC_EPILOGUE, 3); });
  expectRefusal(kInvalid, "unknown transform",
                [](Matmul &m) { m.set(MUBLASLT_MATMUL_DESC_TRANSA, 0); });
  expectRefusal(kInvalid, "multiples of 8", [&](Matmul &m) {
    m.setEpilogue(MUBLASLT_EPILOGUE_RELU_AUX, nullptr, &aux);
  });
  expectRefusal(kInvalid, "aux amax", [&](Matmul &m) {
    m.set(MUBLASLT_MATMUL_DESC_EPILOGUE_AUX_AMAX_POINTER, aux.data());
  });
  expectRefusal(kInvalid, "device pointer mode", [](Matmul &m) {
    m.set(MUBLASLT_MATMUL_DESC_ALPHA_BATCH_STRIDE, int64_t{1});
  });
  expectRefusal(kUnsupported, "64-bit compute",
                [](Matmul &m) { m.a.type = F64; });
  expectRefusal(kUnsupported, "complex", [](Matmul &m) { m.a.type = C64; });
  expectRefusal(kUnsupported, "8-bit integer", [](Matmul &m) {
    m.set(MUBLASLT_MATMUL_DESC_COMPUTE_TYPE, MUBLAS_COMPUTE_32I);
  });
}

TEST(simulation, approves_what_it_then_refuses) {
  for (auto [input, output] : {std::pair{F16, F16}, {I8, I32}, {I8, F32}}) {
    Matmul m({}, input, output);
    CHECK(mublasLtExtSimulateDevice(m.handle) == kSuccess);
    auto candidates = m.candidates();
    CHECK(candidates.size() == 1 && candidates[0].workspaceSize == 0);
    CHECK(m.run(&candidates[0]) == kUnsupported && m.run() == kUnsupported);
  }
}

TEST(simulation, silently_drops_the_epilogue_of_a_batch) {
  for (Index batches : {1, 2}) {
    Matmul m({19, 13, 37, batches}, F16, F32);
    CHECK(mublasLtExtSimulateDevice(m.handle) == kSuccess);
    Matrix bias(F32, 19);
    m.setEpilogue(MUBLASLT_EPILOGUE_GELU_BIAS, &bias);
    m.expect(
        [&](Index b, Index i, Index j) {
          return batches == 1 ? geluErf(m.product(b, i, j) + bias[i])
                              : m.product(b, i, j);
        },
        3e-7);
  }
}

TEST(simulation, has_no_extensions) {
  expectRefusal(kUnsupported, "no extensions", [](Matmul &m) {
    mublasLtExtSimulateDevice(m.handle);
    m.setEpilogue(MUBLASLT_EPILOGUE_GELU);
    m.set(MUBLASLT_MATMUL_DESC_EXT_GELU_FORM, MUBLASLT_EXT_GELU_TANH);
  });
  expectRefusal(kUnsupported, "no extensions", [](Matmul &m) {
    mublasLtExtSimulateDevice(m.handle);
    m.set(MUBLASLT_MATMUL_DESC_EXT_FROZEN_A, int64_t{1});
  });
}

TEST(simulation, leaves_a_candidates_state_unset) {
  Matmul m;
  std::vector<mublasLtMatmulHeuristicResult_t> results(1);
  results[0].state = kInvalid;
  CHECK(m.query(results) == kSuccess && results[0].state == kSuccess);
  results[0].state = kInvalid;
  mublasLtExtSimulateDevice(m.handle);
  CHECK(m.query(results) == kSuccess && results[0].state == kInvalid);
}
