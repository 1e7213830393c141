// Copies between strided arrays, on any target.
#pragma once

#include "device/kernels/parameters.h"
#include "support/array.h"

namespace mublasltrt {

class Device;
struct CallContext;

// The axes of a copy, outermost first. The last is a run of adjacent bytes.
class CopyShape {
public:
  explicit CopyShape(int64_t runBytes = 1) : rank(1) {
    axes[0] = {runBytes, runBytes, 1, 1};
  }
  // Between arrays of one shape, which is not empty.
  CopyShape(const Array &from, const Array &to);

  // Axes may come in any order, if `simplify` follows.
  void add(const CopyAxis &axis);
  // Orders the axes as they lie in the destination, and merges what it can.
  void simplify();

  const CopyAxis &run() const { return axes[rank - 1]; }
  int64_t bytes() const;

  int rank;
  CopyAxis axes[MUBLASLTRT_MAX_RANK + 4];
};

struct Copy {
  const void *from;
  void *to;
  const CopyShape *shape;
};

// The copies must not depend on one another.
void runCopies(CallContext &call, const Copy *copies, int count);

// Stores host bytes in the target's memory, in stream order.
void writeBytes(CallContext &call, const void *from, void *to, int64_t bytes);

void copyOnHost(Device &device, const Copy &copy);
void copyOnGpu(CallContext &call, const Copy *copies, int count);
void writeOnGpu(CallContext &call, const void *from, void *to, int64_t bytes);

} // namespace mublasltrt
