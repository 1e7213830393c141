// The checks that decide whether the widest kernels, and oneDNN, are used.
#include "api/descriptors.h"
#include "fixture.h"
#include "products/libraries.h"
#include "products/products.h"

#include <cstdlib>
#include <cstring>

namespace mublaslt::host {
extern const Kernels portableKernels;
}
namespace host = mublaslt::host;
using host::Kernels, host::kernels, host::portableKernels;

TEST(dispatch, the_kernels_in_use_agree_with_the_portable_ones) {
  CHECK(agree(kernels(), portableKernels));
}

TEST(dispatch, faulty_kernels_do_not_agree) {
  Kernels faulty = portableKernels;
  faulty.multiply = [](const auto &x, const auto &w, Index cols,
                       const auto &out, const auto &upcoming) {
    portableKernels.multiply(x, w, cols - 1, out, upcoming);
  };
  CHECK(!agree(faulty, portableKernels));
  faulty = portableKernels;
  faulty.packAndMultiply = [](auto const &x, auto const &w, float *to,
                              auto const &out) {
    portableKernels.packAndMultiply(x, w, to, out);
    to[x.length] += 1;
  };
  CHECK(!agree(faulty, portableKernels));
}

// Falling back keeps users' results right, but must not go unnoticed here.
TEST(dispatch, onednn_is_used_if_it_is_there) {
  const bool present = std::strstr(mublasLtExtDescription(), "oneDNN");
  Matmul m({40, 24, 32, 1, true});
  m.expectOfEveryAlgorithm(m.plainProduct());
  CHECK(bool(m.desc->memo.primitive) == present);
  CHECK(host::oneDnnTakesSmallBytes() == present);
}

TEST(dispatch, ordinary_bf16_values_go_to_onednn) {
  const bool present = std::strstr(mublasLtExtDescription(), "oneDNN");
  for (double value : {0.0, -0.0, 0x1p-100}) {
    Matmul m({40, 40, 40, 1, true}, BF16, F32);
    m.a.set(0, 3, 5, value);
    m.expectOfEveryAlgorithm(m.plainProduct(), 1e-29);
    CHECK(bool(m.desc->memo.primitive) == present);
  }
}

// The flags are set here, so that the choice is tested on any CPU. The library
// still checks oneDNN's results before it relies on them.
TEST(dispatch, few_rows_prefer_onednn_but_keep_their_list) {
  auto *library = const_cast<host::OneDnn *>(host::oneDnn());
  if (!library || kernels().lanes < 8)
    return;
  const host::OneDnn found = *library;
  library->hasVnni = library->hasBf16 = true;
  for (auto [input, output] : {std::pair{I8, I32}, {BF16, BF16}, {F32, F32}})
    for (auto [rows, depth] : {std::pair{8, 256}, {7, 256}, {8, 255}}) {
      Matmul m({256, rows, depth, 1, true}, input, output);
      const auto listed = m.candidates();
      const bool isWider = input != F32 && rows == 8 && depth == 256;
      for (size_t index = 0; index < listed.size(); ++index) {
        const auto &algo = listed[index].algo;
        const bool isOneDnn = algo.data[1] == uint64_t(host::Engine::OneDnn);
        CHECK(index || !isOneDnn);
        CHECK(bool(mublasLtExtIsPreferred(&algo)) ==
              (isWider ? isOneDnn : index == 0));
      }
    }
  *library = found;
}

TEST(dispatch, bf16_extremes_are_found_at_every_place) {
  constexpr uint16_t kOne = 0x3f80, kMinusHalf = 0xbf00, kMinusZero = 0x8000,
                     kMinusInfinity = 0xff80;
  for (const Kernels *kernel : {&kernels(), &portableKernels})
    for (Index length = 1; length < 70; ++length)
      for (Index place = 0; place <= length; ++place) {
        // Two lines, each with one element of padding.
        std::vector<uint16_t> values(2 * (length + 1), kMinusZero);
        values[0] = kOne;
        auto with = [&](uint16_t value) {
          values[length + 1 + place] = value;
          return kernel->magnitudesOfBf16(
              {values.data(), host::Type::BF16, length + 1, 2, length});
        };
        CHECK(with(kMinusHalf).least == (place < length ? 0.5f : 1.0f));
        CHECK(with(kMinusInfinity).areFinite == (place == length));
      }
}

#ifdef __x86_64__
TEST(dispatch, a_cpu_with_avx512_uses_it) {
  bool expected =
      __builtin_cpu_supports("avx512bw") && !std::getenv("ONEDNN_MAX_CPU_ISA");
  CHECK(!expected || !std::strcmp(kernels().name, "avx512"));
}
#endif
