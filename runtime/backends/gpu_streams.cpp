// A GPU's streams, events and graphs.
#include "backends/gpu_device.h"

#include "support/array.h"

#include <pthread.h>

namespace mublasltrt {
namespace {

musaEvent_t asEvent(void *event) { return static_cast<musaEvent_t>(event); }

} // namespace

Handle GpuDevice::createEvent(bool timed) {
  musaEvent_t event = nullptr;
  if (!timed && AVAILABLE(musaEventCreateWithFlags))
    CALL_RUNTIME(musaEventCreateWithFlags, &event, musaEventDisableTiming);
  else
    CALL_RUNTIME(musaEventCreate, &event);
  return Handle(event,
                [](musaEvent_t done) { succeeded(musaEventDestroy(done)); });
}

void GpuDevice::record(void *event, void *stream) {
  CALL_RUNTIME(musaEventRecord, asEvent(event), asStream(stream));
}

bool GpuDevice::recordInGraph([[maybe_unused]] void *event,
                              [[maybe_unused]] void *stream) {
#ifdef LACKS_musaEventRecordExternal
  return false;
#else
  return AVAILABLE(musaEventRecordWithFlags) &&
         succeeded(musaEventRecordWithFlags(asEvent(event), asStream(stream),
                                            musaEventRecordExternal));
#endif
}

void GpuDevice::wait(void *event) {
  const OutsideCapture outside;
  CALL_RUNTIME(musaEventSynchronize, asEvent(event));
}

bool GpuDevice::hasFinished(void *event) {
  const OutsideCapture outside;
  if (AVAILABLE(musaEventQuery))
    return succeeded(musaEventQuery(asEvent(event)));
  return succeeded(musaEventSynchronize(asEvent(event)));
}

double GpuDevice::microsecondsBetween(void *first, void *second) {
  float milliseconds = 0;
  CALL_RUNTIME(musaEventElapsedTime, &milliseconds, asEvent(first),
               asEvent(second));
  return 1000.0 * milliseconds;
}

Handle GpuDevice::createStream() {
  const OutsideCapture outside;
  musaStream_t stream = nullptr;
  if (AVAILABLE(musaStreamCreateWithFlags))
    CALL_RUNTIME(musaStreamCreateWithFlags, &stream, musaStreamNonBlocking);
  else
    CALL_RUNTIME(musaStreamCreate, &stream);
  return Handle(stream,
                [](musaStream_t done) { succeeded(musaStreamDestroy(done)); });
}

void GpuDevice::synchronize(void *stream) {
  const OutsideCapture outside;
  CALL_RUNTIME(musaStreamSynchronize, asStream(stream));
}

uint64_t GpuDevice::streamId(void *stream) {
  if (!stream)
    return 0;
  // A destroyed stream's handle may be given out while its work still runs.
  unsigned long long id = 0;
  if (AVAILABLE(musaStreamGetId) &&
      succeeded(musaStreamGetId(asStream(stream), &id)))
    return id + 1;
#ifndef LACKS_musaStreamPerThread
  if (asStream(stream) == musaStreamPerThread)
    return pthread_self();
#endif
  return addressOf(stream);
}

uint64_t GpuDevice::captureId([[maybe_unused]] void *stream) {
#ifdef LACKS_musaStreamCaptureStatusNone
  return 0;
#else
  if (!stream) // The default stream cannot be captured.
    return 0;
  auto status = musaStreamCaptureStatusNone;
  unsigned long long id = 0;
  // MUSA may export a query that always fails. The last one gives no id.
  const bool answered =
      (AVAILABLE(musaStreamGetCaptureInfo) &&
       succeeded(musaStreamGetCaptureInfo(asStream(stream), &status, &id))) ||
      (AVAILABLE(musaStreamGetCaptureInfo_v2) &&
       succeeded(musaStreamGetCaptureInfo_v2(asStream(stream), &status, &id,
                                             nullptr, nullptr, nullptr)));
  if (!answered && AVAILABLE(musaStreamIsCapturing))
    CALL_RUNTIME(musaStreamIsCapturing, asStream(stream), &status);
  return status == musaStreamCaptureStatusNone ? 0 : id + 1;
#endif
}

void GpuDevice::keepWithCapture(Handle handle, void *stream) {
  if (vendor.keepWithCapture)
    return vendor.keepWithCapture(std::move(handle), stream);
  const std::lock_guard lock(keptMutex);
  neverReleased.push_back(std::move(handle));
}

#if defined(LACKS_musaStreamBeginCapture) ||                                   \
    defined(LACKS_musaStreamCaptureModeRelaxed) ||                             \
    defined(CANNOT_FIND_HOST_MEMORY)

bool GpuDevice::beginCapture(void *) noexcept { return false; }
Handle GpuDevice::endCapture(void *) { return nullptr; }
void GpuDevice::launchGraph(void *, void *) {}

#else

namespace {

// MUSA is called with three arguments by some, and with five by others.
template <typename Graph>
auto instantiate(musaGraphExec_t *executable, Graph graph, int)
    -> decltype(musaGraphInstantiate(executable, graph, 0)) {
  return musaGraphInstantiate(executable, graph, 0);
}

template <typename Graph>
musaError_t instantiate(musaGraphExec_t *executable, Graph graph, long) {
  return musaGraphInstantiate(executable, graph, nullptr, nullptr, 0);
}

bool hasGraphs() {
  return AVAILABLE(musaStreamBeginCapture) && AVAILABLE(musaStreamEndCapture) &&
         AVAILABLE(musaGraphInstantiate) && AVAILABLE(musaGraphLaunch) &&
         AVAILABLE(musaGraphDestroy) && AVAILABLE(musaGraphExecDestroy) &&
         AVAILABLE(musaPointerGetAttributes);
}

} // namespace

bool GpuDevice::beginCapture(void *stream) noexcept {
  return hasGraphs() && succeeded(musaStreamBeginCapture(
                            asStream(stream), musaStreamCaptureModeRelaxed));
}

Handle GpuDevice::endCapture(void *stream) {
  const OutsideCapture outside;
  musaGraph_t graph = nullptr;
  if (!succeeded(musaStreamEndCapture(asStream(stream), &graph)) || !graph)
    return nullptr;
  musaGraphExec_t executable = nullptr;
  const bool made = succeeded(instantiate(&executable, graph, 0));
  succeeded(musaGraphDestroy(graph));
  if (!made)
    return nullptr;
  return Handle(executable, [](musaGraphExec_t done) {
    const OutsideCapture outside;
    succeeded(musaGraphExecDestroy(done));
  });
}

void GpuDevice::launchGraph(void *graph, void *stream) {
  CALL_RUNTIME(musaGraphLaunch, static_cast<musaGraphExec_t>(graph),
               asStream(stream));
}

#endif

} // namespace mublasltrt
