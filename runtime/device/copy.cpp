#include "device/copy.h"

#include "device/call_context.h"

#include <cstdlib>
#include <cstring>

namespace mublasltrt {

CopyShape::CopyShape(const Array &from, const Array &to)
    : CopyShape(elementBytes(from.type)) {
  const int64_t bytes = run().size;
  for (int axis = 0; axis < from.rank; ++axis)
    if (from.sizes[axis] != 1)
      add({from.sizes[axis], from.sizes[axis], from.strides[axis] * bytes,
           to.strides[axis] * bytes});
  simplify();
}

void CopyShape::add(const CopyAxis &axis) {
  if (axis.valid == 0)
    axes[rank - 1].valid = 0;
  if (axis.size == 1)
    return;
  axes[rank] = axes[rank - 1];
  axes[rank++ - 1] = axis;
}

void CopyShape::simplify() {
  for (int sorted = 1; sorted < rank - 1; ++sorted)
    for (int at = sorted; at > 0 && std::abs(axes[at - 1].toStride) <
                                        std::abs(axes[at].toStride);
         --at)
      std::swap(axes[at - 1], axes[at]);
  const bool onlyZeros = run().valid == 0;
  int kept = 1;
  for (int next = 1; next < rank; ++next) {
    CopyAxis &outer = axes[kept - 1];
    const CopyAxis inner = axes[next];
    const bool sourceContinues =
        inner.valid == inner.size &&
        outer.fromStride == inner.size * inner.fromStride;
    if (outer.toStride == inner.size * inner.toStride &&
        (onlyZeros || sourceContinues))
      outer = {outer.size * inner.size, outer.valid * inner.valid,
               inner.fromStride, inner.toStride};
    else
      axes[kept++] = inner;
  }
  rank = kept;
}

int64_t CopyShape::bytes() const {
  int64_t bytes = 1;
  for (int axis = 0; axis < rank; ++axis)
    bytes *= axes[axis].size;
  return bytes;
}

void runCopies(CallContext &call, const Copy *copies, int count) {
  if (count == 0)
    return;
  call.counters.copies += count;
  call.timed(
      [&] {
        if (call.gpu)
          return copyOnGpu(call, copies, count);
        for (int index = 0; index < count; ++index)
          copyOnHost(call.device, copies[index]);
      },
      [&] {
        ProfileEntry entry{"copy", "copy", ""};
        for (int index = 0; index < count; ++index)
          entry.bytes += 2 * copies[index].shape->bytes();
        return entry;
      });
}

void writeBytes(CallContext &call, const void *from, void *to, int64_t bytes) {
  if (call.gpu)
    writeOnGpu(call, from, to, bytes);
  else
    std::memcpy(to, from, bytes);
}

} // namespace mublasltrt
