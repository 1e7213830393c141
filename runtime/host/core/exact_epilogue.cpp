#include "core/exact_epilogue.h"

#include <algorithm>
#include <cmath>

namespace mublaslt::host {
namespace {

// The tanh form's gate is the logistic function of x * (kLinear + kCubic *
// x^2).
constexpr double kLinear = M_2_SQRTPI * M_SQRT2, kCubic = kLinear * 0.044715;

double gate(Activation gelu, double x) {
  if (gelu == Activation::GeluErf)
    return 0.5 * std::erfc(-x * M_SQRT1_2);
  return 1 / (1 + std::exp(-x * (kLinear + kCubic * x * x)));
}

double gateSlope(Activation gelu, double x) {
  if (gelu == Activation::GeluErf)
    return 0.25 * kLinear * std::exp(-0.5 * x * x);
  return gate(gelu, x) * gate(gelu, -x) * (kLinear + 3 * kCubic * x * x);
}

template <class T> struct Complex {
  T real, imag;

  Complex operator+(Complex other) const {
    return {real + other.real, imag + other.imag};
  }
  // A real factor must not turn one infinite part into a NaN in the other.
  Complex scaledBy(Complex factor) const {
    if (factor.imag == 0)
      return {real * factor.real, imag * factor.real};
    return {real * factor.real - imag * factor.imag,
            real * factor.imag + imag * factor.real};
  }
};

template <class T> T valueAt(const Grid &grid, const Tile &row, Index i) {
  return grid.data
             ? *static_cast<const T *>(grid.at(row.batch, row.row, row.col + i))
             : T{};
}

} // namespace

void activate(Activation activation, double *values, Index count) {
  for (Index i = 0; i < count; ++i) {
    double x = values[i];
    values[i] = activation == Activation::Relu ? (x <= 0 ? 0 : x)
                                               : x * gate(activation, x);
  }
}

void scaleBySlope(Activation gelu, const double *inputs, double *values,
                  Index count) {
  for (Index i = 0; i < count; ++i)
    values[i] *= gate(gelu, inputs[i]) + inputs[i] * gateSlope(gelu, inputs[i]);
}

template <class T>
void applyComplex(const Problem &p, const Tile &row, const T *parts) {
  using Value = Complex<T>;
  for (Index i = 0; i < row.cols; ++i) {
    Value value = Value{parts[2 * i], parts[2 * i + 1]}.scaledBy(
        valueAt<Value>(p.alpha, row, i));
    if (Value beta = valueAt<Value>(p.beta, row, i);
        p.beta.col || beta.real != 0 || beta.imag != 0)
      value = value + valueAt<Value>(p.c, row, i).scaledBy(beta);
    if (p.biasRole == BiasRole::Add)
      value = value + valueAt<Value>(p.bias, row, i);
    *static_cast<Value *>(p.d.at(row.batch, row.row, row.col + i)) = value;
  }
}

template void applyComplex(const Problem &, const Tile &, const float *);
template void applyComplex(const Problem &, const Tile &, const double *);

void applyInteger(const Problem &p, const Tile &row, const int32_t *sums) {
  for (Index i = 0; i < row.cols; ++i) {
    uint32_t value = uint32_t(sums[i]) * valueAt<uint32_t>(p.alpha, row, i);
    if (uint32_t beta = valueAt<uint32_t>(p.beta, row, i))
      value += beta * valueAt<uint32_t>(p.c, row, i);
    if (p.biasRole == BiasRole::Add)
      value += valueAt<uint32_t>(p.bias, row, i);
    int32_t result = p.activation == Activation::Relu
                         ? std::max(int32_t(value), 0)
                         : int32_t(value);
    *static_cast<int32_t *>(p.d.at(row.batch, row.row, row.col + i)) = result;
  }
}

} // namespace mublaslt::host
