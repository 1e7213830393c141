// The runtime API: the device, memory, streams, events and graphs.
#include "memory.h"
#include "streams.h"
#include "variant.h"

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <memory>
#include <musa.h>
#include <musa_runtime.h>
#include <utility>

using namespace test_sdk;
using Clock = std::chrono::steady_clock;

struct MUevent_st {
  struct Record {
    std::atomic<Clock::rep> time{0}; // 0 until the stream has reached it.
    Position position;
    bool wasQueried = false;
  };

  bool timed;
  // A graph that records the event shares this.
  std::shared_ptr<Record> record = std::make_shared<Record>();
};
struct MUgraph_st {
  std::vector<Step> steps;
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
  return hasWord("absent") ? fail(musaErrorNoDevice)
                           : unless(device == 0, musaErrorInvalidDevice);
}

musaError_t allocateAs(Memory kind, void **data, size_t bytes) {
  *data = allocate(bytes, kind);
  return unless(*data, musaErrorMemoryAllocation);
}

// A kernel's failure comes back with the driver's number.
musaError_t reportFailure() {
  const int result = takeFailure();
  return unless(result == 0, musaError_t(result));
}

musaError_t waitFor(Position position) {
  finish(position);
  return reportFailure();
}

musaError_t describeCapture(musaStream_t handle,
                            musaStreamCaptureStatus *status,
                            unsigned long long *id) {
  Stream *stream = findStream(handle);
  if (!stream)
    return fail(musaErrorInvalidResourceHandle);
  const Capture &capture = stream->capture;
  if (id)
    *id = capture.id;
  return give(status, capture.invalidated ? musaStreamCaptureStatusInvalidated
                      : capture.id        ? musaStreamCaptureStatusActive
                                          : musaStreamCaptureStatusNone);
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
  case musaErrorNotSupported:
    return "not supported";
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
  *count = !hasWord("absent");
  return checkDevice(0);
}

musaError_t musaGetDeviceProperties(musaDeviceProp *properties, int device) {
  const Architecture kind = architecture();
  *properties = {"", size_t{8} << 30,  kind.warpSize,
                 8,  kind.number / 10, kind.number % 10};
  // Each variant has a name of its own, and so a profile of its own.
  const char *words = std::getenv("MUSA_TEST_SDK");
  std::snprintf(properties->name, sizeof properties->name,
                "Test SDK (%s%son the CPU)", words ? words : "",
                words ? ", " : "");
  return checkDevice(device);
}

musaError_t musaDeviceGetAttribute(int *value, musaDeviceAttr attribute,
                                   int device) {
  if (musaError_t error = checkDevice(device))
    return error;
  if (attribute != musaDevAttrMaxSharedMemoryPerBlock)
    return fail(musaErrorInvalidValue);
  return give(value, architecture().sharedMemoryBytes);
}

musaError_t musaRuntimeGetVersion(int *version) {
  return give(version, release);
}

musaError_t musaDeviceSynchronize() {
  finishAll();
  return reportFailure();
}

musaError_t musaMalloc(void **data, size_t bytes) {
  return allocateAs(Memory::Device, data, bytes);
}
musaError_t musaHostAlloc(void **data, size_t bytes, unsigned) {
  return allocateAs(Memory::Pinned, data, bytes);
}
musaError_t musaFree(void *data) {
  finishAll();
  return unless(!data || deallocate(data, Memory::Device),
                musaErrorInvalidValue);
}
musaError_t musaFreeHost(void *data) {
  finishAll();
  return unless(!data || deallocate(data, Memory::Pinned),
                musaErrorInvalidValue);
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
  const musaError_t error = musaMemcpyAsync(to, from, bytes, kind);
  return error ? error : musaStreamSynchronize(nullptr);
}

musaError_t musaMemcpyAsync(void *to, const void *from, size_t bytes,
                            musaMemcpyKind kind, musaStream_t handle) {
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
  Stream *stream = findStream(handle);
  if (!stream)
    return fail(musaErrorInvalidResourceHandle);
  // Ordinary host memory has been read, or written, when the call returns.
  const auto isOrdinary = [&](const void *data) {
    return !stream->capture.id && memoryAt(data, 1) == Memory::Unknown;
  };
  std::shared_ptr<const std::string> staged;
  if (isOrdinary(from)) {
    staged =
        std::make_shared<std::string>(static_cast<const char *>(from), bytes);
    from = staged->data();
  }
  submit(*stream, [to, from, bytes, staged] {
    return std::memmove(to, from, bytes), 0;
  });
  return isOrdinary(to) ? waitFor(endOf(*stream)) : musaSuccess;
}

musaError_t musaStreamCreate(musaStream_t *stream) {
  return musaStreamCreateWithFlags(stream, 0);
}
musaError_t musaStreamCreateWithFlags(musaStream_t *stream, unsigned flags) {
  return give(stream, createStream(!(flags & musaStreamNonBlocking)));
}
musaError_t musaStreamGetId(musaStream_t stream, unsigned long long *id) {
  return findStream(stream) ? give(id, reinterpret_cast<uintptr_t>(stream))
                            : fail(musaErrorInvalidResourceHandle);
}
musaError_t musaStreamDestroy(musaStream_t stream) {
  return unless(destroyStream(stream), musaErrorInvalidResourceHandle);
}

musaError_t musaLaunchHostFunc(musaStream_t handle, void (*function)(void *),
                               void *user) {
  Stream *stream = findStream(handle);
  if (!stream)
    return fail(musaErrorInvalidResourceHandle);
  submit(*stream, [function, user] { return function(user), 0; });
  return musaSuccess;
}

musaError_t musaStreamSynchronize(musaStream_t handle) {
  Stream *stream = findStream(handle);
  if (!stream)
    return fail(musaErrorInvalidResourceHandle);
  if (!mayWaitFor(*stream))
    return fail(musaErrorStreamCaptureUnsupported);
  // This step waits for the streams that it takes turns with.
  submit(*stream, [] { return 0; });
  return waitFor(endOf(*stream));
}

musaError_t musaStreamWaitEvent(musaStream_t handle, musaEvent_t event,
                                unsigned) {
  Stream *stream = findStream(handle);
  if (!stream || !event)
    return fail(musaErrorInvalidResourceHandle);
  submitWait(*stream, event->record->position);
  return musaSuccess;
}

musaError_t musaEventCreate(musaEvent_t *event) {
  return musaEventCreateWithFlags(event, musaEventDefault);
}
musaError_t musaEventDestroy(musaEvent_t event) { return destroy(event); }
musaError_t musaEventSynchronize(musaEvent_t event) {
  if (!event)
    return fail(musaErrorInvalidResourceHandle);
  return waitFor(event->record->position);
}

// The work is still running when it is first asked about.
musaError_t musaEventQuery(musaEvent_t event) {
  if (!event)
    return fail(musaErrorInvalidResourceHandle);
  if (!std::exchange(event->record->wasQueried, true) &&
      !hasFinished(event->record->position))
    return fail(musaErrorNotReady);
  finish(event->record->position);
  return musaSuccess;
}

musaError_t musaEventCreateWithFlags(musaEvent_t *event, unsigned flags) {
  *event = new MUevent_st{!(flags & musaEventDisableTiming)};
  return musaSuccess;
}

musaError_t musaEventRecord(musaEvent_t event, musaStream_t handle) {
  Stream *stream = findStream(handle);
  if (!stream || !event)
    return fail(musaErrorInvalidResourceHandle);
  submitStep(*stream, [record = event->record](Stream &on) {
    submit(on, [record] {
      record->time = Clock::now().time_since_epoch().count();
      return 0;
    });
    record->position = endOf(on);
    record->wasQueried = false;
  });
  return musaSuccess;
}

musaError_t musaEventRecordWithFlags(musaEvent_t event, musaStream_t handle,
                                     unsigned) {
  if (hasWord("no-graph-events"))
    return fail(musaErrorNotSupported);
  return musaEventRecord(event, handle);
}

musaError_t musaEventElapsedTime(float *milliseconds, musaEvent_t first,
                                 musaEvent_t second) {
  if (!hasFinished(first->record->position) ||
      !hasFinished(second->record->position))
    return fail(musaErrorNotReady);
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
  if (!stream || stream == findStream(nullptr) || stream->capture.id)
    return fail(musaErrorStreamCaptureUnsupported);
  stream->capture.id = ++lastId;
  return musaSuccess;
}

musaError_t musaStreamEndCapture(musaStream_t handle, musaGraph_t *graph) {
  Stream *stream = findStream(handle);
  *graph = nullptr;
  if (!stream || !stream->capture.id)
    return fail(musaErrorInvalidValue);
  // As one user saw with that release on an S4000.
  if (release == 40300)
    std::raise(SIGSEGV);
  Capture ended = std::exchange(stream->capture, {});
  if (ended.invalidated)
    return fail(musaErrorStreamCaptureInvalidated);
  *graph = new MUgraph_st{std::move(ended.steps)};
  return musaSuccess;
}

musaError_t musaStreamIsCapturing(musaStream_t stream,
                                  musaStreamCaptureStatus *status) {
  return describeCapture(stream, status, nullptr);
}

// torch_musa avoids this on every release. Here one exports it, and fails it.
musaError_t musaStreamGetCaptureInfo(musaStream_t stream,
                                     musaStreamCaptureStatus *status,
                                     unsigned long long *id) {
  return release ? fail(musaErrorNotSupported)
                 : musaStreamGetCaptureInfo_v2(stream, status, id, nullptr,
                                               nullptr, nullptr);
}

musaError_t musaStreamGetCaptureInfo_v2(musaStream_t stream,
                                        musaStreamCaptureStatus *status,
                                        unsigned long long *id, musaGraph_t *,
                                        const musaGraphNode_t **, size_t *) {
  return hasWord("no-capture-ids") ? fail(musaErrorNotSupported)
                                   : describeCapture(stream, status, id);
}

musaError_t musaGraphInstantiate(musaGraphExec_t *executable, musaGraph_t graph,
                                 unsigned long long) {
  *executable = graph ? new MUgraphExec_st{*graph} : nullptr;
  return unless(graph, musaErrorInvalidValue);
}

musaError_t musaGraphLaunch(musaGraphExec_t executable, musaStream_t handle) {
  Stream *stream = findStream(handle);
  if (!stream)
    return fail(musaErrorInvalidResourceHandle);
  for (const Step &step : executable->steps)
    submitStep(*stream, step);
  return musaSuccess;
}

musaError_t musaGraphExecDestroy(musaGraphExec_t executable) {
  return destroy(executable);
}
musaError_t musaGraphDestroy(musaGraph_t graph) { return destroy(graph); }
