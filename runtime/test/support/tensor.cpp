#include "tensor.h"

#include "../host/harness.h"
#include "support/error.h"
#include "support/files.h"
#include "support/scalar.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <numeric>

using namespace mublasltrt;

namespace {

Scalar encode(int32_t type, Value value) {
  if (type == MUBLASLTRT_BF16) {
    Scalar wide = encodeScalar(MUBLASLTRT_F32, value);
    std::memmove(wide.bytes, wide.bytes + 2, 2);
    return wide;
  }
  if (elementBytes(type) > 1)
    return encodeScalar(type, value);
  Scalar best, tried;
  if (type == MUBLASLTRT_F8E8M0) {
    best.bytes[0] = char(127 + std::ilogb(value.real()));
    return best;
  }
  if (!isFloat8(type))
    return encodeScalar(MUBLASLTRT_I32, value);
  for (int bits = 1; bits < 256; ++bits) {
    tried.bytes[0] = char(bits);
    if (std::abs(decodeScalar(type, tried.bytes) - value) <
        std::abs(decodeScalar(type, best.bytes) - value))
      best = tried;
  }
  return best;
}

Value decode(int32_t type, const char *data) {
  return type == MUBLASLTRT_F8E8M0 ? std::ldexp(1.0, uint8_t(*data) - 127)
                                   : decodeScalar(type, data);
}

} // namespace

bool targetIs(const std::string &name) {
  const std::string target = environment("MUBLASLT_TARGET");
  return name == (target.empty() ? "host" : target);
}

bool onDevice() { return targetIs("cuda") || targetIs("musa"); }

void succeed(mublasltrt_status status) {
  if (status != MUBLASLTRT_OK)
    throw Error(status, mublasltrt_last_error());
}

std::mt19937 &generator() {
  static std::mt19937 engine(std::atoi(environment("TEST_SEED").c_str()));
  return engine;
}

int64_t pick(const Sizes &choices) {
  return choices[generator()() % choices.size()];
}

int64_t countOf(const Sizes &sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t(1),
                         std::multiplies<>());
}

Sizes unravel(int64_t index, const Sizes &sizes) {
  Sizes position(sizes.size());
  for (size_t axis = sizes.size(); axis-- > 0; index /= sizes[axis])
    position[axis] = index % sizes[axis];
  return position;
}

Value rounded(int32_t type, Value value) {
  return decode(type, encode(type, value).bytes);
}

Layout randomLayout(const Sizes &sizes) {
  if (pick({0, 0, 1}) == 0)
    return {};
  std::vector<size_t> innermostFirst(sizes.size());
  std::iota(innermostFirst.rbegin(), innermostFirst.rend(), 0);
  if (pick({0, 1}))
    std::shuffle(innermostFirst.begin(), innermostFirst.end(), generator());
  Layout layout{Sizes(sizes.size()), pick({0, 0, 1, 16})};
  int64_t stride = pick({1, 1, 1, 2});
  for (const size_t axis : innermostFirst) {
    layout.strides[axis] = stride * pick({1, 1, 1, 1, 1, 1, 1, -1});
    stride *= std::max<int64_t>(sizes[axis], 1) + pick({0, 0, 1, 8});
  }
  return layout;
}

Tensor::Tensor(int32_t type, Sizes shape, Layout layout) : sizes(shape) {
  array.type = type;
  array.rank = sizes.size();
  std::copy(sizes.begin(), sizes.end(), array.sizes);
  setPackedStrides(array);
  std::copy(layout.strides.begin(), layout.strides.end(), array.strides);
  int64_t before = layout.offset, after = 1;
  for (int axis = 0; axis < array.rank; ++axis) {
    const int64_t reach =
        std::max<int64_t>(sizes[axis] - 1, 0) * array.strides[axis];
    (reach < 0 ? before : after) += std::abs(reach);
  }
  bytes = (before + after) * elementBytes(type);
  memory.reset(
      static_cast<char *>(mublasltrt_memory_allocate(nullptr, 0, bytes)),
      [](char *data) { mublasltrt_memory_free(nullptr, 0, data); });
  succeed(memory ? MUBLASLTRT_OK : MUBLASLTRT_OUT_OF_MEMORY);
  array.data = memory.get() + before * elementBytes(type);
  set({});
}

int64_t Tensor::byteOffset(int64_t index) const {
  int64_t offset = 0;
  for (size_t axis = sizes.size(); axis-- > 0; index /= sizes[axis])
    offset += index % sizes[axis] * array.strides[axis];
  return static_cast<char *>(array.data) - memory.get() +
         offset * elementBytes(array.type);
}

Tensor &Tensor::set(const Values &values) {
  std::vector<char> image(bytes, '\xFF');
  // Encoding FP8 is a search, and most tensors repeat a few values.
  std::map<std::pair<double, double>, Scalar> codes;
  for (size_t index = 0; index < values.size(); ++index) {
    const Value value = values[index];
    const auto [code, isNew] = codes.try_emplace({value.real(), value.imag()});
    if (isNew)
      code->second = encode(array.type, value);
    std::memcpy(&image[byteOffset(index)], code->second.bytes,
                elementBytes(array.type));
  }
  succeed(mublasltrt_memory_upload(nullptr, 0, memory.get(), image.data(),
                                   bytes, nullptr));
  return *this;
}

Tensor &Tensor::randomize() {
  const double unit = array.type >= MUBLASLTRT_BOOL ? 1 : 0.25;
  const auto draw = [&] { return (int(generator()() % 9) - 4) * unit; };
  Values values(countOf(sizes));
  for (Value &value : values)
    value = {draw(), isComplex(array.type) ? draw() : 0};
  return set(values);
}

Values Tensor::get() const {
  std::vector<char> image(bytes);
  succeed(mublasltrt_memory_download(nullptr, 0, image.data(), memory.get(),
                                     bytes, nullptr));
  Values values(countOf(sizes));
  for (size_t index = 0; index < values.size(); ++index)
    values[index] = decode(array.type, &image[byteOffset(index)]);
  for (size_t index = 0; index < values.size(); ++index)
    std::memset(&image[byteOffset(index)], 0xFF, elementBytes(array.type));
  const bool gapsAreUntouched = image == std::vector<char>(bytes, '\xFF');
  CHECK(gapsAreUntouched);
  return values;
}

void checkClose(const Values &found, const Values &expected, double tolerance) {
  CHECK_EQUAL(found.size(), expected.size());
  double largest = 0;
  for (const Value value : expected)
    largest = std::fmax(largest, std::abs(value));
  for (size_t index = 0; index < found.size(); ++index) {
    const bool bothNan =
        std::isnan(found[index].real()) && std::isnan(expected[index].real());
    if (!bothNan &&
        !(std::abs(found[index] - expected[index]) <= tolerance * largest))
      failAt(__FILE__, __LINE__,
             concat("element ", index, " of ", found.size(), " is ",
                    std::to_string(found[index].real()), ", not ",
                    std::to_string(expected[index].real())));
  }
}
