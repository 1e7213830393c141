#include "matmul/kernels/pointer_tables.h"

#include "device/built_in_kernels.h"
#include "device/call_context.h"

namespace mublasltrt {
namespace {

int64_t bytesOfOne(const PlannedGemm &planned) {
  return roundUp(planned.spec.batch * int64_t(sizeof(void *)), fullAlignment);
}

DeviceTables describe(const PlannedGemm &planned,
                      const GemmArguments &arguments) {
  DeviceTables tables = {};
  tables.entries = planned.spec.batch;
  tables.bytesOfOne = bytesOfOne(planned);
  for (int which = role::a; which <= role::d; ++which)
    tables.first[which] = addressOf(arguments.pointers[which]);
  for (size_t axis = 0; axis < tableKernelAxes; ++axis) {
    const bool used = axis < planned.tableAxes.size();
    tables.sizes[axis] = used ? planned.tableAxes[axis].count : 1;
    for (int which = role::a; used && which <= role::d; ++which)
      tables.steps[axis][which] = planned.tableAxes[axis].steps[which];
  }
  return tables;
}

void fillOnHost(char *to, const DeviceTables &tables) {
  for (int which = role::a; which <= role::d; ++which) {
    auto *addresses =
        reinterpret_cast<int64_t *>(to + which * tables.bytesOfOne);
    addresses[0] = tables.first[which];
    // Each axis repeats what the axes inside it have filled.
    int64_t filled = 1;
    for (int axis = 0; axis < tableKernelAxes; filled *= tables.sizes[axis++])
      for (int64_t entry = filled; entry < filled * tables.sizes[axis]; ++entry)
        addresses[entry] =
            addresses[entry - filled] + tables.steps[axis][which];
  }
}

void pointAt(void *tables, const PlannedGemm &planned,
             GemmArguments &arguments) {
  for (int which = role::a; which <= role::d; ++which)
    if (planned.spec.has(which))
      arguments.pointers[which] =
          static_cast<char *>(tables) + which * bytesOfOne(planned);
}

} // namespace

int64_t tableBytes(const PlannedGemm &planned) {
  return (role::d + 1) * bytesOfOne(planned);
}

void fillTables(Target &target, const PlannedGemm &planned, void *tables,
                void *stream, GemmArguments &arguments) {
  DeviceTables described = describe(planned, arguments);
  void *parameters[] = {&tables, &described};
  if (!target.device.gpu)
    fillOnHost(static_cast<char *>(tables), described);
  else
    target.device.gpu->launch(builtInKernels(target).tables,
                              divideUp(described.entries, tableKernelThreads),
                              tableKernelThreads, parameters, stream);
  pointAt(tables, planned, arguments);
}

void *provideTables(CallContext &call, const PlannedGemm &planned,
                    GemmArguments &arguments) {
  if (!call.capturing()) {
    void *tables = call.allocate(tableBytes(planned));
    fillTables(call.target, planned, tables, call.stream, arguments);
    ++call.launches;
    return tables;
  }
  // Layers that use the same buffers in turn share their tables.
  const DeviceTables described = describe(planned, arguments);
  Handle &tables = call.graphTables[std::string(
      reinterpret_cast<const char *>(&described), sizeof described)];
  if (tables) {
    pointAt(tables.get(), planned, arguments);
    return nullptr;
  }
  Handle made = allocateOwned(call.device, tableBytes(planned));
  if (call.mode == CallMode::OwnCapture) {
    fillTables(call.target, planned, made.get(), call.graphStream, arguments);
  } else {
    // The caller may run its graph on any stream.
    const Handle stream = call.gpu->createStream();
    fillTables(call.target, planned, made.get(), stream.get(), arguments);
    call.device.synchronize(stream.get());
  }
  tables = std::move(made);
  return nullptr;
}

} // namespace mublasltrt
