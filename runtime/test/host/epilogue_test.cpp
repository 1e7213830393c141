// The effect of the attributes that describe the epilogue.
#include "fixture.h"

namespace {

constexpr double kGeluTolerance = 3e-7;

// An aux matrix whose leading dimension is a multiple of 8.
Matrix auxFor(const Shape &s, Type type, Index spare = 0) {
  Matrix aux(type, (s.m + 7) / 8 * 8 + spare, s.n, s.batches);
  aux.rows = s.m;
  return aux;
}

Matrix maskFor(const Shape &s) {
  return Matrix(U8, (s.m + 127) / 128 * 16, s.n, s.batches);
}
bool bitOf(const Matrix &mask, Index b, Index i, Index j) {
  return int(mask.get(b, i / 8, j)) >> i % 8 & 1;
}

double slope(double (*gelu)(double), double x) {
  constexpr double h = 1e-3;
  return (8 * (gelu(x + h) - gelu(x - h)) - gelu(x + 2 * h) + gelu(x - 2 * h)) /
         (12 * h);
}

void checkAux(Shape shape, Type type, Index spare) {
  Matmul m(shape);
  Matrix aux = auxFor(shape, type, spare);
  m.setEpilogue(MUBLASLT_EPILOGUE_GELU_AUX, nullptr, &aux);
  if (type != F32)
    m.set(MUBLASLT_MATMUL_DESC_EPILOGUE_AUX_DATA_TYPE, type);
  m.expect(
      [&](Index b, Index i, Index j) { return geluErf(m.product(b, i, j)); },
      kGeluTolerance);
  expectEqual(aux, m.plainProduct());
}

void checkColumnSums(const Matrix &gradient, const Matmul::Expected &term,
                     Index terms, double tolerance) {
  expectEqual(
      gradient,
      [&](Index b, Index i, Index) {
        double sum = 0;
        for (Index j = 0; j < terms; ++j)
          sum += term(b, i, j);
        return sum;
      },
      tolerance);
}

// D = A, so that a test chooses what the epilogue sees.
struct Identity : Matmul {
  Identity(const std::vector<double> &values, Type input, Type output)
      : Matmul({Index(values.size()), 1, 1}, input, output) {
    a.fill([&](Index, Index i, Index) { return values[i]; });
    b.fill(1);
  }
};

} // namespace

TEST(effect, EPILOGUE) {
  for (Type type : {F32, F64}) {
    Matmul m({70, 21, 9}, type, type);
    Matrix bias(type, 70);
    auto check = [&](mublasLtEpilogue_t epilogue, bool biased,
                     double (*activation)(double)) {
      m.setEpilogue(epilogue, &bias);
      m.expectOfEveryAlgorithm(
          [&](Index b, Index i, Index j) {
            return activation(m.product(b, i, j) + biased * bias[i]);
          },
          type == F32 ? kGeluTolerance : 1e-15);
    };
    check(MUBLASLT_EPILOGUE_RELU, false,
          [](double x) { return std::max(x, 0.0); });
    check(MUBLASLT_EPILOGUE_RELU_BIAS, true,
          [](double x) { return std::max(x, 0.0); });
    check(MUBLASLT_EPILOGUE_GELU, false, geluErf);
    check(MUBLASLT_EPILOGUE_GELU_BIAS, true, geluErf);
    m.set(MUBLASLT_MATMUL_DESC_EXT_GELU_FORM, MUBLASLT_EXT_GELU_TANH);
    check(MUBLASLT_EPILOGUE_GELU_BIAS, true, geluTanh);
  }
}

TEST(effect, BIAS_POINTER) {
  Matmul m({9, 9, 9, 2});
  for (Matrix bias : {Matrix(F32, 9), Matrix(F32, 9)}) {
    m.setEpilogue(MUBLASLT_EPILOGUE_BIAS, &bias);
    m.expect([&](Index b, Index i, Index j) {
      return m.product(b, i, j) + bias[i];
    });
  }
}

TEST(effect, BIAS_BATCH_STRIDE) {
  Matmul m({19, 13, 7, 3});
  Matrix bias(F32, 19, 1, 3, 5);
  m.setEpilogue(MUBLASLT_EPILOGUE_BIAS, &bias);
  m.expect([&](Index b, Index i, Index j) {
    return m.product(b, i, j) + bias.get(b, i, 0);
  });
}

TEST(effect, BIAS_DATA_TYPE) {
  auto check = [](Type input, Type output, Type biasType, bool stated) {
    Matmul m({}, input, output);
    Matrix bias(biasType, 19);
    m.setEpilogue(MUBLASLT_EPILOGUE_BIAS, &bias);
    m.set(MUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, stated ? int32_t(biasType) : -1);
    m.expect([&](Index b, Index i, Index j) {
      return m.product(b, i, j) + bias[i];
    });
  };
  check(F32, F32, F16, true);
  check(BF16, BF16, F32, true);
  check(F16, F16, F16, false);
  check(E4M3, E4M3, BF16, false);
  check(I8, I8, F32, false);
}

TEST(effect, EPILOGUE_AUX_POINTER) { checkAux({}, F32, 0); }
TEST(effect, EPILOGUE_AUX_LD) { checkAux({}, F32, 16); }
TEST(effect, EPILOGUE_AUX_BATCH_STRIDE) { checkAux({19, 13, 37, 3}, F32, 0); }
TEST(effect, EPILOGUE_AUX_DATA_TYPE) { checkAux({}, E4M3, 0); }

TEST(epilogue, relu_mask_round_trip) {
  for (Shape shape : {Shape{19, 13, 7, 2}, Shape{555, 20, 90, 1, true},
                      Shape{300, 2, 64, 1, true}}) {
    Matmul forward(shape), backward(shape);
    Matrix bias(F32, shape.m), gradient(F32, shape.m, 1, shape.batches);
    bias.set(0, 3, 0, NAN);
    Matrix mask = maskFor(shape);
    forward.setEpilogue(MUBLASLT_EPILOGUE_RELU_AUX_BIAS, &bias, &mask);
    for (const auto &candidate : forward.candidates()) {
      mask.fill([](Index, Index, Index) { return randomBelow(256); });
      CHECK(forward.run(&candidate) == kSuccess);
      expectEqual(forward.d, [&](Index b, Index i, Index j) {
        double input = forward.product(b, i, j) + bias[i];
        CHECK(bitOf(mask, b, i, j) == !(input <= 0));
        return std::max(input, 0.0);
      });
    }
    auto masked = [&](Index b, Index i, Index j) {
      return bitOf(mask, b, i, j) ? backward.product(b, i, j) : 0;
    };
    backward.setEpilogue(MUBLASLT_EPILOGUE_DRELU, nullptr, &mask);
    backward.expect(masked);
    backward.setEpilogue(MUBLASLT_EPILOGUE_DRELU_BGRAD, &gradient, &mask);
    backward.expectOfEveryAlgorithm(masked);
    checkColumnSums(gradient, masked, shape.n, 0);
  }
}

TEST(epilogue, gelu_gradients) {
  for (auto [type, tolerance] :
       {std::pair{F32, 1e-6}, {F64, 1e-10}, {BF16, 0x1p-7}})
    for (auto form : {MUBLASLT_EXT_GELU_ERF, MUBLASLT_EXT_GELU_TANH}) {
      const Shape shape = {150, 21, 7, 2};
      Matmul m(shape, type, type);
      Matrix aux = auxFor(shape, type), gradient(type, 150, 1, 2);
      aux.fill([](Index, Index, Index) { return 3 * randomNormal(); });
      m.set(MUBLASLT_MATMUL_DESC_EXT_GELU_FORM, form);
      auto expected = [&, form = form](Index b, Index i, Index j) {
        return m.product(b, i, j) *
               slope(form == MUBLASLT_EXT_GELU_ERF ? geluErf : geluTanh,
                     aux.get(b, i, j));
      };
      m.setEpilogue(MUBLASLT_EPILOGUE_DGELU, nullptr, &aux);
      m.expect(expected, tolerance);
      m.setEpilogue(MUBLASLT_EPILOGUE_DGELU_BGRAD, &gradient, &aux);
      m.expect(expected, tolerance);
      checkColumnSums(gradient, expected, shape.n, 4 * tolerance);
    }
}

TEST(epilogue, operand_sums) {
  for (int transposes = 0; transposes < 4; ++transposes) {
    Matmul m({140, 5, 300, 2, bool(transposes & 1), bool(transposes & 2)}, F16,
             F32);
    Matrix ofA(F32, 140, 1, 2), ofB(F32, 5, 1, 2);
    m.setEpilogue(MUBLASLT_EPILOGUE_BGRADA, &ofA);
    m.expect(m.plainProduct());
    checkColumnSums(
        ofA, [&](Index b, Index i, Index k) { return m.left(b, i, k); }, 300,
        0);
    m.setEpilogue(MUBLASLT_EPILOGUE_BGRADB, &ofB);
    CHECK(m.run() == kSuccess);
    checkColumnSums(
        ofB, [&](Index b, Index j, Index k) { return m.right(b, k, j); }, 300,
        0);
  }
}

TEST(elementwise, activations_over_the_whole_range) {
  std::vector<double> values = {NAN,   INFINITY, -INFINITY, 3e38,
                                -3e38, 1e-30,    -1e-30,    0};
  for (double x = -9; x < 9; x += 0x1p-9)
    values.push_back(x);
  for (Type type : {F32, F64}) {
    Identity m(values, type, type);
    m.setEpilogue(MUBLASLT_EPILOGUE_RELU);
    m.expectOfEveryAlgorithm(
        [&](Index, Index i, Index) { return m.a[i] <= 0 ? 0 : m.a[i]; });
    m.setEpilogue(MUBLASLT_EPILOGUE_GELU);
    for (auto gelu : {geluErf, geluTanh}) {
      m.set(MUBLASLT_MATMUL_DESC_EXT_GELU_FORM,
            gelu == geluErf ? MUBLASLT_EXT_GELU_ERF : MUBLASLT_EXT_GELU_TANH);
      m.expectOfEveryAlgorithm(
          [&](Index, Index i, Index) { return gelu(m.a[i]); }, 0x1p-22);
      CHECK(m.run() == kSuccess);
      // Small results keep their relative accuracy too.
      for (Index i = 0; i < m.a.rows; ++i)
        if (std::fabs(m.a[i]) < 3)
          CHECK_NEAR(m.d[i], gelu(m.a[i]), 4e-6 * std::fabs(gelu(m.a[i])));
    }
  }
}

TEST(elementwise, every_narrow_code_widens) {
  for (Type type : {F16, BF16, E4M3, E5M2}) {
    const Index width = type == F16 || type == BF16 ? 2 : 1,
                codes = Index{1} << 8 * width;
    Identity m(std::vector<double>(codes), type, F32);
    for (Index i = 0; i < codes * width; ++i)
      m.a.bytes[i] = i / width >> 8 * (i % width);
    m.expect([&](Index, Index i, Index) { return m.a[i]; });
  }
}

TEST(elementwise, results_round_to_nearest_even) {
  std::vector<double> values = {NAN,   INFINITY, -INFINITY, 0,      65519,
                                65520, 464,      61440,     3e38,   0x1.ffp127,
                                127.5, -128.5,   0x1p31,    -0x1p31};
  for (int exponent = -27; exponent < 33; ++exponent)
    for (int bit = 1; bit < 13; ++bit)
      for (double above : {0.0, 0x1p-23, -0x1p-23})
        for (int odd : {1, 3, -1 - (2 << bit)})
          values.push_back(
              std::ldexp(1 + std::ldexp(odd, -bit) + above, exponent));
  for (Type type : {F16, BF16, E4M3, E5M2, I8, U8}) {
    Identity m(values, F32, type);
    testContext = "type " + std::to_string(type);
    m.expect([&](Index, Index i, Index) { return m.a[i]; });
  }
}
