// ReLU, and the activations of the form x * gate(x). NaN stays NaN, and
// infinities give what that product does.
#pragma once

#include "kernels/vector.h"

namespace mublaslt::host {
namespace {

// N vectors in step, so that their chains of dependent operations overlap.
template <int N> struct Group {
  Floats v[N];
};
#define EACH(i) UNROLLED for (int i = 0; i < N; ++i)

template <int N, int Terms>
ALWAYS_INLINE Group<N> polynomial(const Group<N> &x,
                                  const float (&highestFirst)[Terms]) {
  Group<N> sum;
  EACH(i) sum.v[i] = splat(highestFirst[0]);
  UNROLLED for (int term = 1; term < Terms; ++term) {
    EACH(i) sum.v[i] = sum.v[i] * x.v[i] + highestFirst[term];
  }
  return sum;
}

// exp2Of gives exactly 0 for this.
constexpr float kExponentOfZero = -127.0f;

// 2^x for -126 < x <= 0, with a relative error of about 1e-7.
template <int N> ALWAYS_INLINE Group<N> exp2Of(const Group<N> &x) {
  constexpr float kRounder =
      12582912.0f; // Adding it leaves rint(x) in the low bits.
  constexpr float kFit[] = {0.00132647273f, 0.00967151305f, 0.0555073375f,
                            0.240222421f,   0.693146978f,   1.0f};
  Group<N> whole, fraction;
  EACH(i) {
    whole.v[i] = x.v[i] + kRounder;
    fraction.v[i] = x.v[i] - (whole.v[i] - kRounder);
  }
  Group<N> power = polynomial(fraction, kFit);
  EACH(i) power.v[i] = Floats(Bits(power.v[i]) + (Bits(whole.v[i]) << 23));
  return power;
}

constexpr float kLog2E = 1.44269504f;

// The gate of an activation, for which gate(-x) = 1 - gate(x). Each has:
// - kLimit, beyond which it rounds to 0 or 1;
// - exponent(t) and tail(exponent), the two steps from t to gate(-t);
// - density(x, tail), its derivative, if the activation has a backward form.
template <Activation Form> struct Gate;

template <> struct Gate<Activation::GeluErf> {
  static constexpr float kLimit = 6.0f;

  template <int N> ALWAYS_INLINE static Group<N> exponent(const Group<N> &t) {
    // A weighted minimax fit of log2(erfc(t / sqrt(2)) / 2) on [0, 6].
    constexpr float kFit[] = {1.61155313e-07f,  -4.01304442e-06f,
                              3.94402196e-05f,  -0.000165349469f,
                              -0.000208890022f, 0.00716800056f,
                              -0.0525681749f,   -0.459186584f,
                              -1.15110719f,     -1.0f};
    return polynomial(t, kFit);
  }
  template <int N> ALWAYS_INLINE static Group<N> tail(const Group<N> &power) {
    return exp2Of(power);
  }
  template <int N>
  ALWAYS_INLINE static Group<N> density(const Group<N> &x, const Group<N> &) {
    constexpr float kPeak = 0.398942280f, kLargestSquare = 140.0f;
    Group<N> y;
    EACH(i) y.v[i] = atMost(x.v[i] * x.v[i], kLargestSquare) * (-0.5f * kLog2E);
    y = exp2Of(y);
    EACH(i)
    y.v[i] = x.v[i] * x.v[i] < kLargestSquare ? y.v[i] * kPeak : Floats{};
    return y;
  }
};

// A gate that is the logistic function of something.
struct LogisticGate {
  template <int N> ALWAYS_INLINE static Group<N> tail(const Group<N> &power) {
    Group<N> y = exp2Of(power);
    EACH(i) y.v[i] /= 1.0f + y.v[i];
    return y;
  }
};

// Of x * (kLinear + kCubic * x^2).
template <> struct Gate<Activation::GeluTanh> : LogisticGate {
  static constexpr float kLimit = 6.0f;
  static constexpr float kLinear = 1.59576912f, kCubic = 0.0713548163f;

  template <int N> ALWAYS_INLINE static Group<N> exponent(Group<N> t) {
    EACH(i) t.v[i] *= t.v[i] * t.v[i] * (-kLog2E * kCubic) - kLog2E * kLinear;
    return t;
  }
  template <int N>
  ALWAYS_INLINE static Group<N> density(const Group<N> &x, Group<N> y) {
    EACH(i)
    y.v[i] =
        y.v[i] * (1.0f - y.v[i]) * (x.v[i] * x.v[i] * (3 * kCubic) + kLinear);
    return y;
  }
};

template <Activation Form, int N>
ALWAYS_INLINE Group<N> exponentOfTail(const Group<N> &x) {
  constexpr float kLimit = Gate<Form>::kLimit;
  Group<N> t;
  EACH(i) t.v[i] = atMost(magnitude(x.v[i]), kLimit);
  Group<N> exponent = Gate<Form>::exponent(t);
  EACH(i)
  exponent.v[i] = t.v[i] < kLimit ? exponent.v[i] : splat(kExponentOfZero);
  return exponent;
}

template <Activation Form, int N>
ALWAYS_INLINE Group<N> slopeAt(const Group<N> &x) {
  Group<N> tail = Gate<Form>::tail(exponentOfTail<Form>(x));
  const Group<N> density = Gate<Form>::density(x, tail);
  EACH(i)
  tail.v[i] =
      (x.v[i] < 0.0f ? tail.v[i] : 1.0f - tail.v[i]) + x.v[i] * density.v[i];
  return tail;
}

// to = f(first, second), on groups of vectors. `to` may be either of them.
template <class F>
__attribute__((flatten)) inline void transform(const float *first,
                                               const float *second, float *to,
                                               Index count, const F &f) {
  constexpr int N = 4;
  Index at = 0;
  for (; at + N * kLanes <= count; at += N * kLanes) {
    Group<N> a, b;
    EACH(i) a.v[i] = load(first + at + i * kLanes);
    EACH(i) b.v[i] = load(second + at + i * kLanes);
    a = f(a, b);
    EACH(i) store(to + at + i * kLanes, a.v[i]);
  }
  for (; at + kLanes <= count; at += kLanes)
    store(to + at,
          f(Group<1>{{load(first + at)}}, Group<1>{{load(second + at)}}).v[0]);
  if (const Index rest = count - at)
    storeSome(to + at,
              f(Group<1>{{loadSome(first + at, rest)}},
                Group<1>{{loadSome(second + at, rest)}})
                  .v[0],
              rest);
}

#define EACH_OF(i, group)                                                      \
  UNROLLED for (size_t i = 0; i < sizeof group / sizeof(Floats); ++i)

ALWAYS_INLINE Floats relu(Floats x) { return x <= 0.0f ? Floats{} : x; }

void applyRelu(float *values, Index count) {
  transform(values, values, values, count, [](auto x, auto) {
    EACH_OF(i, x) x.v[i] = relu(x.v[i]);
    return x;
  });
}

template <Activation Form, int N>
ALWAYS_INLINE Group<N> gated(Group<N> x, const Group<N> &exponent) {
  const Group<N> tail = Gate<Form>::tail(exponent);
  EACH(i) x.v[i] *= Ints(x.v[i]) < 0 ? tail.v[i] : 1.0f - tail.v[i];
  return x;
}

// In two passes, since one has neither the registers nor the overlap.
template <Activation Form> void applyGate(float *values, Index count) {
  constexpr Index kRun = 256;
  alignas(64) float exponents[kRun];
  for (; count > 0; count -= kRun, values += kRun) {
    const Index run = lesser(kRun, count);
    transform(values, values, exponents, run,
              [](auto x, auto) { return exponentOfTail<Form>(x); });
    transform(values, exponents, values, run,
              [](auto x, auto exponent) { return gated<Form>(x, exponent); });
  }
}

// The same from Rows adjacent rows of N vectors, to rows that are `line` apart.
template <Activation Form, int Rows, int N>
__attribute__((noinline)) void writeGated(const float *values, float *to,
                                          Index line) {
  constexpr Index kCols = N * kLanes;
  alignas(64) float exponents[Rows * kCols];
  transform(values, values, exponents, Rows * kCols,
            [](auto x, auto) { return exponentOfTail<Form>(x); });
  for (Index at = 0; at < Rows * kCols; at += kCols, to += line) {
    Group<N> x, exponent;
    EACH(i) x.v[i] = load(values + at + i * kLanes);
    EACH(i) exponent.v[i] = load(exponents + at + i * kLanes);
    x = gated<Form>(x, exponent);
    EACH(i) store(to + i * kLanes, x.v[i]);
  }
}

template <Activation Form> struct Known {
  static constexpr Activation value = Form;
};

// Calls `use` with the activation as a Known, if it has a gate.
template <class F>
ALWAYS_INLINE void withGate(Activation activation, const F &use) {
  switch (activation) {
  case Activation::GeluErf:
    return use(Known<Activation::GeluErf>{});
  case Activation::GeluTanh:
    return use(Known<Activation::GeluTanh>{});
  case Activation::None:
  case Activation::Relu:
    return;
  }
}

void activateRows(Activation activation, float *values, Index line, Index rows,
                  Index cols) {
  if (activation == Activation::None)
    return;
  if (line == cols)
    cols *= rows, rows = 1;
  auto apply = applyRelu;
  withGate(activation,
           [&](auto form) { apply = applyGate<decltype(form)::value>; });
  for (Index r = 0; r < rows; ++r)
    apply(values + r * line, cols);
}

void activate(Activation activation, float *values, Index count) {
  activateRows(activation, values, count, 1, count);
}

template <Activation Form>
void scaleBySlopeOf(const float *inputs, float *values, Index count) {
  transform(inputs, values, values, count, [](auto x, auto value) {
    const auto slope = slopeAt<Form>(x);
    EACH_OF(i, x) value.v[i] *= slope.v[i];
    return value;
  });
}

void scaleBySlope(Activation activation, const float *inputs, float *values,
                  Index count) {
  switch (activation) {
  case Activation::GeluErf:
    return scaleBySlopeOf<Activation::GeluErf>(inputs, values, count);
  case Activation::GeluTanh:
    return scaleBySlopeOf<Activation::GeluTanh>(inputs, values, count);
  case Activation::None: // No backward epilogue of these reads values.
  case Activation::Relu:
    return;
  }
}

#undef EACH
#undef EACH_OF

} // namespace
} // namespace mublaslt::host
