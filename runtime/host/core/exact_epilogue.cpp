#include "core/exact_epilogue.h"

#include <algorithm>
#include <cmath>
#include <complex>

namespace mublaslt::host {
namespace {

// The tanh form's gate is the logistic function of x * (kLinear + kCubic *
// x^2).
constexpr double kLinear = M_2_SQRTPI * M_SQRT2, kCubic = kLinear * 0.044715;

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

// Every activation is x * gate(x).
double gate(Activation activation, double x) {
  switch (activation) {
  case Activation::GeluErf:
    return 0.5 * std::erfc(-x * M_SQRT1_2);
  case Activation::GeluTanh:
    return logistic(x * (kLinear + kCubic * x * x));
  case Activation::Relu:
    return x > 0;
  case Activation::None:
    break;
  }
  return 1;
}

double gateSlope(Activation activation, double x) {
  switch (activation) {
  case Activation::GeluErf:
    return 0.25 * kLinear * std::exp(-0.5 * x * x);
  case Activation::GeluTanh:
    return gate(activation, x) * gate(activation, -x) *
           (kLinear + 3 * kCubic * x * x);
  case Activation::Relu:
  case Activation::None:
    break;
  }
  return 0;
}

// A real factor must not turn one infinite part into a NaN in the other.
template <class T>
std::complex<T> scaled(std::complex<T> x, std::complex<T> factor) {
  if (factor.imag() == 0)
    return x * factor.real();
  return {x.real() * factor.real() - x.imag() * factor.imag(),
          x.real() * factor.imag() + x.imag() * factor.real()};
}

template <class T> T valueAt(const Grid &grid, const Tile &row, Index i) {
  return grid.data ? *grid.at<T>(row.batch, row.row, row.col + i) : T{};
}

// Unsigned, so that arithmetic with them wraps. A missing grid reads as zeros.
struct IntegerRow {
  IntegerRow(const Grid &grid, const Tile &row)
      : data(grid.data ? grid.at<uint32_t>(row) : &kZero),
        step(grid.data ? grid.col : 0) {}
  uint32_t operator[](Index i) const { return data[i * step]; }

  static constexpr uint32_t kZero = 0;
  const uint32_t *data;
  Index step;
};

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
  using Value = std::complex<T>;
  for (Index i = 0; i < row.cols; ++i) {
    Value value = scaled(Value(parts[2 * i], parts[2 * i + 1]),
                         valueAt<Value>(p.alpha, row, i));
    if (Value beta = valueAt<Value>(p.beta, row, i); p.beta.col || beta != T(0))
      value += scaled(valueAt<Value>(p.c, row, i), beta);
    if (p.biasRole == BiasRole::Add)
      value += valueAt<Value>(p.bias, row, i);
    *p.d.at<Value>(row.batch, row.row, row.col + i) = value;
  }
}

template void applyComplex(const Problem &, const Tile &, const float *);
template void applyComplex(const Problem &, const Tile &, const double *);

// A pass for each step that is there, so that the usual ones are vectorised.
void applyInteger(const Problem &p, const Tile &row, int32_t *sums) {
  const Index count = row.cols;
  const IntegerRow alpha(p.alpha, row), beta(p.beta, row), c(p.c, row),
      bias(p.bias, row);
  if (alpha.step || alpha[0] != 1)
    for (Index i = 0; i < count; ++i)
      sums[i] *= alpha[i];
  if (beta.step || beta[0])
    for (Index i = 0; i < count; ++i)
      sums[i] += beta[i] ? beta[i] * c[i] : 0;
  if (p.biasRole == BiasRole::Add)
    for (Index i = 0; i < count; ++i)
      sums[i] += bias[i];
  const int32_t least = p.activation == Activation::Relu ? 0 : INT32_MIN;
  auto *to = p.d.at<int32_t>(row);
  for (Index i = 0, step = p.d.col; i < count; ++i)
    to[i * step] = std::max(sums[i], least);
}

} // namespace mublaslt::host
