// Matmuls and copies of any layout give the formula's result.
#include "support/matmul.h"

using namespace mublasltrt;

namespace {

// Draws the operands of one random matmul.
struct Draw {
  explicit Draw(int32_t type, int32_t resultType) : type(resultType) {
    for (int64_t axes = pick({0, 0, 1, 1, 2, 3}); axes > 0; --axes)
      batch.push_back(pick({1, 2, 3, 2, 3, 4, 2, 3, 1, 2, 3, 0}));
    const Sizes sides{1, 1, 2, 3, 5, 8, 8, 16, 16, 17, 1, 4, 7, 0};
    m = pick(sides), n = pick(sides), k = pick(sides);
    if (pick({0, 0, 0, 1}))
      m = n = k;
    for (const int which : {role::a, role::b}) {
      const int64_t transpose = pick({0, 0, 1, 2});
      matmul.attributes[MUBLASLTRT_ATTR_TRANSPOSE_A + which] = transpose;
      const int64_t side = which == role::a ? m : n;
      input(which, type,
            (transpose != 0) == (which == role::b) ? Sizes{side, k}
                                                   : Sizes{k, side});
    }
    output(role::d, resultType, {m, n});
  }

  Tensor &input(int which, int32_t element, const Sizes &inner) {
    Sizes sizes = pick({0, 1, 1}) ? batch : Sizes();
    for (int64_t &size : sizes)
      size = pick({size, size, size, 1});
    sizes.insert(sizes.end(), inner.begin(), inner.end());
    return matmul.input(which, element, sizes, randomLayout(sizes));
  }

  Tensor &output(int which, int32_t element, const Sizes &inner) {
    Sizes sizes = batch;
    sizes.insert(sizes.end(), inner.begin(), inner.end());
    return matmul.output(which, element, sizes, randomLayout(sizes));
  }

  void addC() {
    if (pick({0, 0, 1}))
      matmul.operands[role::c] = matmul.operands[role::d].randomize();
    else
      input(role::c, type, {pick({m, m, 1}), pick({n, n, 1})});
  }

  void addHostFactors() {
    matmul.alpha = pick({1, 1, 2, -1});
    matmul.beta = pick({1, 1, 0, -2});
    matmul.factorsAtRunTime = pick({0, 1});
  }

  Matmul matmul;
  Sizes batch;
  int64_t m, n, k;
  int32_t type;
};

// A real GPU is seldom at hand, and quick.
const int cases = targetIs("cuda") ? 1500 : 300;

// A library may lack a feature, but then it must say so, and not always.
void checkRightOrRefused(const std::function<Matmul()> &draw) {
  int refused = 0, wrong = 0;
  for (int index = 0; index < cases; ++index)
    try {
      draw().check();
    } catch (const Error &error) {
      if (error.status != MUBLASLTRT_NOT_SUPPORTED || !onDevice())
        throw;
      if (++refused <= 3 && targetIs("cuda"))
        std::printf("refused: %s\n", error.what());
    } catch (const std::runtime_error &error) {
      if (++wrong <= 12)
        std::printf("wrong: %s [%s]\n", error.what(), testContext.c_str());
      testContext.clear();
    }
  CHECK_EQUAL(wrong, 0);
  CHECK(refused < cases * 3 / 4);
}

} // namespace

TEST(layouts, productsOfEveryType) {
  for (int index = 0; index < cases; ++index) {
    const int32_t type = pick(
        {f32, f64, f16, bf16, MUBLASLTRT_C64, MUBLASLTRT_C128, MUBLASLTRT_I8});
    Draw draw(type, type == MUBLASLTRT_I8 ? MUBLASLTRT_I32 : type);
    if (pick({0, 1}))
      draw.addC();
    if (type != MUBLASLTRT_I8)
      draw.addHostFactors();
    if (isComplex(type))
      draw.matmul.alpha = {0.5, -1};
    draw.matmul.check();
  }
}

TEST(layouts, forwardEpilogues) {
  for (int index = 0; index < cases; ++index) {
    const int32_t type = pick({f32, f16, bf16});
    Draw draw(type, type);
    if (pick({0, 0, 1}))
      draw.addC();
    if (pick({0, 1, 1}))
      draw.input(role::bias, type, {draw.n});
    draw.addHostFactors();
    draw.matmul.attributes[MUBLASLTRT_ATTR_ACTIVATION] =
        pick({MUBLASLTRT_ACTIVATION_NONE, MUBLASLTRT_ACTIVATION_RELU,
              MUBLASLTRT_ACTIVATION_GELU_TANH});
    draw.matmul.check();
  }
}

TEST(layouts, factorsInTheTargetsMemory) {
  checkRightOrRefused([] {
    Draw draw(f32, f32);
    if (pick({0, 1}))
      draw.addC();
    draw.addHostFactors();
    for (const int which : {role::alpha, role::beta}) {
      const int64_t rank = pick({-1, 0, 1});
      if (rank >= 0)
        draw.input(which, f32, Sizes(rank, draw.n));
      draw.matmul
          .attributes[MUBLASLTRT_ATTR_ALPHA_VECTOR + which - role::alpha] =
          rank == 1;
    }
    return draw.matmul;
  });
}

TEST(layouts, auxAndGradients) {
  checkRightOrRefused([] {
    const int32_t type = pick({f32, f16, bf16});
    Draw draw(type, type);
    const int64_t activation =
        pick({MUBLASLTRT_ACTIVATION_NONE, MUBLASLTRT_ACTIVATION_GELU_TANH,
              MUBLASLTRT_ACTIVATION_DRELU, MUBLASLTRT_ACTIVATION_DGELU_TANH});
    int64_t gradient =
        pick({MUBLASLTRT_BIAS_GRAD_NONE, MUBLASLTRT_BIAS_GRAD_D});
    if (activation == MUBLASLTRT_ACTIVATION_NONE) {
      gradient = pick({MUBLASLTRT_BIAS_GRAD_A, MUBLASLTRT_BIAS_GRAD_B});
    } else if (activation == MUBLASLTRT_ACTIVATION_GELU_TANH) {
      gradient = MUBLASLTRT_BIAS_GRAD_NONE;
      draw.output(role::aux, type, {draw.m, draw.n});
    } else if (activation == MUBLASLTRT_ACTIVATION_DRELU) {
      draw.input(role::aux, MUBLASLTRT_I8,
                 {draw.m, 16 * divideUp(draw.n, 128)});
    } else {
      draw.input(role::aux, type, {draw.m, draw.n});
    }
    if (gradient)
      draw.output(role::biasGrad, type,
                  {gradient == MUBLASLTRT_BIAS_GRAD_A ? draw.m : draw.n});
    draw.matmul.attributes[MUBLASLTRT_ATTR_ACTIVATION] = activation;
    draw.matmul.attributes[MUBLASLTRT_ATTR_BIAS_GRAD] = gradient;
    return draw.matmul;
  });
}

TEST(layouts, float8Scales) {
  checkRightOrRefused([] {
    Draw draw(MUBLASLTRT_F8E4M3, bf16);
    const int64_t mode =
        pick({MUBLASLTRT_SCALE_SCALAR, MUBLASLTRT_SCALE_VECTOR});
    for (const int which : {role::scaleA, role::scaleB}) {
      draw.matmul
          .attributes[MUBLASLTRT_ATTR_SCALE_A_MODE + which - role::scaleA] =
          mode;
      if (mode == MUBLASLTRT_SCALE_VECTOR)
        draw.input(which, f32, {which == role::scaleA ? draw.m : draw.n});
      else
        draw.matmul.input(which, f32, {}, {{}, pick({0, 1})});
    }
    return draw.matmul;
  });
}

TEST(layouts, fillModeLeavesTheOtherTriangle) {
  if (targetIs("cuda"))
    return; // cuBLASLt has no kernels for it.
  for (int index = 0; index < cases / 3; ++index) {
    Draw draw(f32, f32);
    draw.matmul.operands[role::d].randomize();
    draw.matmul.attributes[MUBLASLTRT_ATTR_FILL_MODE] = pick({1, 2});
    draw.matmul.check();
  }
}

TEST(layouts, copiesAndReshapes) {
  Module module;
  for (int index = 0; index < cases; ++index) {
    Sizes sizes(pick({0, 1, 2, 3, 4, 8}));
    for (int64_t &size : sizes)
      size = sizes.size() > 2 ? pick({1, 2, 3}) : pick({1, 4, 33, 64, 70, 0});
    if (sizes.size() == 1)
      sizes[0] *= 67;
    const int32_t type = pick({MUBLASLTRT_I8, f16, f32, f64, MUBLASLTRT_C128});
    Tensor from(type, sizes, randomLayout(sizes));
    const Values values = from.randomize().get();
    Sizes other = sizes;
    if (other.size() >= 2 && pick({0, 1})) {
      other[1] *= other[0];
      other.erase(other.begin());
    }
    if (!other.empty() && other.back() % 2 == 0 && pick({0, 1})) {
      other.back() /= 2;
      other.push_back(2);
    }
    const Tensor to(type, other, randomLayout(other));
    testContext = layoutText(from.array) + " to " + layoutText(to.array);
    module.run([&](mublasltrt_call *call, const Array *) {
      Array reshaped = to.array;
      mublasltrt_reshape(call, &from.array, &reshaped);
      mublasltrt_copy(call, &reshaped, &to.array);
    });
    checkClose(to.get(), values);
  }
}
