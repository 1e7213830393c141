// The musa back end on the test SDK's releases, which are as awkward as the
// vendor's are known to be.
#include "support/matmul.h"

#include <filesystem>

using namespace mublasltrt;

namespace {

// Its kernel stores the architecture that it was compiled for.
Module architectureModule() {
  return Module([](auto *instance) {
    mublasltrt_kernel_source(instance, R"(
      extern "C" __global__ void store(float *out, int *) { *out = __MUSA_ARCH__; })");
    mublasltrt_kernel_create(instance, 0, "store", nullptr, "");
  });
}

double architectureOfKernels() {
  const Tensor out(f32, {});
  architectureModule().run([&](auto *call, auto *) {
    const int64_t address = addressOf(out.array.data);
    mublasltrt_launch(call, 0, 1, 1, &address, 1, 1, 0);
  });
  return out.get()[0].real();
}

std::string info() { return mublasltrt_target_info(nullptr, 0); }

class WithFault {
public:
  explicit WithFault(const char *word) : words(std::getenv("MUSA_TEST_SDK")) {
    setenv("MUSA_TEST_SDK", concat(words, ",", word).c_str(), 1);
  }
  ~WithFault() { setenv("MUSA_TEST_SDK", words.c_str(), 1); }

private:
  const std::string words;
};

} // namespace

TEST(releases, kernelsAreCompiledForTheDevice) {
  const FreshCache cache;
  const bool isNewer = info().find("mp_31") != std::string::npos;
  CHECK_EQUAL(architectureOfKernels(), isNewer ? 310 : 220);
}

TEST(releases, aRefusedPreferenceIsNotFatal) {
  const auto candidatesOf = [](const Matmul &matmul) {
    const std::string plans = mublasltrt_instance_matmuls(matmul.check().get());
    return plans.find("\"workspace_bytes\"") != std::string::npos;
  };
  Matmul narrow(bf16, 8, 8, 8), unaligned(f32, 8, 8, 8);
  unaligned.input(role::a, f32, {8, 8}, {{}, 4});
  CHECK(candidatesOf(narrow));
  CHECK(!candidatesOf(unaligned));
}

TEST(releases, aCallRunsOnAStreamOfItsOwn) {
  const Matmul matmul(f32, 3, 4, 5);
  Module module = matmul.module();
  matmul.runAndCheck(module, newStream().get());
}

TEST(release_4_3, whatIsNotExportedIsNamed) {
  CHECK(contains(info(), "musaThreadExchangeStreamCaptureMode"));
  CHECK(contains(info(), "mublasLtEmulationDescCreate"));
  CHECK(contains(info(), "MUBLASLT_EPILOGUE_BGRADB"));
}

TEST(release_4_3, onlyWhatNeedsAMissingFunctionFails) {
  Matmul matmul(f64, 3, 4, 5);
  matmul.check();
  matmul.attributes[MUBLASLTRT_ATTR_EMULATION_KIND] =
      MUBLASLTRT_EMULATION_KIND_FIXED_POINT;
  CHECK(contains(failureOf(MUBLASLTRT_NOT_SUPPORTED, [&] { matmul.check(); }),
                 "no emulation descriptor"));
}

// A capture would end the process.
TEST(release_4_3, aModuleThatAvoidsGraphsRecordsNone) {
  const Matmul matmul(bf16, 8, 8, 8);
  Module module([&](auto *instance) { matmul.describe(instance); },
                MUBLASLTRT_MODULE_REPLAYABLE | MUBLASLTRT_MODULE_AVOIDS_GRAPHS);
  for (int run = 0; run < 4; ++run)
    module.run([&](auto *call, auto *) {
      matmul.execute(call);
      matmul.execute(call);
    });
  matmul.compare(matmul.expected());
  CHECK_EQUAL(module.counter("graph_captures"), 0);
}

TEST(releases_from_5_1, mccCompilesWhatMtrtcCannot) {
  for (const char *fault : {"mtrtc-fails", "mtrtc-makes-bad-images"}) {
    const FreshCache cache;
    const WithFault with(fault);
    CHECK(architectureOfKernels() >= 220);
    const std::filesystem::directory_iterator files(cache.folder + "/kernels");
    CHECK_EQUAL(std::distance(begin(files), end(files)), 1);
  }
}

TEST(releases_from_5_1, whenBothCompilersFailBothAreQuoted) {
  const WithFault with("mtrtc-fails");
  const std::string message = failureOf(MUBLASLTRT_LIBRARY_FAILURE, [] {
    Module([](auto *instance) {
      mublasltrt_kernel_source(instance, "no_such_type x;");
      mublasltrt_kernel_create(instance, 0, "x", nullptr, "");
    });
  });
  CHECK(contains(message, "error in MTRTC") &&
        contains(message, "no_such_type"));
}

TEST(releases_from_5_1, aCaptureIsSeenWithoutTheUsualQuery) {
  const Matmul matmul(bf16, 3, 4, 5);
  Module module = matmul.module();
  const Handle stream = newStream();
  CHECK(gpu().beginCapture(stream.get()));
  const uint64_t first = gpu().captureId(stream.get());
  module.run([&](auto *call, auto *) { matmul.execute(call); }, {}, {},
             stream.get(), /*wait=*/false);
  CHECK(gpu().endCapture(stream.get()) && gpu().beginCapture(stream.get()));
  const uint64_t second = gpu().captureId(stream.get());
  gpu().endCapture(stream.get());
  CHECK(mublasltrt_instance_is_captured(module.get()));
  CHECK(first && second && first != second);
}
