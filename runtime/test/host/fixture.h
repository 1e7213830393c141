// Matrices of any type and a matmul on them. The number formats are written
// out here again, so that the tests share no arithmetic with the library.
#pragma once

#include "harness.h"

#include <functional>
#include <mublasLt.h>
#include <vector>

using Index = int64_t;
using Type = musaDataType_t;

constexpr Type F32 = MUSA_R_32F, F64 = MUSA_R_64F, F16 = MUSA_R_16F,
               BF16 = MUSA_R_16BF, E4M3 = MUSA_R_8F_E4M3, E5M2 = MUSA_R_8F_E5M2,
               I8 = MUSA_R_8I, U8 = MUSA_R_8U, I32 = MUSA_R_32I,
               C64 = MUSA_C_32F, C128 = MUSA_C_64F;
constexpr mublasStatus_t kSuccess = MUBLAS_STATUS_SUCCESS,
                         kInvalid = MUBLAS_STATUS_INVALID_VALUE,
                         kUnsupported = MUBLAS_STATUS_NOT_SUPPORTED;

double decode(Type type, const void *from);
// The nearest value of `type`, ties to even. FP8 and integers saturate.
double rounded(Type type, double value);

Index randomBelow(Index limit);
double randomNormal();

double geluErf(double x);
double geluTanh(double x);

struct Matrix {
  Matrix(Type type, Index rows, Index cols = 1, Index batches = 1,
         Index padding = 0, bool byRow = false);

  // `part` 1 is the imaginary one.
  double get(Index batch, Index row, Index col, int part = 0) const;
  void set(Index batch, Index row, Index col, double value, int part = 0);
  double operator[](Index row) const { return get(0, row, 0); }
  void
  fill(const std::function<double(Index batch, Index row, Index col)> &value);
  void fill(double value);
  // Gives every number in memory, padding included, one of these at random.
  void drawFrom(const std::vector<double> &values);
  void *data() { return elsewhere ? elsewhere : bytes.data(); }
  void *entry(Index batch) {
    return bytes.empty() ? nullptr : &bytes[offset(batch, 0, 0, 0)];
  }

  Type type;
  Index rows, cols, batches, ld, batchStride;
  bool byRow;
  // At first, small numbers that every type holds and that sum exactly.
  std::vector<uint8_t> bytes;
  void *elsewhere = nullptr; // If set, the library is given this memory.

private:
  size_t offset(Index batch, Index row, Index col, int part) const;
};

struct Shape {
  Index m = 19, n = 13, k = 37, batches = 1;
  bool transposeA = false, transposeB = false;
};

class Matmul {
public:
  using Expected = std::function<double(Index batch, Index row, Index col)>;

  explicit Matmul(Shape shape = {}, Type input = F32, Type output = F32);
  Matmul(const Matmul &) = delete;
  ~Matmul();

  template <class T>
  void set(mublasLtMatmulDescAttributes_t attribute, T value) {
    CHECK(mublasLtMatmulDescSetAttribute(desc, attribute, &value,
                                         sizeof value) == kSuccess);
  }
  // The first use attaches the emulation descriptor.
  template <class T>
  void set(mublasLtEmulationDescAttributes_t attribute, T value) {
    CHECK(mublasLtEmulationDescSetAttribute(&emulation, attribute, &value,
                                            sizeof value) == kSuccess);
    set(MUBLASLT_MATMUL_DESC_EMULATION_DESCRIPTOR, &emulation);
  }
  void setEpilogue(mublasLtEpilogue_t epilogue, Matrix *bias = nullptr,
                   Matrix *aux = nullptr);

  mublasStatus_t
  run(const mublasLtMatmulHeuristicResult_t *candidate = nullptr);
  mublasStatus_t query(std::vector<mublasLtMatmulHeuristicResult_t> &results,
                       uint64_t workspaceLimit = UINT64_MAX);
  std::vector<mublasLtMatmulHeuristicResult_t>
  candidates(uint64_t workspaceLimit = UINT64_MAX);

  // The candidates, and then those of our kernels' algorithms that the query
  // offers only for other shapes. A caller may still pass them.
  std::vector<mublasLtMatmulHeuristicResult_t> everyAlgorithm();

  // Elements of op(A), op(B) and their product.
  double left(Index batch, Index row, Index k, int part = 0) const;
  double right(Index batch, Index k, Index col, int part = 0) const;
  double product(Index batch, Index row, Index col) const;

  // Runs, and compares D with `expected` rounded to D's type. `tolerance` is
  // relative to the greater of 1 and the expected value.
  void expect(const Expected &expected, double tolerance = 0);
  void expectOfEveryAlgorithm(const Expected &expected, double tolerance = 0);
  Expected plainProduct() const {
    return [this](Index b, Index i, Index j) { return product(b, i, j); };
  }

  Shape shape;
  Matrix a, b, c, d, alpha, beta; // alpha is 1 and beta 0 at first.
  bool inPlace = false;           // C is D.
  bool tabled = false;            // The batches are given as pointer arrays.
  mublasLtHandle_t handle;
  mublasLtMatmulDesc_t desc;
  mublasLtEmulationDescOpaque_t emulation;
};

std::string nameOf(const mublasLtMatmulHeuristicResult_t &candidate);

void expectEqual(const Matrix &found, const Matmul::Expected &expected,
                 double tolerance = 0);
