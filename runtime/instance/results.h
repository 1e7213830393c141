// The results of one invocation.
#pragma once

#include "backends/device.h"
#include "support/array.h"

namespace mublasltrt {

// A result whose `data` is null has not been made yet.
class Results {
public:
  void begin(Array *arrays, int32_t count,
             const mublasltrt_call_options *options);

  // Allocates the result, unless that was done ahead of the entry.
  void *provide(Device &device, int32_t index, const Array &shape);

  // Fails if the entry left one out.
  void checkComplete() const;

  // Frees those that the runtime allocated.
  void discard(Device &device) noexcept;

  Array *arrays = nullptr;
  int32_t count = 0;

private:
  const mublasltrt_call_options *options = nullptr;
};

} // namespace mublasltrt
