#include "instance/results.h"

#include "support/error.h"

#include <algorithm>

namespace mublasltrt {
namespace {

// Frameworks give no address for an empty array, but compiled code needs one.
alignas(fullAlignment) char nothing;

} // namespace

void Results::begin(Array *newArrays, int32_t newCount,
                    const mublasltrt_call_options *newOptions) {
  arrays = newArrays;
  count = newCount;
  options = newOptions && newOptions->allocate_result ? newOptions : nullptr;
  for (int32_t index = 0; index < count; ++index)
    arrays[index].data = nullptr;
}

void *Results::provide(Device &device, int32_t index, const Array &shape) {
  require(index >= 0 && index < count, "the function has a result ", index,
          ", but the caller has room for only ", count);
  validate(shape);
  Array &result = arrays[index];
  if (result.data) {
    if (!sameShape(result, shape))
      fail(MUBLASLTRT_INVALID_ARGUMENT, "result ", index, " is asked for as ",
           shapeText(shape), " and as ", shapeText(result));
    return result.data;
  }
  const int64_t bytes = packedBytes(shape);
  result.type = shape.type;
  result.rank = shape.rank;
  std::copy_n(shape.sizes, shape.rank, result.sizes);
  setPackedStrides(result);
  result.data = options
                    ? options->allocate_result(options->user, index, &result)
                    : device.allocate(bytes);
  if (!result.data && bytes)
    fail(MUBLASLTRT_OUT_OF_MEMORY, "cannot allocate ", bytes,
         " bytes for result ", index, " (", shapeText(result), ")");
  return result.data = result.data ? result.data : &nothing;
}

void Results::checkComplete() const {
  for (int32_t index = 0; index < count; ++index)
    require(arrays[index].data, "the caller expects ", count,
            " results, but the function has ", index);
}

void Results::discard(Device &device) noexcept {
  for (int32_t index = 0; index < count; ++index) {
    if (!options && arrays[index].data)
      device.free(arrays[index].data);
    arrays[index].data = nullptr;
  }
}

} // namespace mublasltrt
