// The bf16 data that oneDNN multiplies rightly.
#include "core/operands.h"
#include "products/products.h"

#include <cfloat>
#include <cmath>

namespace mublaslt::host {
namespace {

// The smallest magnitude other than zero, or 0 if some value is not finite.
float leastIfFinite(const Operand &operand, const OperandShape &shape,
                    int threadLimit) {
  const bool byLine = operand.step == 1;
  const Index runs = byLine ? shape.lines : shape.depth;
  std::atomic<float> least{INFINITY};
  auto scan = [&](Index begin, Index end) {
    for (Index count; begin < end; begin += count) {
      const Index batch = begin / runs, run = begin % runs;
      count = std::min(end - begin, runs - run);
      const Magnitudes found = kernels().magnitudesOfBf16(
          byLine ? Lines{addressOf(operand, batch, run, 0), Type::BF16,
                         operand.line, count, shape.depth}
                 : Lines{addressOf(operand, batch, 0, run), Type::BF16,
                         operand.step, count, shape.lines});
      const float value = found.areFinite ? found.least : 0;
      float seen = least;
      while (value < seen && !least.compare_exchange_weak(seen, value)) {
      }
    }
  };
  parallelFor(threadsToCopy(shape, threadLimit), shape.batches * runs, 1, scan);
  return least;
}

} // namespace

bool suitsBf16Instructions(const Product &p, int threadLimit) {
  const double x = leastIfFinite(p.x, shapeOfX(p), threadLimit),
               w = leastIfFinite(p.w, shapeOfW(p), threadLimit);
  // A value's last bit is worth over 2^-8 of it, so every sum is a multiple of
  // a power of two that is over 2^-16 of x * w.
  return x >= FLT_MIN && w >= FLT_MIN && x * w * 0x1p-16 >= FLT_MIN;
}

} // namespace mublaslt::host
