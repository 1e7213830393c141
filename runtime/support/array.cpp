#include "support/array.h"

#include "support/error.h"

#include <algorithm>
#include <iterator>

namespace mublasltrt {
namespace {

struct TypeFacts {
  const char *name;
  int64_t bytes;
};

constexpr TypeFacts types[] = {
    {"f32", 4},           {"f64", 8},    {"f16", 2},       {"bf16", 2},
    {"f8E4M3FN", 1},      {"f8E5M2", 1}, {"f8E8M0FNU", 1}, {"complex<f32>", 8},
    {"complex<f64>", 16}, {"i1", 1},     {"i8", 1},        {"i16", 2},
    {"i32", 4},           {"i64", 8},    {"ui8", 1},       {"ui16", 2},
    {"ui32", 4},          {"ui64", 8}};

const TypeFacts &factsOf(int32_t type) {
  require(type >= 0 && type < int32_t(std::size(types)),
          "unknown element type ", type);
  return types[type];
}

} // namespace

int64_t elementBytes(int32_t type) { return factsOf(type).bytes; }

const char *typeName(int32_t type) { return factsOf(type).name; }

bool isComplex(int32_t type) {
  return type == MUBLASLTRT_C64 || type == MUBLASLTRT_C128;
}

bool isFloat8(int32_t type) {
  return type == MUBLASLTRT_F8E4M3 || type == MUBLASLTRT_F8E5M2;
}

void validate(const Array &array) {
  factsOf(array.type);
  require(array.rank >= 0 && array.rank <= MUBLASLTRT_MAX_RANK, "rank ",
          array.rank, " is not between 0 and ", MUBLASLTRT_MAX_RANK);
  for (int axis = 0; axis < array.rank; ++axis)
    require(array.sizes[axis] >= 0, "axis ", axis, " has the negative size ",
            array.sizes[axis]);
}

int64_t checkedProduct(int64_t left, int64_t right) {
  int64_t product;
  // The margin lets callers round a size up, or add two, without a check.
  if (__builtin_mul_overflow(left, right, &product) || product > INT64_MAX / 64)
    fail(MUBLASLTRT_OUT_OF_MEMORY, "a size of ", left, " times ", right,
         " is too large for any memory");
  return product;
}

int64_t elementCount(const Array &array) {
  const int64_t *end = array.sizes + array.rank;
  if (std::find(array.sizes, end, 0) != end)
    return 0;
  int64_t count = 1;
  for (const int64_t *size = array.sizes; size != end; ++size)
    count = checkedProduct(count, *size);
  return count;
}

int64_t packedBytes(const Array &array) {
  return checkedProduct(elementCount(array), elementBytes(array.type));
}

bool isPacked(const Array &array) {
  uint64_t expected = 1;
  for (int axis = array.rank - 1; axis >= 0; --axis) {
    if (array.sizes[axis] != 1 && uint64_t(array.strides[axis]) != expected)
      return elementCount(array) == 0;
    expected *= array.sizes[axis];
  }
  return true;
}

bool sameShape(const Array &left, const Array &right) {
  return left.type == right.type && left.rank == right.rank &&
         std::equal(left.sizes, left.sizes + left.rank, right.sizes);
}

void setPackedStrides(Array &array) {
  uint64_t stride = 1;
  for (int axis = array.rank - 1; axis >= 0; --axis) {
    array.strides[axis] = stride;
    stride *= std::max<int64_t>(array.sizes[axis], 1);
  }
}

std::pair<uint64_t, uint64_t> extentOf(const Array &array) {
  const int64_t bytes = elementBytes(array.type);
  uint64_t begin = addressOf(array.data), end = begin + bytes;
  for (int axis = 0; axis < array.rank; ++axis) {
    const int64_t reach = (array.sizes[axis] - 1) * array.strides[axis] * bytes;
    (reach < 0 ? begin : end) += reach;
  }
  return {begin, end};
}

bool overlap(const Array &left, const Array &right) {
  const auto [leftBegin, leftEnd] = extentOf(left);
  const auto [rightBegin, rightEnd] = extentOf(right);
  return leftBegin < rightEnd && rightBegin < leftEnd;
}

bool viewAs(const Array &array, Array &reshaped) {
  setPackedStrides(reshaped);
  if (isPacked(array))
    return true;
  // From the innermost axis, new axes are cut from runs of evenly spaced
  // elements. A run grows by an old axis only if that continues it.
  int source = array.rank - 1;
  int64_t runSize = 1, runStride = 1;
  for (int axis = reshaped.rank - 1; axis >= 0; --axis) {
    const int64_t size = reshaped.sizes[axis];
    for (; runSize % size != 0; --source) {
      if (array.sizes[source] == 1)
        continue;
      if (runSize == 1)
        runStride = array.strides[source];
      else if (array.strides[source] != runSize * runStride)
        return false;
      runSize *= array.sizes[source];
    }
    reshaped.strides[axis] = runStride;
    runStride *= size;
    runSize /= size;
  }
  return true;
}

std::string shapeText(const Array &array) {
  std::string text;
  for (int axis = 0; axis < array.rank; ++axis)
    text += array.sizes[axis] < 0 ? "?x" : concat(array.sizes[axis], "x");
  return text + typeName(array.type);
}

std::string layoutText(const Array &array) {
  std::string text = shapeText(array);
  if (isPacked(array))
    return text;
  for (int axis = 0; axis < array.rank; ++axis)
    text += concat(axis ? ", " : " with strides [", array.strides[axis]);
  return text + "]";
}

} // namespace mublasltrt
