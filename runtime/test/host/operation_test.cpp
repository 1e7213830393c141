// The effect of the attributes that describe the product, alpha and beta.
#include "fixture.h"

TEST(effect, COMPUTE_TYPE) {
  const double value = 1 + 0x1p-7 + 0x1p-10 + 0x1p-12;
  auto check = [](mublasComputeType_t compute, double input, double expected) {
    Matmul m({9, 5, 1});
    m.set(MUBLASLT_MATMUL_DESC_COMPUTE_TYPE, compute);
    m.a.fill(input);
    m.b.fill(1);
    m.expectOfEveryAlgorithm([=](Index, Index, Index) { return expected; });
  };
  check(MUBLAS_COMPUTE_32F, value, value);
  check(MUBLAS_COMPUTE_32F_PEDANTIC, value, value);
  check(MUBLAS_COMPUTE_32F_FAST_TF32, value * 0x1p20,
        (value - 0x1p-12) * 0x1p20);
  check(MUBLAS_COMPUTE_32F_FAST_16F, value, value - 0x1p-12);
  check(MUBLAS_COMPUTE_32F_FAST_16F, 0x1p20, INFINITY);
  check(MUBLAS_COMPUTE_32F_FAST_16BF, value, 1 + 0x1p-7);

  for (auto compute : {MUBLAS_COMPUTE_16F, MUBLAS_COMPUTE_16F_PEDANTIC}) {
    Matmul m({2, 3, 2049}, F16, F32);
    m.set(MUBLASLT_MATMUL_DESC_COMPUTE_TYPE, compute);
    m.a.fill(1);
    m.b.fill(1);
    m.expect([](Index, Index, Index) { return 2048; });
  }
  for (auto compute : {MUBLAS_COMPUTE_64F, MUBLAS_COMPUTE_64F_PEDANTIC}) {
    Matmul m({2, 3, 1}, F64, F64);
    m.set(MUBLASLT_MATMUL_DESC_COMPUTE_TYPE, compute);
    m.a = Matrix(F32, 2);
    m.a.fill(1 + 0x1p-23);
    m.b.fill(1 + 0x1p-23);
    m.expect(m.plainProduct());
  }
  Matmul m({}, I8, I32);
  m.set(MUBLASLT_MATMUL_DESC_COMPUTE_TYPE, MUBLAS_COMPUTE_32I_PEDANTIC);
  m.expect(m.plainProduct());
}

TEST(effect, SCALE_TYPE) {
  for (Type type : {F16, BF16}) {
    Matmul m({}, F16, F32);
    m.set(MUBLASLT_MATMUL_DESC_SCALE_TYPE, type);
    m.alpha = m.beta = Matrix(type, 1);
    m.alpha.fill(3);
    m.beta.fill(-0.5);
    m.expect([&](Index b, Index i, Index j) {
      return 3 * m.product(b, i, j) - m.c.get(b, i, j) / 2;
    });
  }
}

TEST(effect, POINTER_MODE) {
  for (auto mode :
       {MUBLASLT_POINTER_MODE_DEVICE, MUBLASLT_POINTER_MODE_DEVICE_VECTOR,
        MUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_ZERO,
        MUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_HOST})
    for (auto [input, output] : {std::pair{F32, F32}, {F64, F64}, {I8, I32}}) {
      Matmul m({300, 3, 5}, input, output);
      m.set(MUBLASLT_MATMUL_DESC_POINTER_MODE, mode);
      m.alpha = Matrix(output, 300);
      m.beta = Matrix(output, 300);
      m.alpha.set(0, 0, 0, 2);
      m.beta.set(0, 0, 0, 3);
      m.expectOfEveryAlgorithm([&](Index b, Index i, Index j) {
        double alpha = m.alpha[mode == MUBLASLT_POINTER_MODE_DEVICE ? 0 : i];
        double beta =
            mode == MUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_ZERO
                ? 0
                : m.beta[mode == MUBLASLT_POINTER_MODE_DEVICE_VECTOR ? i : 0];
        return alpha * m.product(b, i, j) + beta * m.c.get(b, i, j);
      });
    }
}

TEST(effect, TRANSA) {
  Matmul m({9, 9, 9});
  m.set(MUBLASLT_MATMUL_DESC_TRANSA, MUBLAS_OP_T);
  m.b.fill([](Index, Index i, Index j) { return i == j; });
  m.expect([&](Index b, Index i, Index j) { return m.a.get(b, j, i); });
}

TEST(effect, TRANSB) {
  Matmul m({9, 9, 9});
  m.set(MUBLASLT_MATMUL_DESC_TRANSB, MUBLAS_OP_C);
  m.a.fill([](Index, Index i, Index j) { return i == j; });
  m.expect([&](Index b, Index i, Index j) { return m.b.get(b, j, i); });
}

TEST(effect, TRANSC) {
  Matmul m({9, 9, 9});
  m.set(MUBLASLT_MATMUL_DESC_TRANSC, MUBLAS_OP_T);
  CHECK(m.run() == kUnsupported);
  m.set(MUBLASLT_MATMUL_DESC_TRANSC, MUBLAS_OP_N);
  m.expect(m.plainProduct());
}

TEST(effect, FILL_MODE) {
  for (auto mode : {MUBLAS_FILL_MODE_LOWER, MUBLAS_FILL_MODE_UPPER})
    for (Shape shape : {Shape{}, Shape{40, 70, 8, 2}}) {
      Matmul m(shape);
      m.set(MUBLASLT_MATMUL_DESC_FILL_MODE, mode);
      m.expectOfEveryAlgorithm([&](Index b, Index i, Index j) {
        return (mode == MUBLAS_FILL_MODE_LOWER ? i >= j : i <= j)
                   ? m.product(b, i, j)
                   : m.d.get(b, i, j);
      });
    }
}

TEST(effect, ALPHA_VECTOR_BATCH_STRIDE) {
  Matmul m({19, 13, 7, 3});
  m.alpha = Matrix(F32, 19, 1, 3, 2);
  m.set(MUBLASLT_MATMUL_DESC_POINTER_MODE,
        MUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_HOST);
  m.set(MUBLASLT_MATMUL_DESC_ALPHA_VECTOR_BATCH_STRIDE, m.alpha.batchStride);
  m.expect([&](Index b, Index i, Index j) {
    return m.alpha.get(b, i, 0) * m.product(b, i, j);
  });
}

TEST(effect, ALPHA_BATCH_STRIDE) {
  Matmul m({19, 13, 7, 3});
  m.alpha = Matrix(F32, 6);
  m.alpha.fill([](Index, Index i, Index) { return i + 1; });
  m.set(MUBLASLT_MATMUL_DESC_POINTER_MODE, MUBLASLT_POINTER_MODE_DEVICE);
  m.set(MUBLASLT_MATMUL_DESC_ALPHA_BATCH_STRIDE, int64_t{2});
  m.expect([&](Index b, Index i, Index j) {
    return (2 * b + 1) * m.product(b, i, j);
  });
}

TEST(effect, BETA_BATCH_STRIDE) {
  Matmul m({19, 13, 7, 3});
  m.beta = Matrix(F32, 3);
  m.beta.fill([](Index, Index i, Index) { return i; });
  m.c.set(0, 1, 1, NAN);
  m.set(MUBLASLT_MATMUL_DESC_POINTER_MODE, MUBLASLT_POINTER_MODE_DEVICE);
  m.set(MUBLASLT_MATMUL_DESC_BETA_BATCH_STRIDE, int64_t{1});
  m.expectOfEveryAlgorithm([&](Index b, Index i, Index j) {
    return m.product(b, i, j) + (b ? b * m.c.get(b, i, j) : 0);
  });
}

// One running sum loses every small term that follows a large one.
TEST(effect, FAST_ACCUM) {
  Matmul m({20, 20, 512}, E4M3, F32);
  m.a.fill([](Index, Index, Index k) {
    return k == 0 ? 256 : k < 128 ? 0 : 0x1p-5;
  });
  m.b.fill([](Index, Index k, Index) { return k == 0 ? 256 : 0x1p-5; });
  m.expect([](Index, Index, Index) { return 65536.375; });
  m.set(MUBLASLT_MATMUL_DESC_FAST_ACCUM, int8_t{1});
  m.expect([](Index, Index, Index) { return 65536; });
}

// Breaking the promise is the only way to see that a packed copy is used.
TEST(extensions, frozen_weights_are_packed_once_for_each_token) {
  Matmul first({70, 70, 9}), second({70, 80, 9});
  first.a.fill(1), first.b.fill(1), second.b.fill(1);
  auto nine = [](Index, Index, Index) { return 9; };
  first.set(MUBLASLT_MATMUL_DESC_EXT_FROZEN_A, int64_t{71});
  first.expect(nine);
  first.a.fill(2);
  first.expect(nine);
  second.a.bytes.swap(first.a.bytes);
  second.set(MUBLASLT_MATMUL_DESC_EXT_FROZEN_A, int64_t{71});
  second.expect(nine);
  second.set(MUBLASLT_MATMUL_DESC_EXT_FROZEN_A, int64_t{72});
  second.expect(second.plainProduct());
  first.expect(first.plainProduct()); // Its weights are at another address now.
}
