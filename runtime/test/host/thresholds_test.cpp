// Both sides of each size at which the library changes its route; see
// docs/thresholds.md. Values are small integers other than 0, so every sum is
// exact and one lost term shows.
#include "fixture.h"
#include "kernels/kernels.h"

#include <algorithm>
#include <climits>
#include <cstring>
#include <memory>
#include <numeric>
#include <set>
#include <sys/mman.h>

namespace {

using mublaslt::host::kernels;

// Each threshold, and the size after it.
std::set<Index> around(std::initializer_list<Index> thresholds) {
  std::set<Index> sizes;
  for (Index threshold : thresholds)
    sizes.insert({threshold, threshold + 1});
  return sizes;
}

// The library's rows are the API's n, and its columns m. As in a Linear layer,
// W may lie along the depth; X then does not, so that swapping meets the other.
Shape sized(Index rows, Index cols, Index depth, bool alongDepth,
            Index batches = 1) {
  return {cols, rows, depth, batches, alongDepth, alongDepth};
}

Type resultOf(Type input) {
  return input == I8 || input == U8 ? I32 : input == F64 ? F64 : F32;
}

// A real matmul whose operands are decoded once for all of its checks.
struct Exact : Matmul {
  Exact(Shape shape, Type input, Type output) : Matmul(shape, input, output) {
    for (Matrix *matrix : {&a, &b, &c, &d})
      matrix->drawFrom(matrix->type == U8 ? std::vector<double>{1, 2, 3}
                                          : std::vector<double>{-2, -1, 1, 3});
    testContext = "type " + std::to_string(input) + ", " +
                  std::to_string(shape.n) + " rows, " +
                  std::to_string(shape.m) + " columns, depth " +
                  std::to_string(shape.k) + (shape.transposeA ? " T" : " N");
  }
  Exact(Shape shape, Type input) : Exact(shape, input, resultOf(input)) {}

  Matrix sums() const {
    const Index depth = shape.k;
    Matrix result(F64, shape.m, shape.n, shape.batches);
    std::vector<double> ofA(shape.m * depth), ofB(depth);
    for (Index batch = 0; batch < shape.batches; ++batch) {
      for (Index at = 0; at < shape.m * depth; ++at)
        ofA[at] = left(batch, at / depth, at % depth);
      for (Index j = 0; j < shape.n; ++j) {
        for (Index k = 0; k < depth; ++k)
          ofB[k] = right(batch, k, j);
        for (Index i = 0; i < shape.m; ++i)
          result.set(batch, i, j,
                     std::inner_product(ofB.begin(), ofB.end(),
                                        ofA.begin() + i * depth, 0.0));
      }
    }
    return result;
  }

  void checkProduct() {
    const Matrix wanted = sums();
    checkAlgorithms(
        [&](Index b, Index i, Index j) { return wanted.get(b, i, j); });
  }

  // Each term of the epilogue must count once, however the sum is cut up. The
  // second round has frozen weights, and outputs that the kernels cannot fuse.
  void checkEpilogues() {
    const Matrix product = sums(), addend = d;
    Matrix bias(d.type, shape.m);
    bias.drawFrom({-5, 7});
    set(MUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, d.type);
    setEpilogue(MUBLASLT_EPILOGUE_RELU_BIAS, &bias);
    alpha.fill(2);
    beta.fill(3);
    inPlace = true;
    Matrix wanted(F64, shape.m, shape.n, shape.batches);
    Matrix mask(U8, (shape.m + 127) / 128 * 16, shape.n, shape.batches);
    mask.fill(0);
    double largest = 0;
    wanted.fill([&](Index b, Index i, Index j) {
      const double x =
          2 * product.get(b, i, j) + 3 * addend.get(b, i, j) + bias[i];
      mask.set(b, i / 8, j, mask.get(b, i / 8, j) + ((x > 0) << i % 8));
      largest = std::max(largest, x);
      return std::max(x, 0.0);
    });
    const Expected expected = [&](Index b, Index i, Index j) {
      return wanted.get(b, i, j);
    };
    checkAlgorithms(expected);

    static int64_t token = 1000;
    set(MUBLASLT_MATMUL_DESC_EXT_FROZEN_A, ++token);
    set(MUBLASLT_MATMUL_DESC_FAST_ACCUM, int8_t{1});
    if (d.type == I32)
      return checkAlgorithms(expected);
    Matrix amax(alpha.type, 1), aux = mask;
    set(MUBLASLT_MATMUL_DESC_AMAX_D_POINTER, amax.data());
    setEpilogue(MUBLASLT_EPILOGUE_RELU_AUX_BIAS, &bias, &aux);
    const auto clear = [&] {
      amax.fill(-1);
      std::fill(aux.bytes.begin(), aux.bytes.end(), 0);
    };
    clear();
    checkAlgorithms(expected, [&] {
      CHECK_EQUAL(amax[0], largest);
      CHECK(aux.bytes == mask.bytes);
      clear();
    });
  }

  void checkAlgorithms(
      const Expected &expected,
      const std::function<void()> &checkMore = [] {}) {
    const std::string context = testContext;
    const Matrix before = d;
    Matrix wanted = d;
    wanted.fill(expected);
    for (const auto &algorithm : everyAlgorithm()) {
      testContext = context + nameOf(algorithm);
      if (run(&algorithm) != kSuccess)
        failAt(__FILE__, __LINE__, mublasLtExtLastError());
      if (d.bytes != wanted.bytes)
        expectEqual(d, expected);
      checkMore();
      d = before;
    }
    testContext = context;
  }
};

void checkBothLayouts(Index rows, Index cols, Index depth, Type input = F32) {
  for (bool alongDepth : {true, false})
    Exact(sized(rows, cols, depth, alongDepth), input).checkEpilogues();
}

// Puts a matrix's columns `ld` apart, in memory that is otherwise never
// touched.
std::shared_ptr<void> spreadOut(Matrix &matrix, Index ld) {
  const size_t column = matrix.bytes.size() / matrix.cols,
               step = column / matrix.rows * ld, bytes = step * matrix.cols;
  void *memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  CHECK(memory != MAP_FAILED);
  madvise(memory, bytes, MADV_NOHUGEPAGE);
  for (Index col = 0; col < matrix.cols; ++col)
    std::memcpy(static_cast<char *>(memory) + col * step,
                &matrix.bytes[col * column], column);
  matrix.elsewhere = memory;
  matrix.ld = ld;
  return {memory, [bytes](void *data) { munmap(data, bytes); }};
}

} // namespace

TEST(thresholds, depth) {
  for (Type input : {F32, F64, F16, BF16, E4M3, I8, U8})
    for (Index depth : around(
             {4 * kernels().lanes - 1, 64, 128, 256, 512, 1024, 1536, 16384}))
      checkBothLayouts(5, 3, depth, input);
}

TEST(thresholds, depth_with_totals_in_f64) {
  for (Type input : {F32, BF16, E4M3, I8})
    for (Index depth : around({65536}))
      checkBothLayouts(2, 2, depth, input);
  checkBothLayouts(5, 3, 65536 + 16384 + 9);
}

// The algorithms that come first for a matrix and a vector, either way round.
TEST(thresholds, depth_of_a_vector) {
  for (Index depth : around({16384}))
    for (auto [rows, cols] : {std::pair{1, 17}, {17, 1}})
      checkBothLayouts(rows, cols, depth);
}

TEST(thresholds, depth_of_a_complex_product) {
  for (Type type : {C64, C128})
    for (Index depth : around({256, 512, 8192, 32768})) {
      Exact m(sized(1, 2, depth, true), type, type);
      double wanted[2][2] = {};
      for (Index i = 0; i < 2; ++i)
        for (Index k = 0; k < depth; ++k)
          for (int p : {0, 1})
            for (int q : {0, 1})
              wanted[i][p ^ q] +=
                  (p & q ? -1 : 1) * m.left(0, i, k, p) * m.right(0, k, 0, q);
      for (const auto &algorithm : m.everyAlgorithm()) {
        m.d.fill(0);
        CHECK(m.run(&algorithm) == kSuccess);
        for (int at = 0; at < 4; ++at)
          CHECK_EQUAL(m.d.get(0, at / 2, 0, at % 2), wanted[at / 2][at % 2]);
      }
    }
}

// Block scales widen FP8 to f32, which the few-rows kernels then take.
TEST(thresholds, depth_of_block_scaled_fp8) {
  for (Index depth : around({128, 256})) {
    Exact m(sized(1, 17, depth, true), E4M3);
    Matrix scales(F32, 17, (depth + 127) / 128);
    scales.fill(2);
    m.set(MUBLASLT_MATMUL_DESC_A_SCALE_MODE,
          MUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F);
    m.set(MUBLASLT_MATMUL_DESC_A_SCALE_POINTER, scales.data());
    m.checkAlgorithms(
        [&](Index b, Index i, Index j) { return 2 * m.product(b, i, j); });
  }
}

// The largest odd terms fill f32's 24 bits soonest, and the last depth wraps.
TEST(thresholds, integer_sums_near_24_and_31_bits) {
  for (auto [input, value] : {std::pair{I8, 127}, {I8, -128}, {U8, 255}})
    for (Index depth : {256, 257, 1024, 1025, 1100, 65536, 65537, 140001}) {
      Exact m(sized(2, 2, depth, true), input);
      m.a.drawFrom({double(value)});
      m.b.drawFrom({double(value)});
      const int32_t sum = depth * value * value;
      m.checkAlgorithms([&](Index, Index, Index) { return sum; });
    }
}

TEST(thresholds, rows) {
  for (Type input : {F32, F64, BF16, I8})
    for (Index rows : around({4, 8, kernels().panelCols, 24, 31, 48, 64, 96,
                              128, 143, 192, 512, 1023}))
      checkBothLayouts(rows, input == F32 ? 33 : 9, 33, input);
}

TEST(thresholds, columns) {
  for (Type input : {F32, F64, BF16, I8})
    for (Index cols : around({4, kernels().lanes - 1, kernels().panelCols, 31,
                              64, 128, 256, 512, 2048}))
      checkBothLayouts(3, cols, 64, input);
}

TEST(thresholds, sides_that_bring_in_a_library) {
  for (Type input : {F32, BF16, I8})
    for (auto [rows, cols, depth] :
         {std::tuple{32, 32, 32}, {31, 32, 32}, {32, 31, 32}, {32, 32, 31}})
      checkBothLayouts(rows, cols, depth, input);
}

TEST(thresholds, shallow_chunks_of_a_wide_matrix) {
  for (auto [rows, cols, depth] : {std::tuple{48, 128, 65},
                                   {48, 129, 64},
                                   {48, 129, 65},
                                   {49, 129, 256},
                                   {49, 129, 257},
                                   {512, 129, 257},
                                   {513, 129, 257}})
    Exact(sized(rows, cols, depth, false), F32).checkEpilogues();
}

TEST(thresholds, packing_during_the_first_rows) {
  const Index first = kernels().firstRows, width = kernels().panelCols;
  for (auto [rows, cols, depth] :
       {std::tuple<Index, Index, Index>{first - 1, width, 256},
        {first, width, 255},
        {first, width, 256},
        {first + 1, width + 1, 256},
        {first, width, 1536},
        {first + 1, width, 1537}})
    Exact(sized(rows, cols, depth, true), F32).checkEpilogues();
}

TEST(thresholds, panels_kept_for_the_next_batch) {
  for (Index depth : around({(2 << 20) / kernels().panelCols})) {
    Exact m(sized(1, 2, depth, true, 2), F32);
    m.a.batchStride = 0;
    m.checkProduct();
  }
}

// 16 x 16 x (depth + 16) multiply-adds reach 400,000 between these depths.
TEST(thresholds, work_for_a_second_thread) {
  for (Index depth : around({1546}))
    for (Type input : {F32, F64, I8})
      checkBothLayouts(16, 16, depth, input);
}

// oneDNN takes matrices of under 2^29 elements, and OpenBLAS 32-bit strides.
TEST(thresholds, lines_that_lie_far_apart) {
  for (auto [side, ld] : {std::pair<Index, Index>{33, INT_MAX / 4 / 33},
                          {33, INT_MAX / 4 / 33 + 1},
                          {33, 1 << 27},
                          {3, INT_MAX},
                          {3, Index{INT_MAX} + 1}})
    for (Type input : {F32, F64, BF16, I8})
      for (bool alongDepth : {true, false})
        for (bool inA : {true, false}) {
          Exact m(sized(side, side, side, alongDepth), input);
          testContext += (inA ? ", A's ld " : ", B's ld ") + std::to_string(ld);
          const Matrix wanted = m.sums();
          const auto memory = spreadOut(inA ? m.a : m.b, ld);
          m.checkAlgorithms(
              [&](Index b, Index i, Index j) { return wanted.get(b, i, j); });
        }
}

TEST(thresholds, bias_gradients_of_an_operand) {
  for (Type type : {F32, F64})
    for (bool alongDepth : {true, false})
      for (auto [lines, depth] : {std::pair{2, 16},
                                  {2, 17},
                                  {256, 33},
                                  {257, 33},
                                  {2, 256},
                                  {2, 257},
                                  {2, 16385}})
        for (bool ofA : {true, false}) {
          Exact m(sized(ofA ? 1 : lines, ofA ? lines : 1, depth, alongDepth),
                  type);
          Matrix gradient(type, lines);
          m.setEpilogue(ofA ? MUBLASLT_EPILOGUE_BGRADA
                            : MUBLASLT_EPILOGUE_BGRADB,
                        &gradient);
          m.checkProduct();
          expectEqual(gradient, [&, depth = depth](Index, Index line, Index) {
            double sum = 0;
            for (Index k = 0; k < depth; ++k)
              sum += ofA ? m.left(0, line, k) : m.right(0, k, line);
            return sum;
          });
        }
}

TEST(thresholds, bias_gradient_of_the_result) {
  for (Type output : {F32, BF16})
    for (Index cols : {1, 257})
      for (Index rows : around({16, 256})) {
        Exact m(sized(rows, cols, 3, true), F32, output);
        Matrix gradient(F32, cols), mask(U8, 48, rows);
        mask.fill(255);
        m.set(MUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, F32);
        m.setEpilogue(MUBLASLT_EPILOGUE_DRELU_BGRAD, &gradient, &mask);
        const Matrix product = m.sums();
        std::vector<double> totals(cols);
        for (Index at = 0; at < rows * cols; ++at)
          totals[at % cols] += product.get(0, at % cols, at / cols);
        m.checkAlgorithms(
            [&](Index b, Index i, Index j) { return product.get(b, i, j); },
            [&] {
              expectEqual(gradient,
                          [&](Index, Index i, Index) { return totals[i]; });
              gradient.fill(NAN);
            });
      }
}

// Fixed point joins up to eight digits along the depth, and BF16x9 nine slices.
TEST(thresholds, depth_of_an_emulated_product) {
  for (Index depth : around({512, 1820, 7281, 8192, 65536}))
    for (Type type : {F64, F32}) {
      Exact m(sized(1, 2, depth, true), type);
      // The last value needs a later digit, or a second slice.
      m.a.drawFrom({-1, 1, type == F64 ? 1 + 0x1p-30 : 257});
      m.b.drawFrom({-1, 1});
      int32_t bits = 0;
      m.set(MUBLASLT_MATMUL_DESC_COMPUTE_TYPE,
            type == F64 ? MUBLAS_COMPUTE_64F_EMULATED_FIXEDPOINT
                        : MUBLAS_COMPUTE_32F_EMULATED_16BFX9);
      m.set(MUBLASLT_EMULATION_DESC_STRATEGY, MUSA_EMULATION_STRATEGY_EAGER);
      m.set(MUBLASLT_EMULATION_DESC_FIXEDPOINT_MANTISSA_BIT_COUNT_POINTER,
            &bits);
      m.expect(m.plainProduct());
      CHECK(type == F32 || bits >= 53);
    }
}

// Applied to each chunk's sum, it would give NaN where they differ in sign.
TEST(thresholds, an_infinite_scale_multiplies_the_whole_sum) {
  Exact m(sized(5, 3, 2048, true), F32);
  m.a.fill([](Index, Index k, Index) { return k < 1024 ? 2 : -1; });
  m.b.fill(1);
  float scale = INFINITY;
  m.set(MUBLASLT_MATMUL_DESC_A_SCALE_POINTER, &scale);
  m.checkAlgorithms([](Index, Index, Index) { return INFINITY; });
}
