// Lets the widest kernels prove themselves against narrower ones before use.
#include "kernels/kernels.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace mublaslt::host {
namespace {

constexpr Index kRows = 11, kCols = 75, kDepth = 21, kCount = kCols * kDepth;

// firstRows differs between sets, so each multiplies the rest of kTall rows
// with the panels that it packed.
std::vector<float> packedWhileMultiplying(const Kernels &kernel,
                                          const float *values) {
  constexpr Index kTall = 200, kWide = 48;
  std::vector<float> out(kTall * kWide), panels(kWide * kDepth);
  const Index first = kernel.firstRows;
  kernel.packAndMultiply({values, Type::F32, 3, first, kDepth},
                         {values, Type::F32, kDepth, kWide, kDepth},
                         panels.data(), {out.data(), kWide});
  kernel.multiply({values + 3 * first, Type::F32, 3, kTall - first, kDepth},
                  {panels.data(), kernel.panelCols * kDepth}, kWide,
                  {out.data() + first * kWide, kWide}, {});
  return out;
}

// What every kernel gives on values whose sums are exact.
std::vector<float> resultsOf(const Kernels &kernel) {
  std::vector<float> values(kCount), results;
  for (Index i = 0; i < kCount; ++i)
    values[i] = float(i * i % 13 - 6);
  results = packedWhileMultiplying(kernel, values.data());
  auto keep = [&](auto compute) {
    std::vector<float> out(kCount);
    compute(out.data());
    results.insert(results.end(), out.begin(), out.end());
  };
  const Index line = roundUp(kCols, 16), panel = kernel.panelCols * kDepth;
  const Lines x = {values.data(), Type::F32, kDepth, kRows, kDepth},
              few = {x.data, x.type, kDepth, 3, kDepth};
  std::vector<float> narrowed(kCount),
      panels(roundUp(kCols, kernel.panelCols) * kDepth);
  for (Type type : {Type::F32, Type::F16, Type::BF16, Type::E4M3, Type::E5M2,
                    Type::I8, Type::U8, Type::I32}) {
    kernel.narrow(values.data(), kCount, type, narrowed.data());
    const Lines byDepth = {narrowed.data(), type, kDepth, kCols, kDepth},
                byCols = {narrowed.data(), type, kCols, kDepth, kCols};
    keep([&](float *out) { kernel.widen(byDepth, out, kDepth); });
    keep([&](float *out) { kernel.transpose(byDepth, out, kCols); });
    kernel.spread(byCols, panels.data(), panel);
    keep([&](float *out) {
      kernel.multiply(x, {panels.data(), panel}, kCols,
                      {out, line, 2, 3, values.data(), kCols, values.data(),
                       Activation::Relu},
                      {});
    });
    if (type == Type::BF16)
      results.push_back(kernel.magnitudesOfBf16(byCols).least);
    if (!hasFewRowsKernels(type))
      continue;
    keep([&](float *out) { kernel.dots(few, byDepth, out, line); });
    keep([&](float *out) { kernel.weightedSums(few, byCols, out, line); });
  }
  for (Activation gelu : {Activation::GeluErf, Activation::GeluTanh}) {
    keep([&](float *out) {
      kernel.finish(x, {out, line, 0.75f, 0, nullptr, 0, nullptr, gelu});
    });
    keep([&](float *out) {
      std::fill_n(out, kCols, 1.0f);
      kernel.scaleBySlope(gelu, values.data(), out, kCols);
    });
  }
  return results;
}

} // namespace

bool agree(const Kernels &first, const Kernels &second) {
  const std::vector<float> a = resultsOf(first), b = resultsOf(second);
  return std::equal(a.begin(), a.end(), b.begin(),
                    [](float x, float y) { return std::fabs(x - y) <= 2e-6f; });
}

} // namespace mublaslt::host
