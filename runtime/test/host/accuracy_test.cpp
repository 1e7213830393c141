// Sums of millions of equal terms, whose rounding errors all lean one way.
#include "fixture.h"
#include "products/algorithm.h"

namespace {

using mublaslt::host::Engine;

constexpr Index kTerms = 1 << 21;

// Two rows of tenths in A, and a column of ones in B.
struct Tenths : Matmul {
  Tenths(Type type, bool alongDepth)
      : Matmul({2, 1, kTerms, 1, alongDepth}, type, type),
        sum(kTerms * rounded(type, 0.1)) {
    a.drawFrom({0.1});
    b.drawFrom({1});
  }

  const double sum;
};

} // namespace

// Added one by one in f32, these terms are out by 2e-2.
TEST(accuracy, a_long_product_and_its_bias_gradient) {
  for (auto [type, ofProduct, ofGradient] :
       {std::tuple{F32, 3e-6, 2e-7}, {F64, 1e-14, 3e-15}})
    for (bool alongDepth : {true, false}) {
      Tenths m(type, alongDepth);
      Matrix gradient(type, 2);
      m.setEpilogue(MUBLASLT_EPILOGUE_BGRADA, &gradient);
      for (const auto &algorithm : m.everyAlgorithm()) {
        const Engine engine = Engine(algorithm.algo.data[1]);
        // A library sums in its own order, and packing all of A is slow.
        if (engine == Engine::OneDnn || engine == Engine::Blas ||
            engine == Engine::Prepacked)
          continue;
        testContext = nameOf(algorithm);
        CHECK(m.run(&algorithm) == kSuccess);
        CHECK_NEAR(m.d[1] / m.sum, 1, ofProduct);
        CHECK_NEAR(gradient[1] / m.sum, 1, ofGradient);
      }
    }
}

TEST(accuracy, amax_is_of_the_values_that_are_stored) {
  for (Type output : {F32, F16, BF16})
    for (Index depth : {37, 16385}) {
      Matmul m({3, 5, depth, 1, true}, F32, output);
      m.alpha.fill(0.1);
      Matrix amax(F32, 1);
      m.set(MUBLASLT_MATMUL_DESC_AMAX_D_POINTER, amax.data());
      for (const auto &algorithm : m.everyAlgorithm()) {
        CHECK(m.run(&algorithm) == kSuccess);
        double largest = 0;
        for (Index at = 0; at < 15; ++at)
          largest = std::fmax(largest, std::fabs(m.d.get(0, at % 3, at / 3)));
        CHECK_EQUAL(rounded(output, amax[0]), largest);
      }
    }
}
