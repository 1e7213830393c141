// ReLU and both GELUs. NaN stays NaN, and infinities give what x * gate(x)
// does.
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

// Beyond this the gate rounds to 0 or 1.
constexpr float kGateLimit = 6.0f;
constexpr float kLog2E = 1.44269504f;
// The tanh form's gate is the logistic function of x * (kLinear + kCubic *
// x^2).
constexpr float kLinear = 1.59576912f, kCubic = 0.0713548163f;

// gate(-|x|), where GELU(x) = x * gate(x).
template <Activation Form, int N>
ALWAYS_INLINE Group<N> lowerTail(const Group<N> &x) {
  Group<N> t, tail;
  EACH(i)
  t.v[i] = atMost(magnitude(x.v[i]), kGateLimit);
  if constexpr (Form == Activation::GeluErf) {
    // A weighted minimax fit of log2(erfc(t / sqrt(2)) / 2) on [0, 6].
    constexpr float kFit[] = {1.61155313e-07f,  -4.01304442e-06f,
                              3.94402196e-05f,  -0.000165349469f,
                              -0.000208890022f, 0.00716800056f,
                              -0.0525681749f,   -0.459186584f,
                              -1.15110719f,     -1.0f};
    tail = exp2Of(polynomial(t, kFit));
  } else {
    EACH(i)
    tail.v[i] =
        t.v[i] * (t.v[i] * t.v[i] * (-kLog2E * kCubic) - kLog2E * kLinear);
    tail = exp2Of(tail);
    EACH(i) tail.v[i] /= 1.0f + tail.v[i];
  }
  EACH(i) tail.v[i] = t.v[i] < kGateLimit ? tail.v[i] : Floats{};
  return tail;
}

template <Activation Kind, int N> ALWAYS_INLINE Group<N> activated(Group<N> x) {
  if constexpr (Kind == Activation::Relu) {
    EACH(i) x.v[i] = x.v[i] <= 0.0f ? Floats{} : x.v[i];
  } else {
    Group<N> tail = lowerTail<Kind>(x);
    EACH(i) x.v[i] *= Ints(x.v[i]) < 0 ? tail.v[i] : 1.0f - tail.v[i];
  }
  return x;
}

template <Activation Form, int N>
ALWAYS_INLINE Group<N> slopeAt(const Group<N> &x) {
  Group<N> tail = lowerTail<Form>(x), density;
  if constexpr (Form == Activation::GeluErf) {
    constexpr float kPeak = 0.398942280f, kLargestSquare = 140.0f;
    EACH(i)
    density.v[i] = atMost(x.v[i] * x.v[i], kLargestSquare) * (-0.5f * kLog2E);
    density = exp2Of(density);
    EACH(i)
    density.v[i] =
        x.v[i] * x.v[i] < kLargestSquare ? density.v[i] * kPeak : Floats{};
  } else {
    EACH(i)
    density.v[i] = tail.v[i] * (1.0f - tail.v[i]) *
                   (x.v[i] * x.v[i] * (3 * kCubic) + kLinear);
  }
  EACH(i)
  tail.v[i] =
      (x.v[i] < 0.0f ? tail.v[i] : 1.0f - tail.v[i]) + x.v[i] * density.v[i];
  return tail;
}

template <Activation Kind, int N>
void activateGroup(float *values, Index stride) {
  Group<N> x;
  EACH(i) x.v[i] = load(values + i * stride);
  x = activated<Kind>(x);
  EACH(i) store(values + i * stride, x.v[i]);
}

template <Activation Kind>
ALWAYS_INLINE void activateSome(float *values, Index stride, Index vectors) {
  withConstant<kStripRows>(vectors, [&](auto count) {
    activateGroup<Kind, count.value>(values, stride);
  });
}

template <Activation Kind>
void activateAs(float *values, Index line, Index rows, Index cols) {
  constexpr int kGroup = kStripRows;
  if (line == cols) {
    cols *= rows;
    rows = 1;
  }
  // A few rows are grouped along their length, and a whole strip downwards.
  Index grouped = rows % kGroup ? cols - cols % (kGroup * kLanes) : 0,
        whole = cols - cols % kLanes;
  for (Index r = 0; r < rows; ++r)
    for (Index c = 0; c < grouped; c += kGroup * kLanes)
      activateGroup<Kind, kGroup>(values + r * line + c, kLanes);
  if (rows == 1 && grouped < whole)
    activateSome<Kind>(values + grouped, kLanes, (whole - grouped) / kLanes);
  for (Index r = 0; rows > 1 && r < rows; r += kGroup)
    for (Index c = grouped; c < whole; c += kLanes)
      activateSome<Kind>(values + r * line + c, line, rows - r);
  for (Index r = 0; whole < cols && r < rows; ++r) {
    float *rest = values + r * line + whole;
    Group<1> x = {{loadSome(rest, cols - whole)}};
    storeSome(rest, activated<Kind>(x).v[0], cols - whole);
  }
}

void activateRows(Activation activation, float *values, Index line, Index rows,
                  Index cols) {
  if (activation == Activation::Relu)
    activateAs<Activation::Relu>(values, line, rows, cols);
  else if (activation == Activation::GeluErf)
    activateAs<Activation::GeluErf>(values, line, rows, cols);
  else if (activation == Activation::GeluTanh)
    activateAs<Activation::GeluTanh>(values, line, rows, cols);
}

void activate(Activation activation, float *values, Index count) {
  activateRows(activation, values, count, 1, count);
}

template <Activation Form>
void scaleBySlopeOf(const float *inputs, float *values, Index count) {
  constexpr int N = 4;
  Index at = 0;
  for (; at + N * kLanes <= count; at += N * kLanes) {
    Group<N> x;
    EACH(i) x.v[i] = load(inputs + at + i * kLanes);
    x = slopeAt<Form>(x);
    EACH(i)
    store(values + at + i * kLanes, load(values + at + i * kLanes) * x.v[i]);
  }
  for (; at < count; at += kLanes) {
    Index some = lesser(kLanes, count - at);
    Floats slope = slopeAt<Form>(Group<1>{{loadSome(inputs + at, some)}}).v[0];
    storeSome(values + at, loadSome(values + at, some) * slope, some);
  }
}

void scaleBySlope(Activation gelu, const float *inputs, float *values,
                  Index count) {
  if (gelu == Activation::GeluErf)
    scaleBySlopeOf<Activation::GeluErf>(inputs, values, count);
  else
    scaleBySlopeOf<Activation::GeluTanh>(inputs, values, count);
}

#undef EACH

} // namespace
} // namespace mublaslt::host
