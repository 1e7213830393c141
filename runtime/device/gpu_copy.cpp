// Strided copies on a device.
#include "device/built_in_kernels.h"
#include "device/call_context.h"
#include "device/copy.h"

#include <algorithm>
#include <cstring>

namespace mublasltrt {
namespace {

// Above this a write is a transfer, unless it is being captured.
constexpr int64_t largestStore = 4 * sizeof(DevicePayload);
// Long rows that allow only narrow units move in shifted vectors. In a shorter
// row, the ends would take too much of the time.
constexpr int64_t shortestShiftedRow = 4096, widestShiftedAlignment = 4;

bool isOneRun(const CopyShape &shape) {
  return shape.rank == 1 && shape.run().valid == shape.run().size;
}

// Gathers copies into as few launches as it can.
class Launcher {
public:
  Launcher(CallContext &call, void *kernel) : call(call), kernel(kernel) {}

  void add(const Copy &copy) {
    const CopyShape &shape = *copy.shape;
    uint64_t bits = addressOf(copy.from) | addressOf(copy.to) |
                    shape.run().size | shape.run().valid;
    int outer = shape.rank - 1;
    for (int axis = 0; axis < outer; ++axis)
      bits |= shape.axes[axis].fromStride | shape.axes[axis].toStride;
    DeviceCopy item = {};
    item.from = addressOf(copy.from);
    item.to = addressOf(copy.to);
    const int64_t unit = item.unitBytes = alignmentOf(bits, vectorAlignment);
    item.columns = {shape.run().size / unit, shape.run().valid / unit, unit,
                    unit};
    if (item.columns.size == 1 && item.columns.valid == 1 && outer > 0)
      item.columns = shape.axes[--outer];
    int64_t units = item.columns.size;
    if (unit <= widestShiftedAlignment &&
        shape.run().size >= shortestShiftedRow) {
      item.unitBytes = shiftedUnits;
      item.columns = {shape.run().size, shape.run().valid, 1, 1};
      // A row may start at the last byte of a vector.
      units =
          divideUp(item.columns.size + vectorAlignment - 1, vectorAlignment);
    }
    while ((1 << item.laneBits) < copyKernelThreads &&
           (copyKernelUnitsPerThread << item.laneBits) < units)
      ++item.laneBits;
    item.chunks = item.chunksPerRow =
        divideUp(units, copyKernelUnitsPerThread << item.laneBits);
    for (CopyAxis &axis : item.axes) {
      axis = outer > 0 ? shape.axes[--outer] : CopyAxis{1, 1, 0, 0};
      item.chunks *= axis.size;
    }
    repeat(item, shape.axes, outer);
  }

  void flush() {
    if (count == 0)
      return;
    for (int index = count; index < copiesPerLaunch; ++index)
      items.at[index].firstBlock = INT64_MAX;
    void *parameters[] = {&items};
    call.gpu->launch(kernel, blocks, copyKernelThreads, parameters,
                     call.stream);
    ++call.launches;
    count = blocks = 0;
  }

private:
  // Once for each position on the axes that the kernel has no room for.
  void repeat(DeviceCopy item, const CopyAxis *axes, int rank) {
    if (rank == 0)
      return append(item);
    for (int64_t position = 0; position < axes->size; ++position) {
      if (position == axes->valid)
        item.columns.valid = 0;
      repeat(item, axes + 1, rank - 1);
      item.from += axes->fromStride;
      item.to += axes->toStride;
    }
  }

  void append(DeviceCopy item) {
    item.firstBlock = blocks;
    blocks += divideUp(item.chunks << item.laneBits, copyKernelThreads);
    items.at[count++] = item;
    if (count == copiesPerLaunch)
      flush();
  }

  CallContext &call;
  void *kernel;
  DeviceCopies items = {};
  int count = 0;
  int64_t blocks = 0;
};

// The bytes that one side of a copy touches, brought to the host.
struct Mirror {
  Mirror(CallContext &call, const void *data, const CopyShape &shape,
         int64_t CopyAxis::*extent, int64_t CopyAxis::*stride) {
    int64_t after = 1;
    if (shape.run().*extent == 0)
      return;
    for (int index = 0; index < shape.rank; ++index) {
      const CopyAxis &axis = shape.axes[index];
      const int64_t reach = (axis.*extent - 1) * axis.*stride;
      (reach < 0 ? before : after) += std::abs(reach);
    }
    bytes.resize(before + after);
    call.device.download(bytes.data(), static_cast<const char *>(data) - before,
                         bytes.size(), call.stream);
  }

  std::vector<char> bytes;
  int64_t before = 0;
};

// Slow, but it keeps matmuls working on a device with no compiler.
void copyThroughHost(CallContext &call, const Copy &copy) {
  call.waitsForDevice();
  Mirror from(call, copy.from, *copy.shape, &CopyAxis::valid,
              &CopyAxis::fromStride);
  Mirror to(call, copy.to, *copy.shape, &CopyAxis::size, &CopyAxis::toStride);
  copyOnHost(call.device, {from.bytes.data() + from.before,
                           to.bytes.data() + to.before, copy.shape});
  call.device.upload(static_cast<char *>(copy.to) - to.before, to.bytes.data(),
                     to.bytes.size(), call.stream);
}

void copyWithoutKernel(CallContext &call, const Copy &copy) {
  if (!isOneRun(*copy.shape))
    return copyThroughHost(call, copy);
  call.gpu->copyBytes(copy.to, copy.from, copy.shape->bytes(), call.stream);
  ++call.launches;
}

} // namespace

void copyOnGpu(CallContext &call, const Copy *copies, int count) {
  const bool plain = count == 1 && isOneRun(*copies->shape);
  void *kernel = plain ? nullptr : builtInKernels(call.target).copy;
  if (!kernel) {
    for (int index = 0; index < count; ++index)
      copyWithoutKernel(call, copies[index]);
    return;
  }
  Launcher launcher(call, kernel);
  for (int index = 0; index < count; ++index)
    launcher.add(copies[index]);
  launcher.flush();
}

void writeOnGpu(CallContext &call, const void *from, void *to, int64_t bytes) {
  // A graph keeps a kernel's parameters, but only the address of a transfer.
  void *kernel = bytes <= largestStore || call.mode == CallMode::UserCapture
                     ? builtInKernels(call.target).store
                     : nullptr;
  if (!kernel) {
    call.waitsForDevice();
    return call.device.upload(to, from, bytes, call.stream);
  }
  for (int64_t done = 0; done < bytes; done += sizeof(DevicePayload)) {
    DevicePayload payload = {};
    int64_t part = std::min<int64_t>(bytes - done, sizeof payload);
    std::memcpy(payload.bytes, static_cast<const char *>(from) + done, part);
    char *target = static_cast<char *>(to) + done;
    void *parameters[] = {&target, &part, &payload};
    call.gpu->launch(kernel, 1, sizeof payload, parameters, call.stream);
    ++call.launches;
  }
}

} // namespace mublasltrt
