// Every algorithm on random shapes, layouts, types and epilogues.
#include "fixture.h"

#include <complex>
#include <cstdlib>

namespace {

template <class T> T pick(std::initializer_list<T> choices) {
  return choices.begin()[randomBelow(choices.size())];
}

Shape randomShape() {
  for (;;) {
    auto side = [] {
      return randomBelow(2)
                 ? 1 + randomBelow(70)
                 : pick<Index>({1, 2, 3, 4, 8, 16, 48, 64, 130, 600, 2100});
    };
    Shape s = {side(),          side(),
               side(),          pick<Index>({1, 1, 2, 5}),
               !randomBelow(2), !randomBelow(2)};
    if (!randomBelow(8))
      s.m = s.n = s.k;
    if (s.m * s.n * (s.k + 16) * s.batches < 1'500'000)
      return s;
  }
}

void varyLayouts(Matmul &m) {
  for (Matrix *matrix : {&m.a, &m.b, &m.c, &m.d}) {
    if (!randomBelow(2))
      *matrix = Matrix(matrix->type, matrix->rows, matrix->cols,
                       matrix->batches, randomBelow(6), !randomBelow(4));
    if (matrix != &m.d && !randomBelow(4))
      matrix->batchStride = 0;
  }
}

void checkRandomProblem(Type input, Type output) {
  const Shape s = randomShape();
  Matmul m(s, input, output);
  varyLayouts(m);
  const double alpha = pick({1, 1, -2}), beta = pick({0, 0, 1, 3});
  m.alpha.fill(alpha);
  m.beta.fill(beta);
  m.inPlace = !randomBelow(3);
  m.tabled = !randomBelow(4);
  const bool biased = !m.tabled && randomBelow(2),
             relu = !m.tabled && randomBelow(2);
  Matrix bias(output, s.m, 1, s.batches);
  m.setEpilogue(
      biased ? (relu ? MUBLASLT_EPILOGUE_RELU_BIAS : MUBLASLT_EPILOGUE_BIAS)
             : (relu ? MUBLASLT_EPILOGUE_RELU : MUBLASLT_EPILOGUE_DEFAULT),
      &bias);
  m.set(MUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, output);
  m.set(MUBLASLT_MATMUL_DESC_EXT_FROZEN_A, int64_t(!randomBelow(4)));
  m.set(MUBLASLT_MATMUL_DESC_FAST_ACCUM, int8_t(randomBelow(2)));
  testContext = std::to_string(s.batches) + "x" + std::to_string(s.m) + "x" +
                std::to_string(s.n) + "x" + std::to_string(s.k) +
                (s.transposeA ? " T" : " N") + (s.transposeB ? "T" : "N");
  m.expectOfEveryAlgorithm([&](Index b, Index i, Index j) {
    double value = alpha * m.product(b, i, j) +
                   beta * (m.inPlace ? m.d : m.c).get(b, i, j) +
                   (biased ? bias.get(b, i, 0) : 0);
    return relu ? std::max(value, 0.0) : value;
  });
}

// MUBLASLT_TEST_REPEAT multiplies the number of cases.
void checkRandomProblems(int count, Type input, Type output) {
  const char *repeat = std::getenv("MUBLASLT_TEST_REPEAT");
  for (int i = 0; i < count * (repeat ? std::atoi(repeat) : 1); ++i)
    checkRandomProblem(input, output);
}

void checkComplex(Type type, mublasOperation_t opA, mublasOperation_t opB) {
  using Complex = std::complex<double>;
  Matmul m({21, 5, 18, 2, opA != MUBLAS_OP_N, opB != MUBLAS_OP_N}, type, type);
  m.set(MUBLASLT_MATMUL_DESC_TRANSA, opA);
  m.set(MUBLASLT_MATMUL_DESC_TRANSB, opB);
  Matrix bias(type, 21);
  m.setEpilogue(MUBLASLT_EPILOGUE_BIAS, &bias);
  m.alpha.set(0, 0, 0, -2, 1);
  m.beta.set(0, 0, 0, 0.5, 1);
  auto at = [](const Matrix &x, Index b, Index i, Index j) {
    return Complex(x.get(b, i, j), x.get(b, i, j, 1));
  };
  auto expected = [&](Index b, Index i, Index j) {
    Complex sum;
    for (Index k = 0; k < 18; ++k)
      sum += Complex(m.left(b, i, k),
                     m.left(b, i, k, 1) * (opA == MUBLAS_OP_C ? -1 : 1)) *
             Complex(m.right(b, k, j),
                     m.right(b, k, j, 1) * (opB == MUBLAS_OP_C ? -1 : 1));
    return Complex(1, -2) * sum + Complex(0, 0.5) * at(m.c, b, i, j) +
           at(bias, 0, i, 0);
  };
  for (const auto &candidate : m.candidates()) {
    m.d.fill(0);
    CHECK(m.run(&candidate) == kSuccess);
    for (Index i = 0; i < 2 * 21 * 5; ++i)
      CHECK(at(m.d, i % 2, i / 2 % 21, i / 42) ==
            expected(i % 2, i / 2 % 21, i / 42));
  }
}

} // namespace

TEST(products, f32) { checkRandomProblems(80, F32, F32); }
TEST(products, f64) { checkRandomProblems(20, F64, F64); }
TEST(products, f16) { checkRandomProblems(10, F16, F16); }
TEST(products, f16_to_f32) { checkRandomProblems(6, F16, F32); }
TEST(products, e4m3_to_bf16) { checkRandomProblems(6, E4M3, BF16); }
TEST(products, e5m2_to_e4m3) { checkRandomProblems(6, E5M2, E4M3); }
TEST(bf16, to_bf16) { checkRandomProblems(12, BF16, BF16); }
TEST(bf16, to_f32) { checkRandomProblems(8, BF16, F32); }
TEST(int8, to_i32) { checkRandomProblems(25, I8, I32); }
TEST(int8, unsigned_to_i32) { checkRandomProblems(6, U8, I32); }

TEST(products, large_enough_for_threads_and_blocks) {
  for (Shape shape : {Shape{300, 210, 70}, Shape{70, 250, 1100, 1, true},
                      Shape{1100, 16, 300, 1, true}, Shape{2500, 2, 600},
                      Shape{1, 3000, 300}}) {
    Matmul m(shape);
    m.expectOfEveryAlgorithm(m.plainProduct());
  }
}

TEST(products, complex_with_every_transform) {
  for (Type type : {C64, C128})
    for (auto opA : {MUBLAS_OP_N, MUBLAS_OP_T, MUBLAS_OP_C})
      for (auto opB : {MUBLAS_OP_N, MUBLAS_OP_T, MUBLAS_OP_C})
        checkComplex(type, opA, opB);
}

TEST(products, no_depth_leaves_the_epilogue) {
  for (auto [input, output] :
       {std::pair{F32, F32}, {F64, F64}, {BF16, BF16}, {I8, I32}}) {
    Matmul m({3, 2, 0}, input, output);
    Matrix bias(output, 3);
    m.setEpilogue(MUBLASLT_EPILOGUE_RELU_BIAS, &bias);
    m.expectOfEveryAlgorithm(
        [&](Index, Index i, Index) { return std::max(bias[i], 0.0); });
  }
}

TEST(products, empty_results_succeed) {
  CHECK(Matmul({0, 2, 3}).run() == kSuccess);
  CHECK(Matmul({2, 0, 3}).run() == kSuccess);
}

TEST(products, beta_of_zero_reads_nothing) {
  for (Type type : {F32, F64, F16}) {
    Matmul m({}, type, type);
    m.c.fill(NAN);
    m.expect(m.plainProduct());
    m.c.bytes = std::vector<uint8_t>();
    m.expect(m.plainProduct());
  }
}

TEST(products, alpha_of_zero_keeps_nan) {
  Matmul m;
  m.alpha.fill(0);
  m.a.set(0, 2, 3, NAN);
  m.expectOfEveryAlgorithm(
      [](Index, Index i, Index) { return i == 2 ? NAN : 0; });
}

TEST(products, c_broadcasts_with_a_leading_dimension_of_zero) {
  Matmul m;
  m.beta.fill(1);
  m.c.ld = 0;
  m.expectOfEveryAlgorithm(
      [&](Index b, Index i, Index j) { return m.product(b, i, j) + m.c[i]; });
}

TEST(products, many_batches) {
  Matmul m({1, 1, 2, 65536});
  m.expect(m.plainProduct());
}

TEST(products, f32_keeps_every_bit) {
  Matmul m({64, 64, 64});
  m.a.fill(1 + 0x1p-23);
  m.b.fill([](Index, Index i, Index j) { return i == j; });
  m.expectOfEveryAlgorithm([](Index, Index, Index) { return 1 + 0x1p-23; });
}

// Padding sends oneDNN to other kernels, which cut the depth into odd blocks.
TEST(products, an_infinity_at_any_depth_stays_infinite) {
  for (Type type : {F32, BF16})
    for (Index depth : {33, 510})
      for (bool inA : {true, false}) {
        Matmul m({inA ? depth : 32, inA ? 32 : depth, depth, 1, true}, type,
                 F32);
        m.a = Matrix(type, m.a.rows, m.a.cols, 1, 16);
        (inA ? m.b : m.a).fill(1);
        (inA ? m.a : m.b).fill([](Index, Index k, Index line) {
          return k == line ? INFINITY : 1;
        });
        m.expectOfEveryAlgorithm([](Index, Index, Index) { return INFINITY; });
      }
}

TEST(bf16, sums_in_f32) {
  Matmul m({32, 32, 512}, BF16, BF16);
  m.a.fill(1);
  m.b.fill(1);
  m.expectOfEveryAlgorithm([](Index, Index, Index) { return 512; });
}

// The CPU's own bf16 instructions would take all of these for zero.
TEST(bf16, keeps_subnormal_operands) {
  for (int transposes = 0; transposes < 4; ++transposes)
    for (bool inA : {true, false})
      for (double other : {0x1p120, double(INFINITY)}) {
        Matmul m({40, 35, 71, 2, bool(transposes & 1), bool(transposes & 2)},
                 BF16, F32);
        Matrix &small = inA ? m.a : m.b;
        (inA ? m.b : m.a).fill(other);
        small.fill(std::isinf(other) ? 1 : 0);
        small.set(1, small.rows - 1, small.cols - 1, 0x1p-130);
        m.expectOfEveryAlgorithm(m.plainProduct());
      }
}

TEST(bf16, keeps_subnormal_products_and_sums) {
  Matmul m({32, 32, 32}, BF16, F32);
  m.a.fill(0x1p-70);
  m.b.fill(0x1p-70);
  m.expectOfEveryAlgorithm([](Index, Index, Index) { return 0x1p-135; });
  // Each product is normal, but pairs of them cancel down to their last bit.
  const double step = 0x1p-7, unit = 0x1p-57;
  m.a.fill(
      [=](Index, Index, Index k) { return unit * (k % 2 ? -1 : 1 + step); });
  m.b.fill(
      [=](Index, Index k, Index) { return unit * (1 + (1 + k % 2) * step); });
  m.expectOfEveryAlgorithm([](Index, Index, Index) { return 0x1p-124; });
}

TEST(int8, extreme_values_neither_saturate_nor_round) {
  for (double value : {127, -128, 64, -64, 63})
    for (Index n : {1, 40}) {
      Matmul m({33, n, 4099, 1, true}, I8, I32);
      m.a.fill(value);
      m.b.fill(value);
      m.expectOfEveryAlgorithm(
          [=](Index, Index, Index) { return value * value * 4099; });
    }
}

TEST(int8, the_epilogue_wraps_around) {
  Matmul m({40, 33, 32}, I8, I32);
  Matrix bias(I32, 40);
  m.setEpilogue(MUBLASLT_EPILOGUE_BIAS, &bias);
  m.alpha.fill(INT32_MAX);
  m.beta.fill(INT32_MIN + 3);
  bias.fill(INT32_MAX - 1);
  m.expectOfEveryAlgorithm([&](Index b, Index i, Index j) {
    return int32_t(Index(m.product(b, i, j)) * INT32_MAX +
                   Index(m.c.get(b, i, j)) * (INT32_MIN + 3) + INT32_MAX - 1);
  });
}

TEST(int8, small_values_in_every_layout) {
  for (int transposes = 0; transposes < 4; ++transposes) {
    Matmul m({45, 35, 77, 2, bool(transposes & 1), bool(transposes & 2)}, I8,
             I32);
    for (Matrix *matrix : {&m.a, &m.b})
      matrix->fill([](Index, Index, Index) { return randomBelow(129) - 64; });
    m.expectOfEveryAlgorithm(m.plainProduct());
  }
}

// With nothing to do after the sums, oneDNN's threads write them straight to D.
TEST(int8, plain_sums_in_every_layout) {
  for (Shape shape :
       {Shape{45, 35, 77}, Shape{530, 9, 1100}, Shape{9, 7, 9000}})
    for (int transposes = 0; transposes < 4; ++transposes) {
      Matmul m({shape.m, shape.n, shape.k, 1, bool(transposes & 1),
                bool(transposes & 2)},
               I8, I32);
      m.d = Matrix(I32, shape.m, shape.n, 1, transposes);
      for (Matrix *matrix : {&m.a, &m.b})
        matrix->fill([](Index, Index, Index) { return randomBelow(129) - 64; });
      m.expectOfEveryAlgorithm(m.plainProduct());
    }
}

TEST(int8, a_float_scale_rounds_and_saturates) {
  for (Type output : {I8, F32}) {
    Matmul m({}, I8, output);
    m.alpha.fill(1.0 / 256);
    m.expectOfEveryAlgorithm(
        [&](Index b, Index i, Index j) { return m.product(b, i, j) / 256; });
  }
}

// Tall enough for threads to share the rows of a task, in one chunk and in two.
TEST(products, tall) {
  for (const Shape &shape : {Shape{70, 701, 33}, Shape{37, 530, 1030, 1, true}})
    for (Type output : {F32, F16}) {
      Matmul m(shape, F32, output);
      m.inPlace = true;
      m.beta.fill(2);
      m.expectOfEveryAlgorithm([&](Index b, Index i, Index j) {
        return m.product(b, i, j) + 2 * m.d.get(b, i, j);
      });
    }
}

// Deep and tall enough for W to be packed during a task's first rows: with no
// rows left over, a ragged last panel, one chunk and two, and bands of rows.
TEST(products, packed_while_multiplying) {
  for (const Shape &shape :
       {Shape{96, 48, 256, 1, true}, Shape{96, 192, 275, 2, true},
        Shape{101, 203, 259, 1, true}, Shape{48, 200, 1500, 1, true},
        Shape{48, 197, 1601, 1, true}, Shape{96, 1031, 257, 1, true}}) {
    Matmul m(shape);
    m.a = Matrix(F32, m.a.rows, m.a.cols, m.a.batches, 3);
    Matrix bias(F32, shape.m, 1, shape.batches);
    m.setEpilogue(MUBLASLT_EPILOGUE_RELU_BIAS, &bias);
    m.alpha.fill(-2);
    m.beta.fill(3);
    m.expectOfEveryAlgorithm([&](Index b, Index i, Index j) {
      return std::max(0.0, -2 * m.product(b, i, j) + 3 * m.c.get(b, i, j) +
                               bias.get(b, i, 0));
    });
  }
}

TEST(products, pointer_arrays_take_no_epilogue_and_no_null) {
  Matmul m({19, 13, 37, 3});
  m.tabled = true;
  m.expect(m.plainProduct());
  m.setEpilogue(MUBLASLT_EPILOGUE_RELU);
  CHECK(m.run() == kUnsupported);
  m.setEpilogue(MUBLASLT_EPILOGUE_DEFAULT);
  m.b.bytes.clear();
  CHECK(m.run() == kInvalid);
}
