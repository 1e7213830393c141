// The Ozaki scheme. Each line is scaled by a power of two into (-1, 1), rounded
// to a number of bits, and cut into digits of base 128. Products of digits are
// exact in int32, and are summed in f64 from the least significant up.
#include "core/operands.h"
#include "emulation/emulation.h"
#include "products/libraries.h"
#include "products/packed_weights.h"
#include "products/products.h"
#include "products/tiling.h"

#include <cmath>
#include <mutex>

namespace mublaslt::host {
namespace {

// Digits lie in [-64, 64]: the first holds six bits and each other one seven.
constexpr int kFirstDigitBits = 6, kDigitBits = 7;
constexpr int kNativeBits = 53, kDefaultFixedBits = 55,
              kDefaultDynamicLimit = 79, kMostBits = 900;

int digitsFor(int bits) { return bits / kDigitBits + 1; }

// One operand, with the exponent of each line.
class Side {
public:
  Side(const Problem &problem, const Operand &operand,
       const OperandShape &shape)
      : problem(problem), operand(operand), shape(shape),
        exponents(exponentMemory.take<int>(shape.batches, shape.lines)) {
    forEachLine(shape, problem.threadLimit,
                [&](Index batch, Index line) { measure(batch, line); });
  }

  int exponent(Index batch, Index line) const {
    return exponents[(shape.batches > 1 ? batch : 0) * shape.lines + line];
  }

  // The scaled values' magnitudes in f32, raised to `least` unless they are 0.
  Operand magnitudes(float least, Scratch &memory) const {
    float *to = memory.take<float>(shape.batches, shape.lines, shape.depth);
    forEachLine(shape, problem.threadLimit, [&](Index batch, Index line) {
      float *out = to + (batch * shape.lines + line) * shape.depth;
      forEachScaled(batch, line, 0, [&](Index k, double value, bool isZero) {
        out[k] = isZero ? 0 : std::max<float>(std::fabs(value), least);
      });
    });
    return packedOperand(to, Type::F32, shape);
  }

  // A line holds a run of `depth` bytes for each digit, the first one first,
  // or if `reversed` last.
  Operand digits(int bits, bool reversed, Scratch &memory) const {
    const Index count = digitsFor(bits), length = count * shape.depth;
    const double toFirstDigit = std::ldexp(1.0, kFirstDigitBits - bits);
    int8_t *to = memory.take<int8_t>(shape.batches, shape.lines, length);
    forEachLine(shape, problem.threadLimit, [&](Index batch, Index line) {
      Scratch restMemory;
      const Index depth = shape.depth;
      double *rest = restMemory.take<double>(depth);
      forEachScaled(batch, line, bits, [&](Index k, double value, bool) {
        rest[k] = std::rint(value) * toFirstDigit;
      });
      for (Index digit = 0; digit < count; ++digit) {
        int8_t *out = to + (batch * shape.lines + line) * length +
                      (reversed ? count - 1 - digit : digit) * depth;
        for (Index k = 0; k < depth; ++k) {
          constexpr double kRounder = 0x1.8p52;
          double whole = rest[k] + kRounder - kRounder;
          out[k] = int8_t(whole);
          rest[k] = (rest[k] - whole) * (1 << kDigitBits);
        }
      }
    });
    return packedOperand(to, Type::I8, {shape.batches, shape.lines, length});
  }

  std::atomic<bool> holdsSpecial{false};
  std::atomic<int> spread{0}; // The most that exponents differ within a line.

private:
  void measure(Index batch, Index line) {
    double largest = 0, smallest = INFINITY;
    for (Index k = 0; k < shape.depth; ++k) {
      double size = std::fabs(*addressOf<double>(operand, batch, line, k));
      if (mustKeep(problem.emulation, size))
        holdsSpecial = true;
      if (std::isfinite(size) && size != 0)
        largest = std::max(largest, size), smallest = std::min(smallest, size);
    }
    exponents[batch * shape.lines + line] =
        largest ? std::ilogb(largest) + 1 : 0;
    int range = largest ? std::ilogb(largest) - std::ilogb(smallest) : 0;
    for (int known = spread;
         range > known && !spread.compare_exchange_weak(known, range);) {
    }
  }

  template <class F>
  void forEachScaled(Index batch, Index line, int bits, const F &f) const {
    // In three factors, since the whole power may be beyond f64's range.
    const int shift = bits - exponent(batch, line);
    const double third = std::ldexp(1.0, shift / 3),
                 last = std::ldexp(1.0, shift - 2 * (shift / 3));
    for (Index k = 0; k < shape.depth; ++k) {
      double value = *addressOf<double>(operand, batch, line, k);
      value = std::isfinite(value) ? value : 0;
      f(k, value * third * third * last, value == 0);
    }
  }

  const Problem &problem;
  const Operand operand;
  const OperandShape shape;
  Scratch exponentMemory;
  int *exponents;
};

// The least non-zero element of a product of packed f32 magnitudes.
float leastSum(const Problem &problem, const Product &p) {
  const Kernels &kernel = kernels();
  std::mutex mutex;
  float least = INFINITY;
  int threads = threadsFor(problem, p);
  const Index width = kernel.panelCols;
  const Tiling::Limits tiles = {1, width, 64, 64, 512, 2 * width};
  forEachTile<float>(
      p, threads, tiles, [&](const Tile &tile, float *sums, Index line) {
        Scratch memory;
        float *w = memory.take<float>(line, p.depth);
        Index panel = width * p.depth;
        packPanels(p.w, tile.batch, tile.col, tile.cols, 0, p.depth, w, panel);
        kernel.multiply({addressOf(p.x, tile.batch, tile.row, 0), Type::F32,
                         p.x.line, tile.rows, p.depth},
                        {w, panel}, tile.cols, {sums, tile.cols}, {});
        float local = INFINITY;
        for (Index i = 0; i < tile.rows * tile.cols; ++i)
          local = sums[i] > 0 ? std::min(local, sums[i]) : local;
        std::lock_guard lock(mutex);
        least = std::min(least, local);
      });
  return least;
}

// f64 errs in proportion to the sum of |x||w|, and fixed point in proportion to
// the lines' largest values. The bits must make up the difference, for the
// element of the result where it is widest.
int bitsToMatchNative(const Problem &problem, Product p, const Side &x,
                      const Side &w) {
  constexpr float kLeastMagnitude = 0x1p-60f, kLeastTrustedSum = 0x1p-36f;
  Scratch xMemory, wMemory;
  p.x = x.magnitudes(kLeastMagnitude, xMemory);
  p.w = w.magnitudes(kLeastMagnitude, wMemory);
  float least = leastSum(problem, p);
  if (std::isinf(least))
    return kNativeBits;
  double leastLog =
      least >= kLeastTrustedSum ? std::log2(least) : -2.0 - x.spread - w.spread;
  return kNativeBits +
         std::max(0, int(std::ceil(1 + std::log2(p.depth) / 2 - leastLog)));
}

// With VNNI, int8 runs at about eight times the rate of f64.
bool beatsNative(const Product &p, int bits) {
  constexpr Index kLeastSide = 1024;
  constexpr int kMostDigits = 2;
  return std::min({p.rows, p.cols, p.depth}) >= kLeastSide &&
         digitsFor(bits) <= kMostDigits && oneDnn() && oneDnn()->hasVnni;
}

// Adds the products of digits i and j with i + j == rank. X's digits run up and
// W's run down, so together they are one product.
void addRank(const Product &digits, Index count, Index rank, const Tile &tile,
             int32_t *exact, double *sums, Index line) {
  constexpr Index kMostDepth = 1 << 16;
  const Index length = (rank + 1) * digits.depth;
  for (Index k = 0; k < length; k += kMostDepth) {
    Product part = digits;
    part.x.data = addressOf(digits.x, 0, 0, k);
    part.w.data =
        addressOf(digits.w, 0, 0, (count - 1 - rank) * digits.depth + k);
    part.depth = std::min(kMostDepth, length - k);
    multiplySmallBytes(part, tile, exact, line);
    const double carried = k ? 1.0 : 1.0 / (1 << kDigitBits);
    for (Index r = 0; r < tile.rows; ++r)
      for (Index i = r * line; i < r * line + tile.cols; ++i)
        sums[i] = sums[i] * carried + exact[i];
  }
}

} // namespace

int emulateFixedPoint(const Problem &problem, const Product &p,
                      Epilogue &epilogue) {
  const Emulation &options = problem.emulation;
  const int limit = std::min(kMostBits, options.maxBits ? options.maxBits
                                        : options.fixed ? kDefaultFixedBits
                                                        : kDefaultDynamicLimit);
  if (p.depth == 0 ||
      !(options.eager || (options.fixed && beatsNative(p, limit))))
    return -1;
  const Side x(problem, p.x, shapeOfX(p)), w(problem, p.w, shapeOfW(p));
  if (x.holdsSpecial || w.holdsSpecial)
    return -1;
  const Index bits =
      options.fixed
          ? limit
          : std::max<Index>(1, Index{options.bitOffset} +
                                   bitsToMatchNative(problem, p, x, w));
  if (bits > limit)
    return -1;

  Scratch xMemory, wMemory;
  const Product digits = {x.digits(bits, false, xMemory),
                          w.digits(bits, true, wMemory),
                          p.batches,
                          p.rows,
                          p.cols,
                          p.depth};
  const Index count = digitsFor(bits);
  const int threads =
      threadsFor(double(p.batches) * p.rows * p.cols * p.depth * count * count,
                 problem.threadLimit);
  forEachTile<double>(
      p, threads, kLibraryTiles,
      [&](const Tile &tile, double *sums, Index line) {
        Scratch exactMemory;
        int32_t *exact = exactMemory.take<int32_t>(tile.rows, line);
        std::fill_n(sums, tile.rows * line, 0.0);
        // Higher ranks are no larger than what rounding the operands has lost.
        for (Index rank = count - 1; rank >= 0; --rank)
          addRank(digits, count, rank, tile, exact, sums, line);
        for (Index r = 0; r < tile.rows; ++r)
          for (Index c = 0; c < tile.cols; ++c)
            sums[r * line + c] = std::ldexp(
                sums[r * line + c], x.exponent(tile.batch, tile.row + r) +
                                        w.exponent(tile.batch, tile.col + c) -
                                        2 * kFirstDigitBits);
        epilogue.apply(tile, sums, line);
      });
  return bits;
}

} // namespace mublaslt::host
