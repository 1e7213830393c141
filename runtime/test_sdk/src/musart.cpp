// The runtime API: the device, memory, streams, events and graphs.
#include "device.h"

#include <atomic>
#include <chrono>
#include <cstring>
#include <memory>
#include <musa.h>
#include <musa_runtime.h>
#include <utility>

using namespace test_sdk;
using Clock = std::chrono::steady_clock;

struct MUevent_st {
  struct Record {
    Clock::rep time = 0; // 0 until the event is recorded.
    Position position = {nullptr, 0};
    bool mayHaveFinished = true;
  };

  bool timed;
  // A graph that records the event shares this.
  std::shared_ptr<Record> record = std::make_shared<Record>();
};
struct MUgraph_st {
  std::vector<Work> work;
};
struct MUgraphExec_st : MUgraph_st {};

namespace {

thread_local musaError_t lastError = musaSuccess;

musaError_t fail(musaError_t error) { return lastError = error; }
musaError_t unless(bool fine, musaError_t error) {
  return fine ? musaSuccess : fail(error);
}

template <class T, class U> musaError_t give(T *to, U value) {
  if (to)
    *to = value;
  return unless(to, musaErrorInvalidValue);
}

template <class T> musaError_t destroy(T *object) {
  delete object;
  return musaSuccess;
}

musaError_t checkDevice(int device) {
  return modeIs("absent") ? fail(musaErrorNoDevice)
                          : unless(device == 0, musaErrorInvalidDevice);
}

musaError_t allocateAs(Memory kind, void **data, size_t bytes) {
  *data = allocate(bytes, kind);
  return unless(*data, musaErrorMemoryAllocation);
}

// A kernel's failure comes back with the driver's number.
musaError_t queue(musaStream_t handle, Work work) {
  Stream *stream = findStream(handle);
  if (!stream)
    return fail(musaErrorInvalidResourceHandle);
  int result = submit(*stream, std::move(work));
  return unless(result == 0, musaError_t(result));
}

musaError_t waitFor(Position position) {
  finish(position);
  const int result = takeLateFailure();
  return unless(result == 0, musaError_t(result));
}

bool suits(const void *data, size_t bytes, bool onDevice) {
  return onDevice ? memoryAt(data, bytes) != Memory::Unknown
                  : memoryAt(data, 1) != Memory::Device;
}

} // namespace

musaError_t musaGetLastError() { return std::exchange(lastError, musaSuccess); }

const char *musaGetErrorString(musaError_t error) {
  switch (error) {
  case musaSuccess:
    return "no error";
  case musaErrorInvalidValue:
    return "invalid argument";
  case musaErrorMemoryAllocation:
    return "out of memory";
  case musaErrorNoDevice:
    return "no MUSA device was found";
  case musaErrorInvalidDevice:
    return "invalid device ordinal";
  case musaErrorInvalidResourceHandle:
    return "invalid handle";
  case musaErrorNotReady:
    return "not ready";
  case musaErrorStreamCaptureUnsupported:
    return "not permitted while a stream is being captured";
  case musaErrorStreamCaptureInvalidated:
    return "an earlier call spoilt the capture";
  }
  const char *text;
  muGetErrorString(MUresult(error), &text);
  return text;
}

musaError_t musaGetDevice(int *device) { return checkDevice(*device = 0); }
musaError_t musaSetDevice(int device) { return checkDevice(device); }

musaError_t musaGetDeviceCount(int *count) {
  *count = !modeIs("absent");
  return checkDevice(0);
}

musaError_t musaGetDeviceProperties(musaDeviceProp *properties, int device) {
  *properties = {"", size_t{8} << 30, 128, 8, 2, 2};
  std::strcpy(properties->name, modeIs("faulty")
                                    ? "Test SDK (faulty, on the CPU)"
                                    : "Test SDK (on the CPU)");
  return checkDevice(device);
}

musaError_t musaDeviceGetAttribute(int *value, musaDeviceAttr attribute,
                                   int device) {
  if (musaError_t error = checkDevice(device))
    return error;
  if (attribute != musaDevAttrMaxSharedMemoryPerBlock)
    return fail(musaErrorInvalidValue);
  return give(value, 28 << 10); // As on the smallest MUSA device.
}

musaError_t musaMalloc(void **data, size_t bytes) {
  return allocateAs(Memory::Device, data, bytes);
}
musaError_t musaHostAlloc(void **data, size_t bytes, unsigned) {
  return allocateAs(Memory::Pinned, data, bytes);
}
musaError_t musaFree(void *data) {
  finish({});
  return unless(!data || release(data, Memory::Device), musaErrorInvalidValue);
}
musaError_t musaFreeHost(void *data) {
  return unless(!data || release(data, Memory::Pinned), musaErrorInvalidValue);
}

musaError_t musaHostGetDevicePointer(void **onDevice, void *onHost, unsigned) {
  return memoryAt(onHost, 1) == Memory::Pinned ? give(onDevice, onHost)
                                               : fail(musaErrorInvalidValue);
}

musaError_t musaPointerGetAttributes(musaPointerAttributes *attributes,
                                     const void *data) {
  Memory kind = memoryAt(data, 0);
  void *address = const_cast<void *>(data);
  musaMemoryType type = kind == Memory::Device   ? musaMemoryTypeDevice
                        : kind == Memory::Pinned ? musaMemoryTypeHost
                                                 : musaMemoryTypeUnregistered;
  return give(attributes,
              musaPointerAttributes{
                  type, 0, kind == Memory::Unknown ? nullptr : address,
                  kind == Memory::Device ? nullptr : address});
}

musaError_t musaMemcpy(void *to, const void *from, size_t bytes,
                       musaMemcpyKind kind) {
  return musaMemcpyAsync(to, from, bytes, kind);
}

musaError_t musaMemcpyAsync(void *to, const void *from, size_t bytes,
                            musaMemcpyKind kind, musaStream_t stream) {
  if (bytes == 0)
    return musaSuccess;
  auto isDevice = [&](const void *data, musaMemcpyKind oneWay) {
    return kind == musaMemcpyDefault
               ? memoryAt(data, 1) == Memory::Device
               : kind == oneWay || kind == musaMemcpyDeviceToDevice;
  };
  if (!suits(to, bytes, isDevice(to, musaMemcpyHostToDevice)) ||
      !suits(from, bytes, isDevice(from, musaMemcpyDeviceToHost)))
    return fail(musaErrorInvalidValue);
  return queue(stream, [=] { return std::memmove(to, from, bytes), 0; });
}

musaError_t musaStreamCreate(musaStream_t *stream) {
  return give(stream, createStream());
}
musaError_t musaStreamCreateWithFlags(musaStream_t *stream, unsigned) {
  return musaStreamCreate(stream);
}
musaError_t musaStreamDestroy(musaStream_t stream) {
  return unless(destroyStream(stream), musaErrorInvalidResourceHandle);
}

musaError_t musaStreamSynchronize(musaStream_t handle) {
  Stream *stream = findStream(handle);
  if (!stream)
    return fail(musaErrorInvalidResourceHandle);
  return mayWaitFor(*stream) ? waitFor({stream})
                             : fail(musaErrorStreamCaptureUnsupported);
}

musaError_t musaEventCreate(musaEvent_t *event) {
  return musaEventCreateWithFlags(event, musaEventDefault);
}
musaError_t musaEventDestroy(musaEvent_t event) { return destroy(event); }
musaError_t musaEventSynchronize(musaEvent_t event) {
  if (!event)
    return fail(musaErrorInvalidResourceHandle);
  event->record->mayHaveFinished = true;
  return waitFor(event->record->position);
}

// The work is still running when it is first asked about.
musaError_t musaEventQuery(musaEvent_t event) {
  if (!event)
    return fail(musaErrorInvalidResourceHandle);
  if (!std::exchange(event->record->mayHaveFinished, true))
    return fail(musaErrorNotReady);
  finish(event->record->position);
  return musaSuccess;
}

musaError_t musaEventCreateWithFlags(musaEvent_t *event, unsigned flags) {
  *event = new MUevent_st{!(flags & musaEventDisableTiming)};
  return musaSuccess;
}

musaError_t musaEventRecord(musaEvent_t event, musaStream_t stream) {
  return queue(stream, [record = event->record] {
    *record = {Clock::now().time_since_epoch().count(), currentPosition(),
               false};
    return 0;
  });
}

musaError_t musaEventElapsedTime(float *milliseconds, musaEvent_t first,
                                 musaEvent_t second) {
  const Clock::rep start = first->record->time, end = second->record->time;
  if (!first->timed || !second->timed || !start || !end)
    return fail(musaErrorInvalidResourceHandle);
  return give(milliseconds, std::chrono::duration<float, std::milli>(
                                Clock::duration(end - start))
                                .count());
}

musaError_t musaThreadExchangeStreamCaptureMode(musaStreamCaptureMode *mode) {
  thread_local musaStreamCaptureMode current = musaStreamCaptureModeGlobal;
  std::swap(current, *mode);
  return musaSuccess;
}

musaError_t musaStreamBeginCapture(musaStream_t handle, musaStreamCaptureMode) {
  static std::atomic<uint64_t> lastId{0};
  Stream *stream = findStream(handle);
  if (!stream || stream == findStream(nullptr) || stream->captureId)
    return fail(musaErrorStreamCaptureUnsupported);
  stream->captureId = ++lastId;
  return musaSuccess;
}

musaError_t musaStreamEndCapture(musaStream_t handle, musaGraph_t *graph) {
  Stream *stream = findStream(handle);
  *graph = nullptr;
  if (!stream || !stream->captureId)
    return fail(musaErrorInvalidValue);
  Stream ended = std::exchange(*stream, {});
  if (ended.invalidated)
    return fail(musaErrorStreamCaptureInvalidated);
  *graph = new MUgraph_st{std::move(ended.captured)};
  return musaSuccess;
}

musaError_t musaStreamIsCapturing(musaStream_t stream,
                                  musaStreamCaptureStatus *status) {
  return musaStreamGetCaptureInfo(stream, status);
}

musaError_t musaStreamGetCaptureInfo(musaStream_t handle,
                                     musaStreamCaptureStatus *status,
                                     unsigned long long *id) {
  Stream *stream = findStream(handle);
  if (!stream)
    return fail(musaErrorInvalidResourceHandle);
  if (id)
    *id = stream->captureId;
  return give(status, stream->invalidated ? musaStreamCaptureStatusInvalidated
                      : stream->captureId ? musaStreamCaptureStatusActive
                                          : musaStreamCaptureStatusNone);
}

musaError_t musaGraphInstantiate(musaGraphExec_t *executable, musaGraph_t graph,
                                 unsigned long long) {
  *executable = graph ? new MUgraphExec_st{*graph} : nullptr;
  return unless(graph, musaErrorInvalidValue);
}

musaError_t musaGraphLaunch(musaGraphExec_t executable, musaStream_t stream) {
  for (const Work &work : executable->work)
    if (musaError_t error = queue(stream, work))
      return error;
  return musaSuccess;
}

musaError_t musaGraphExecDestroy(musaGraphExec_t executable) {
  return destroy(executable);
}
musaError_t musaGraphDestroy(musaGraph_t graph) { return destroy(graph); }
