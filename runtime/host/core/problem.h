// One matmul, checked and turned on its side: a row here is a column of the
// API's D, so that rows are contiguous and the bias runs along them. X is
// op(B), W is op(A), and result[r][c] = sum over k of X[r][k] * W[c][k].
#pragma once

#include "core/types.h"

#include <memory>

namespace mublaslt::host {

struct Product {
  Operand x, w;
  Index batches = 1, rows = 0, cols = 0, depth = 0;
};

struct Tile {
  Index batch, row, rows, col, cols;
};

// Values indexed like the result. A stride of 0 repeats them.
struct Grid {
  void *data = nullptr;
  Type type = Type::F32;
  Index row = 0, col = 0, batch = 0;
  bool tabled = false; // As an Operand may be.

  template <class T = void> T *at(Index b, Index r, Index c) const {
    const Index size = sizeOf(type);
    return reinterpret_cast<T *>(startOf(data, tabled, b, batch * size) +
                                 (r * row + c * col) * size);
  }
  template <class T = void> T *at(const Tile &tile) const {
    return at<T>(tile.batch, tile.row, tile.col);
  }
};

enum class ScaleMode {
  Scalar,
  Vector,
  Block16,
  Block32,
  Block128,
  Block128x128
};

struct Scale {
  void *data = nullptr;
  ScaleMode mode = ScaleMode::Scalar;

  bool isBlocked() const { return data && mode >= ScaleMode::Block16; }
  bool isVector() const { return data && mode == ScaleMode::Vector; }
  float scalar() const {
    return data && mode == ScaleMode::Scalar ? *static_cast<const float *>(data)
                                             : 1.0f;
  }
};

enum class Compute {
  F16,
  F32,
  FastF16,
  FastBF16,
  FastTF32,
  BF16x9,
  F64,
  FixedPoint,
  I32
};

// In the API's terms: Lower keeps the elements with col >= row here.
enum class Fill { Full, Lower, Upper };

enum class BiasRole { None, Add, GradientOfD, GradientOfW, GradientOfX };

struct Emulation {
  bool eager = false, keepsInfinity = true, keepsNan = true, fixed = false;
  int maxBits = 0, bitOffset = 0;
  int32_t *bitsUsed = nullptr;
};

struct PackedWeights;
struct OneDnnPrimitive;

// What a descriptor keeps from one call to the next; accessed atomically.
struct Memo {
  std::shared_ptr<const PackedWeights> packed;
  std::shared_ptr<const OneDnnPrimitive> primitive;
};

struct Problem {
  Product product;
  bool conjugateX = false, conjugateW = false;
  Compute compute = Compute::F32;
  bool fastAccumulation = false;
  int threadLimit = 0; // 0: none.
  int64_t frozenToken = 0;
  Memo *memo = nullptr;
  Emulation emulation;

  Grid alpha, beta; // Without data, beta is 0.
  Grid c, d, bias;
  Grid aux; // ReLU's is a bit mask, with strides in bits.
  Fill fill = Fill::Full;
  BiasRole biasRole = BiasRole::None;
  Activation activation = Activation::None;
  bool usesAux = false, backward = false;
  Scale scaleX, scaleW, scaleC, scaleD, scaleAux, scaleOut;
  void *amaxD = nullptr, *amaxAux = nullptr;

  bool isDouble() const {
    return compute == Compute::F64 || compute == Compute::FixedPoint;
  }
};

} // namespace mublaslt::host
