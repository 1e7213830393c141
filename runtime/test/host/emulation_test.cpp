// Fixed-point f64 and BF16x9.
#include "fixture.h"

namespace {

struct FixedPoint : Matmul {
  explicit FixedPoint(Shape shape = {33, 21, 200}, Type type = F64)
      : Matmul(shape, type, type) {
    set(MUBLASLT_MATMUL_DESC_COMPUTE_TYPE,
        MUBLAS_COMPUTE_64F_EMULATED_FIXEDPOINT);
    set(MUBLASLT_EMULATION_DESC_STRATEGY, MUSA_EMULATION_STRATEGY_EAGER);
    set(MUBLASLT_EMULATION_DESC_FIXEDPOINT_MANTISSA_BIT_COUNT_POINTER, &bits);
    for (Matrix *matrix : {&a, &b})
      matrix->fill([](Index, Index, Index) { return randomNormal(); });
  }

  void fix(int32_t count) {
    set(MUBLASLT_EMULATION_DESC_FIXEDPOINT_MANTISSA_CONTROL,
        MUSA_EMULATION_MANTISSA_CONTROL_FIXED);
    set(MUBLASLT_EMULATION_DESC_FIXEDPOINT_MAX_MANTISSA_BIT_COUNT, count);
  }

  int32_t bits = 0;
};

// Runs, and gives the largest error relative to an element's sum of |a||b|.
double errorOf(Matmul &m) {
  CHECK(m.run() == kSuccess);
  long double worst = 0;
  for (Index b = 0; b < m.shape.batches; ++b)
    for (Index i = 0; i < m.shape.m; ++i)
      for (Index j = 0; j < m.shape.n; ++j) {
        long double sum = 0, size = 0;
        for (Index k = 0; k < m.shape.k; ++k) {
          long double term =
              static_cast<long double>(m.left(b, i, k)) * m.right(b, k, j);
          sum += term, size += std::fabs(term);
        }
        CHECK(std::isfinite(m.d.get(b, i, j)) &&
              (size > 0 || m.d.get(b, i, j) == 0));
        worst = size > 0
                    ? std::max(worst, std::fabs(m.d.get(b, i, j) - sum) / size)
                    : worst;
      }
  return worst;
}

void checkAsAccurateAsNative(FixedPoint &m) {
  double emulated = errorOf(m);
  CHECK(m.bits >= 53);
  m.set(MUBLASLT_MATMUL_DESC_COMPUTE_TYPE, MUBLAS_COMPUTE_64F);
  CHECK_NEAR(emulated, 0, std::max(errorOf(m), 0x1p-52));
}

} // namespace

TEST(effect, EMULATION_DESCRIPTOR) {
  FixedPoint m;
  m.fix(10);
  CHECK(errorOf(m) > 1e-5);
  m.set(MUBLASLT_MATMUL_DESC_EMULATION_DESCRIPTOR, mublasLtEmulationDesc_t{});
  CHECK(errorOf(m) < 1e-15);
}

TEST(emulation, STRATEGY) {
  FixedPoint m;
  m.fix(10);
  CHECK(errorOf(m) > 1e-5 && m.bits == 10);
  for (auto strategy :
       {MUSA_EMULATION_STRATEGY_PERFORMANT, MUSA_EMULATION_STRATEGY_DEFAULT}) {
    m.set(MUBLASLT_EMULATION_DESC_STRATEGY, strategy);
    CHECK(errorOf(m) < 1e-15 && m.bits == -1);
  }
}

TEST(emulation, SPECIAL_VALUES_SUPPORT) {
  for (double special : {NAN, INFINITY, -INFINITY})
    for (int32_t mask : {0, 1, 2, 0xFFFF}) {
      FixedPoint m({5, 4, 9});
      m.set(MUBLASLT_EMULATION_DESC_SPECIAL_VALUES_SUPPORT, mask);
      m.a.set(0, 2, 3, special);
      const bool kept =
          mask & (std::isnan(special)
                      ? MUSA_EMULATION_SPECIAL_VALUES_SUPPORT_NAN
                      : MUSA_EMULATION_SPECIAL_VALUES_SUPPORT_INFINITY);
      CHECK(m.run() == kSuccess && (m.bits == -1) == kept);
      m.a.set(0, 2, 3, kept ? special : 0);
      expectEqual(m.d, m.plainProduct(), 1e-14);
    }
}

TEST(emulation, FIXEDPOINT_MANTISSA_CONTROL) {
  FixedPoint m;
  m.a.fill([](Index, Index, Index k) {
    return std::ldexp(randomNormal(), k % 2 * -15);
  });
  m.b.fill([](Index, Index k, Index) {
    return std::ldexp(randomNormal(), k % 2 * 15);
  });
  CHECK(errorOf(m) < 0x1p-53 && m.bits > 65);
  m.fix(0);
  CHECK(errorOf(m) > 0x1p-48 && m.bits == 55);
}

TEST(emulation, FIXEDPOINT_MAX_MANTISSA_BIT_COUNT) {
  FixedPoint m({9, 7, 200});
  m.set(MUBLASLT_EMULATION_DESC_FIXEDPOINT_MAX_MANTISSA_BIT_COUNT, 40);
  CHECK(errorOf(m) < 1e-15 && m.bits == -1); // Dynamic control needs more.
  double before = INFINITY;
  for (int32_t count = 3; count <= 51; count += 4) {
    m.fix(count);
    double error = errorOf(m);
    CHECK(m.bits == count && error < before && error < std::ldexp(8, -count));
    before = error;
  }
}

TEST(emulation, FIXEDPOINT_MANTISSA_BIT_OFFSET) {
  FixedPoint m;
  const double error = errorOf(m);
  const int32_t recommended = m.bits;
  m.set(MUBLASLT_EMULATION_DESC_FIXEDPOINT_MANTISSA_BIT_OFFSET, -20);
  CHECK(errorOf(m) > 1000 * error && m.bits == recommended - 20);
  m.set(MUBLASLT_EMULATION_DESC_FIXEDPOINT_MANTISSA_BIT_OFFSET, 5);
  CHECK(m.run() == kSuccess && m.bits == recommended + 5);
}

TEST(emulation, FIXEDPOINT_MANTISSA_BIT_COUNT_POINTER) {
  FixedPoint m;
  CHECK(m.run() == kSuccess && m.bits >= 53 && m.bits <= 62);
  m.set(MUBLASLT_MATMUL_DESC_COMPUTE_TYPE, MUBLAS_COMPUTE_64F);
  CHECK(m.run() == kSuccess && m.bits == -1);
}

TEST(emulation, dynamic_control_matches_native) {
  const Matmul::Expected fillers[] = {
      [](Index, Index, Index) { return randomNormal(); },
      [](Index, Index, Index) { return std::fabs(randomNormal()); },
      [](Index, Index line, Index) {
        return std::ldexp(randomNormal(), line * 37 % 900 - 450);
      },
      [](Index, Index, Index) {
        return std::ldexp(randomNormal(), randomBelow(60));
      },
      [](Index, Index line, Index k) {
        return k % 7 == line % 5 ? randomNormal() : 0;
      },
      [](Index, Index line, Index k) {
        return std::ldexp(randomNormal(), (k + line) % 2 * 90);
      },
  };
  int index = 0;
  for (const auto &filler : fillers) {
    testContext = "data " + std::to_string(index);
    FixedPoint m({33, 21, 90, 2, index % 2 == 0, index % 3 == 0});
    m.set(MUBLASLT_EMULATION_DESC_FIXEDPOINT_MAX_MANTISSA_BIT_COUNT, 400);
    m.a.fill([&](Index b, Index i, Index j) {
      return m.shape.transposeA ? filler(b, j, i) : filler(b, i, j);
    });
    m.b.fill([&](Index b, Index i, Index j) {
      return m.shape.transposeB ? filler(b, i, j) : filler(b, j, i);
    });
    checkAsAccurateAsNative(m);
    ++index;
  }
}

TEST(emulation, too_wide_a_range_falls_back_to_native) {
  FixedPoint m;
  m.a.fill([](Index, Index, Index k) {
    return std::ldexp(randomNormal(), k % 2 * -300);
  });
  m.b.fill([](Index, Index k, Index) {
    return std::ldexp(randomNormal(), k % 2 * 300);
  });
  CHECK(errorOf(m) < 1e-15 && m.bits == -1);
}

TEST(emulation, subnormal_and_huge_operands) {
  FixedPoint m({9, 7, 20});
  m.a.fill(
      [](Index, Index, Index) { return std::ldexp(randomNormal(), -1050); });
  m.b.fill(
      [](Index, Index, Index) { return std::ldexp(randomNormal(), 1020); });
  checkAsAccurateAsNative(m);
}

TEST(emulation, extreme_digits_do_not_saturate) {
  for (double value :
       {1 - 0x1p-53, -1 + 0x1p-53, 0x1.0204081020408p-1 + 0x1p-7}) {
    FixedPoint m({17, 9, 9000, 1, true});
    m.a.fill(value);
    m.b.fill(value);
    m.expect([=](Index, Index, Index) { return 9000.0L * value * value; },
             0x1p-52);
    CHECK(m.bits >= 53);
  }
}

TEST(emulation, threads_broadcasts_and_the_epilogue) {
  FixedPoint m({270, 70, 20, 2});
  Matrix bias(F64, 270);
  m.a.batchStride = 0;
  m.beta.fill(2);
  m.setEpilogue(MUBLASLT_EPILOGUE_GELU_BIAS, &bias);
  m.expect(
      [&](Index b, Index i, Index j) {
        return geluErf(m.product(b, i, j) + 2 * m.c.get(b, i, j) + bias[i]);
      },
      2e-15);
  CHECK(m.bits >= 53);
}

TEST(emulation, complex_fixed_point) {
  FixedPoint m({5, 4, 9}, C128);
  CHECK(m.run() == kSuccess && m.bits >= 53);
  const Matrix emulated = m.d;
  m.set(MUBLASLT_MATMUL_DESC_COMPUTE_TYPE, MUBLAS_COMPUTE_64F);
  CHECK(m.run() == kSuccess);
  for (Index i = 0; i < 40; ++i)
    CHECK_NEAR(emulated.get(0, i % 5, i / 10, i / 5 % 2),
               m.d.get(0, i % 5, i / 10, i / 5 % 2), 1e-14);
}

TEST(emulation, bf16x9_is_as_accurate_as_f32) {
  for (int transposes = 0; transposes < 4; ++transposes) {
    Matmul m({35, 33, 100, 2, bool(transposes & 1), bool(transposes & 2)});
    for (Matrix *matrix : {&m.a, &m.b})
      matrix->fill([](Index, Index, Index) { return randomNormal(); });
    const double native = errorOf(m);
    const Matrix nativeResult = m.d;
    m.set(MUBLASLT_MATMUL_DESC_COMPUTE_TYPE,
          MUBLAS_COMPUTE_32F_EMULATED_16BFX9);
    CHECK(m.run() == kSuccess && m.d.bytes == nativeResult.bytes);
    m.set(MUBLASLT_EMULATION_DESC_STRATEGY, MUSA_EMULATION_STRATEGY_EAGER);
    CHECK(errorOf(m) < 2 * native && m.d.bytes != nativeResult.bytes);
  }
}

TEST(emulation, bf16x9_keeps_special_and_tiny_values) {
  for (double value : {double(NAN), double(INFINITY), 0x1.fffffep127,
                       0x1.000002p-120, 0x1p-149, 1 + 0x1p-23}) {
    Matmul m({3, 2, 1});
    m.set(MUBLASLT_MATMUL_DESC_COMPUTE_TYPE,
          MUBLAS_COMPUTE_32F_EMULATED_16BFX9);
    m.set(MUBLASLT_EMULATION_DESC_STRATEGY, MUSA_EMULATION_STRATEGY_EAGER);
    m.a.fill(value);
    m.b.fill(1);
    m.expect([=](Index, Index, Index) { return value; });
  }
}
