// The effect of the scale and amax attributes.
#include "fixture.h"

namespace {

using Mode = mublasLtMatmulMatrixScale_t;
constexpr Mode kScalar = MUBLASLT_MATMUL_MATRIX_SCALE_SCALAR_32F,
               kVector = MUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F,
               kBlock16 = MUBLASLT_MATMUL_MATRIX_SCALE_VEC16_UE4M3,
               kBlock32 = MUBLASLT_MATMUL_MATRIX_SCALE_VEC32_UE8M0,
               kBlock128 = MUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F,
               kSquare = MUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F;
constexpr Mode kBlockModes[] = {kBlock16, kBlock32, kBlock128, kSquare};

Index groupsOf(Index count, Index size) { return (count + size - 1) / size; }

// Random powers of two for `lines` lines of `length` elements.
class Scales {
public:
  Scales(Mode mode, Index lines, Index length, Index batches = 1)
      : mode(mode), lines(lines), block(mode == kBlock16   ? 16
                                        : mode == kBlock32 ? 32
                                                           : 128),
        blocks(groupsOf(length, block)), stored(mode == kBlock16   ? E4M3
                                                : mode == kBlock32 ? U8
                                                                   : F32,
                                                countPerBatch(), 1, batches) {
    stored.fill([&](Index, Index, Index) {
      int exponent = mode == kScalar ? 2 : randomBelow(5) - 2;
      return mode == kBlock32 ? 127 + exponent : std::ldexp(1, exponent);
    });
  }

  void attach(Matmul &m, mublasLtMatmulDescAttributes_t pointer,
              mublasLtMatmulDescAttributes_t modeAttribute) {
    m.set(pointer, stored.data());
    m.set(modeAttribute, mode);
  }

  Index indexOf(Index line, Index position) const {
    Index along = position / block, tiles = groupsOf(blocks, 4);
    if (mode == kScalar || mode == kVector)
      return mode == kScalar ? 0 : line;
    if (mode == kBlock128 || mode == kSquare)
      return mode == kBlock128 ? line + lines * along
                               : along + 4 * tiles * (line / 128);
    // The array is [line / 128][along / 4][line % 32][line / 32 % 4][along %
    // 4].
    return (((line / 128 * tiles + along / 4) * 32 + line % 32) * 4 +
            line / 32 % 4) *
               4 +
           along % 4;
  }

  double operator()(Index batch, Index line, Index position) const {
    double value = stored.get(mode == kScalar || mode == kVector ? 0 : batch,
                              indexOf(line, position), 0);
    return mode == kBlock32 ? std::ldexp(1, value - 127) : value;
  }

  Index countPerBatch() const {
    if (mode == kScalar || mode == kVector || mode == kBlock128)
      return mode == kScalar ? 1 : mode == kVector ? lines : lines * blocks;
    return groupsOf(lines, 128) * groupsOf(blocks, 4) *
           (mode == kSquare ? 4 : 512);
  }

private:
  Mode mode;
  Index lines, block, blocks;
  Matrix stored;
};

void checkOperandScales(Mode modeA, Mode modeB, Shape s) {
  Matmul m(s, E4M3, F32);
  Scales ofA(modeA, s.m, s.k, s.batches), ofB(modeB, s.n, s.k, s.batches);
  ofA.attach(m, MUBLASLT_MATMUL_DESC_A_SCALE_POINTER,
             MUBLASLT_MATMUL_DESC_A_SCALE_MODE);
  ofB.attach(m, MUBLASLT_MATMUL_DESC_B_SCALE_POINTER,
             MUBLASLT_MATMUL_DESC_B_SCALE_MODE);
  m.expectOfEveryAlgorithm([&](Index b, Index i, Index j) {
    double sum = 0;
    for (Index k = 0; k < s.k; ++k)
      sum += m.left(b, i, k) * ofA(b, i, k) * m.right(b, k, j) * ofB(b, j, k);
    return sum;
  });
}

const Shape kResultShape = {150, 133, 2, 2};

void checkScaleOfC(Mode mode) {
  Matmul m(kResultShape, E4M3, F32);
  Scales scales(mode, 133, 150, 2);
  scales.attach(m, MUBLASLT_MATMUL_DESC_C_SCALE_POINTER,
                MUBLASLT_MATMUL_DESC_C_SCALE_MODE);
  m.beta.fill(3);
  m.expect([&](Index b, Index i, Index j) {
    return m.product(b, i, j) + 3 * scales(b, j, i) * m.c.get(b, i, j);
  });
}

void checkScaleOfD(Mode mode) {
  Matmul m(kResultShape, E4M3, E4M3);
  Scales scales(mode, 133, 150, 2);
  scales.attach(m, MUBLASLT_MATMUL_DESC_D_SCALE_POINTER,
                MUBLASLT_MATMUL_DESC_D_SCALE_MODE);
  m.setEpilogue(MUBLASLT_EPILOGUE_RELU);
  m.expect([&](Index b, Index i, Index j) {
    return scales(b, j, i) * std::max(m.product(b, i, j), 0.0);
  });
}

void checkScaleOfAux(Mode mode) {
  Matmul m({152, 133, 2}, E4M3, F32);
  Matrix aux(F32, 152, 133);
  Scales scales(mode, 133, 152);
  scales.attach(m, MUBLASLT_MATMUL_DESC_EPILOGUE_AUX_SCALE_POINTER,
                MUBLASLT_MATMUL_DESC_EPILOGUE_AUX_SCALE_MODE);
  m.setEpilogue(MUBLASLT_EPILOGUE_GELU_AUX, nullptr, &aux);
  m.expect(
      [&](Index b, Index i, Index j) { return geluErf(m.product(b, i, j)); },
      3e-7);
  expectEqual(aux, [&](Index b, Index i, Index j) {
    return scales(b, j, i) * m.product(b, i, j);
  });
}

void checkOutputScales(Mode mode) {
  Matmul m({150, 133, 2}, F32, E4M3);
  m.alpha.fill(4096);
  Scales scales(mode, 133, 150);
  scales.attach(m, MUBLASLT_MATMUL_DESC_D_OUT_SCALE_POINTER,
                MUBLASLT_MATMUL_DESC_D_OUT_SCALE_MODE);
  std::vector<double> largest(scales.countPerBatch());
  m.expect([&](Index b, Index i, Index j) {
    double value = 4096 * m.product(b, i, j),
           &known = largest[scales.indexOf(j, i)];
    known = std::max(known, std::fabs(value));
    return value ? float(value) / float(scales(b, j, i)) : 0;
  });
  for (Index j = 0; j < 133; ++j)
    for (Index i = 0; i < 150; ++i) {
      double ideal = largest[scales.indexOf(j, i)] / 448;
      CHECK_EQUAL(scales(0, j, i),
                  mode == kBlock32
                      ? std::exp2(std::max(-127.0, std::ceil(std::log2(ideal))))
                      : rounded(mode == kBlock16 ? E4M3 : F32, ideal));
    }
}

} // namespace

TEST(effect, A_SCALE_POINTER) {
  Matmul m({}, E4M3, F32);
  const float scale = 3;
  m.set(MUBLASLT_MATMUL_DESC_A_SCALE_POINTER, &scale);
  m.expect([&](Index b, Index i, Index j) { return 3 * m.product(b, i, j); });
}

TEST(effect, B_SCALE_POINTER) {
  Matmul m({}, I8, F32);
  const float scale = 0.25;
  m.set(MUBLASLT_MATMUL_DESC_B_SCALE_POINTER, &scale);
  m.expect([&](Index b, Index i, Index j) { return m.product(b, i, j) / 4; });
}

TEST(effect, A_SCALE_MODE) {
  checkOperandScales(kVector, kScalar, {});
  for (Mode mode : kBlockModes)
    checkOperandScales(mode, kVector, {140, 2, 270, 2, true});
}

TEST(effect, B_SCALE_MODE) {
  checkOperandScales(kScalar, kVector, {});
  for (Mode mode : kBlockModes)
    checkOperandScales(kBlock128, mode, {2, 140, 270, 2, false, true});
}

TEST(effect, C_SCALE_POINTER) { checkScaleOfC(kScalar); }
TEST(effect, D_SCALE_POINTER) { checkScaleOfD(kScalar); }
TEST(effect, EPILOGUE_AUX_SCALE_POINTER) { checkScaleOfAux(kScalar); }
TEST(effect, D_OUT_SCALE_POINTER) { checkOutputScales(kScalar); }

TEST(effect, C_SCALE_MODE) {
  for (Mode mode : kBlockModes)
    checkScaleOfC(mode);
}

TEST(effect, D_SCALE_MODE) {
  for (Mode mode : kBlockModes)
    checkScaleOfD(mode);
}

TEST(effect, EPILOGUE_AUX_SCALE_MODE) {
  for (Mode mode : kBlockModes)
    checkScaleOfAux(mode);
}

TEST(effect, D_OUT_SCALE_MODE) {
  for (Mode mode : kBlockModes)
    checkOutputScales(mode);
}

TEST(effect, AMAX_D_POINTER) {
  for (Type type : {F32, F64}) {
    Matmul m({200, 90, 40, 2}, type, type);
    Matrix amax(type, 1);
    const float scale = 2;
    m.set(MUBLASLT_MATMUL_DESC_AMAX_D_POINTER, amax.data());
    m.set(MUBLASLT_MATMUL_DESC_D_SCALE_POINTER, &scale);
    m.a.set(1, 177, 3, -1000);
    amax.fill(1e9);
    double largest = 0;
    m.expect([&](Index b, Index i, Index j) {
      double value = m.product(b, i, j);
      largest = std::max(largest, std::fabs(value));
      return 2 * value;
    });
    CHECK_EQUAL(amax[0], largest);
    m.a.set(0, 5, 5, NAN);
    CHECK(m.run() == kSuccess && std::isnan(amax[0]));
  }
}

TEST(effect, EPILOGUE_AUX_AMAX_POINTER) {
  Matmul m({16, 16, 16}, E4M3, BF16);
  Matrix aux(BF16, 16, 16);
  float amax = 0, scale = 0.5;
  m.a.fill(1);
  m.b.fill(-1);
  m.setEpilogue(MUBLASLT_EPILOGUE_GELU_AUX, nullptr, &aux);
  m.set(MUBLASLT_MATMUL_DESC_EPILOGUE_AUX_SCALE_POINTER, &scale);
  m.set(MUBLASLT_MATMUL_DESC_EPILOGUE_AUX_AMAX_POINTER, &amax);
  CHECK(m.run() == kSuccess && amax == 16 && aux[0] == -8);
}
