// Runs a module's kernels.
#pragma once

#include "mublasltrt.h"

namespace mublasltrt {

struct Launch {
  int32_t kernel;
  int64_t items, group;
  const int64_t *words;
  int32_t wordCount;
  int64_t bytes;
};

void launchKernel(mublasltrt_call &call, const Launch &launch);

} // namespace mublasltrt
