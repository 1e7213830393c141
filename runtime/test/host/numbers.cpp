#include "fixture.h"

#include <algorithm>
#include <cstring>
#include <random>

namespace {

struct SmallFloat {
  int exponentBits, mantissaBits;
  double largest;
  int bias() const { return (1 << (exponentBits - 1)) - 1; }
};

SmallFloat formatOf(Type type) {
  return type == F16    ? SmallFloat{5, 10, 65504}
         : type == BF16 ? SmallFloat{8, 7, 0x1.fep127}
         : type == E4M3 ? SmallFloat{4, 3, 448}
                        : SmallFloat{5, 2, 57344};
}

bool isComplex(Type type) { return type == C64 || type == C128; }
Type partOf(Type type) { return type == C64 ? F32 : type == C128 ? F64 : type; }
Index sizeOfPart(Type type) {
  type = partOf(type);
  return type == F64                   ? 8
         : type == F32 || type == I32  ? 4
         : type == F16 || type == BF16 ? 2
                                       : 1;
}

template <class T> T load(const void *from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}
template <class T> void store(void *to, T value) {
  std::memcpy(to, &value, sizeof value);
}

void encode(Type type, double value, void *to) {
  value = rounded(type, value);
  if (type == F64 || type == F32)
    return type == F64 ? store(to, value) : store<float>(to, value);
  if (type == I32 || type == I8 || type == U8)
    return type == I32 ? store<int32_t>(to, value)
                       : store<uint8_t>(to, int(value));
  SmallFloat format = formatOf(type);
  int width = format.exponentBits + format.mantissaBits,
      code = (1 << width) - 1;
  if (std::isinf(value)) {
    code -= (1 << format.mantissaBits) - 1;
  } else if (!std::isnan(value)) {
    int exponent =
        std::max(value ? std::ilogb(value) : -1000, 1 - format.bias());
    code = ((exponent + format.bias() - 1) << format.mantissaBits) +
           int(std::ldexp(std::fabs(value), format.mantissaBits - exponent));
  }
  code |= std::signbit(value) << width;
  sizeOfPart(type) == 2 ? store<uint16_t>(to, code) : store<uint8_t>(to, code);
}

thread_local std::mt19937_64 generator;

} // namespace

double decode(Type type, const void *from) {
  if (type == F64 || type == F32)
    return type == F64 ? load<double>(from) : load<float>(from);
  if (type == I32 || type == I8 || type == U8)
    return type == I32  ? load<int32_t>(from)
           : type == I8 ? load<int8_t>(from)
                        : load<uint8_t>(from);
  SmallFloat format = formatOf(type);
  int code = sizeOfPart(type) == 2 ? load<uint16_t>(from) : load<uint8_t>(from);
  int one = 1 << format.mantissaBits, exponents = 1 << format.exponentBits;
  int mantissa = code % one, exponent = code / one % exponents;
  double size =
      std::ldexp(mantissa + (exponent ? one : 0),
                 std::max(exponent, 1) - format.bias() - format.mantissaBits);
  if (size > format.largest)
    size = mantissa ? NAN : INFINITY;
  return code >= one * exponents ? -size : size;
}

double rounded(Type type, double value) {
  if (type == F64 || type == F32)
    return type == F64 ? value : float(value);
  if (type == I32 || type == I8 || type == U8) {
    double most = type == I32 ? INT32_MAX : type == I8 ? 127 : 255;
    return std::isnan(value)
               ? 0
               : std::clamp(std::rint(value), type == U8 ? 0 : -most - 1, most);
  }
  SmallFloat format = formatOf(type);
  if (std::isfinite(value) && value != 0) {
    int last =
        std::max(std::ilogb(value), 1 - format.bias()) - format.mantissaBits;
    value = std::ldexp(std::rint(std::ldexp(value, -last)), last);
  }
  return std::fabs(value) > format.largest
             ? std::copysign(sizeOfPart(type) == 1 ? format.largest : INFINITY,
                             value)
             : value;
}

Index randomBelow(Index limit) { return generator() % limit; }
double randomNormal() { return std::normal_distribution<double>()(generator); }

double geluErf(double x) { return 0.5 * x * std::erfc(-x / std::sqrt(2)); }
double geluTanh(double x) {
  return 0.5 * x *
         (1 + std::tanh(std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
}

Matrix::Matrix(Type type, Index rows, Index cols, Index batches, Index padding,
               bool byRow)
    : type(type), rows(rows), cols(cols), batches(batches),
      ld((byRow ? cols : rows) + padding),
      batchStride(ld * (byRow ? rows : cols) + padding), byRow(byRow) {
  bytes.resize(rows && cols
                   ? offset(batches - 1, rows - 1, cols - 1, isComplex(type)) +
                         sizeOfPart(type)
                   : 0);
  bool isInteger = type == I32 || type == I8 || type == U8;
  std::vector<double> values(isInteger ? 256 : 15);
  for (int i = 0; i < int(values.size()); ++i)
    values[i] = isInteger ? i - (type == U8 ? 0 : 128) : (i - 7) / 8.0;
  drawFrom(values);
}

void Matrix::drawFrom(const std::vector<double> &values) {
  const size_t size = sizeOfPart(type);
  std::vector<uint8_t> codes(values.size() * size);
  for (size_t i = 0; i < values.size(); ++i)
    encode(partOf(type), values[i], &codes[i * size]);
  for (size_t at = 0; at < bytes.size(); at += size)
    std::memcpy(&bytes[at], &codes[randomBelow(values.size()) * size], size);
}

size_t Matrix::offset(Index batch, Index row, Index col, int part) const {
  Index element =
      batch * batchStride + (byRow ? row * ld + col : col * ld + row);
  return (element * (1 + isComplex(type)) + part) * sizeOfPart(type);
}

double Matrix::get(Index batch, Index row, Index col, int part) const {
  return decode(partOf(type), &bytes[offset(batch, row, col, part)]);
}

void Matrix::set(Index batch, Index row, Index col, double value, int part) {
  encode(partOf(type), value, &bytes[offset(batch, row, col, part)]);
}

void Matrix::fill(const std::function<double(Index, Index, Index)> &value) {
  for (Index batch = 0; batch < batches; ++batch)
    for (Index col = 0; col < cols; ++col)
      for (Index row = 0; row < rows; ++row)
        set(batch, row, col, value(batch, row, col));
}

void Matrix::fill(double value) {
  if (isComplex(type))
    std::fill(bytes.begin(), bytes.end(), 0);
  fill([=](Index, Index, Index) { return value; });
}

void expectEqual(const Matrix &found, const Matmul::Expected &expected,
                 double tolerance) {
  for (Index batch = 0; batch < found.batches; ++batch)
    for (Index col = 0; col < found.cols; ++col)
      for (Index row = 0; row < found.rows; ++row) {
        double wanted = rounded(partOf(found.type), expected(batch, row, col));
        CHECK_NEAR(found.get(batch, row, col), wanted,
                   tolerance * std::max(1.0, std::fabs(wanted)));
      }
}
