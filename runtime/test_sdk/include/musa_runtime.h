/* The test SDK's runtime API, which mirrors CUDA's. It is not the vendor's. */
#pragma once

#include <library_types.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#define MUSA_DEFAULT(value) = value
#else
#define MUSA_DEFAULT(value)
#endif

typedef enum musaError {
  musaSuccess = 0,
  musaErrorInvalidValue = 41,
  musaErrorMemoryAllocation = 42,
  musaErrorNoDevice = 43,
  musaErrorInvalidDevice = 44,
  musaErrorInvalidResourceHandle = 45,
  musaErrorNotReady = 46,
  musaErrorNotSupported = 47,
  musaErrorStreamCaptureUnsupported = 900,
  musaErrorStreamCaptureInvalidated = 901,
} musaError_t;

typedef enum musaMemcpyKind {
  musaMemcpyHostToHost = 0,
  musaMemcpyHostToDevice = 1,
  musaMemcpyDeviceToHost = 2,
  musaMemcpyDeviceToDevice = 3,
  musaMemcpyDefault = 4,
} musaMemcpyKind;

typedef enum musaDeviceAttr {
  musaDevAttrMaxSharedMemoryPerBlock = 8,
} musaDeviceAttr;

typedef enum musaMemoryType {
  musaMemoryTypeUnregistered = 0,
  musaMemoryTypeHost = 1,
  musaMemoryTypeDevice = 2,
  musaMemoryTypeManaged = 3,
} musaMemoryType;

typedef enum musaStreamCaptureMode {
  musaStreamCaptureModeGlobal = 0,
  musaStreamCaptureModeThreadLocal = 1,
  musaStreamCaptureModeRelaxed = 2,
} musaStreamCaptureMode;

typedef enum musaStreamCaptureStatus {
  musaStreamCaptureStatusNone = 0,
  musaStreamCaptureStatusActive = 1,
  musaStreamCaptureStatusInvalidated = 2,
} musaStreamCaptureStatus;

#define musaStreamNonBlocking 1
#define musaStreamPerThread ((musaStream_t)2)
#define musaEventDefault 0
#define musaEventDisableTiming 2
#define musaEventRecordExternal 1
#define musaHostAllocMapped 2

typedef struct musaDeviceProp {
  char name[256];
  size_t totalGlobalMem;
  int warpSize, multiProcessorCount, major, minor;
} musaDeviceProp;

typedef struct musaPointerAttributes {
  musaMemoryType type;
  int device;
  void *devicePointer, *hostPointer;
} musaPointerAttributes;

typedef struct MUevent_st *musaEvent_t;
typedef struct MUgraph_st *musaGraph_t;
typedef struct MUgraphNode_st *musaGraphNode_t;
typedef struct MUgraphExec_st *musaGraphExec_t;

musaError_t musaGetLastError(void);
const char *musaGetErrorString(musaError_t error);
musaError_t musaRuntimeGetVersion(int *version);
musaError_t musaDeviceSynchronize(void);
musaError_t musaGetDeviceCount(int *count);
musaError_t musaGetDevice(int *device);
musaError_t musaSetDevice(int device);
musaError_t musaGetDeviceProperties(musaDeviceProp *properties, int device);
musaError_t musaDeviceGetAttribute(int *value, musaDeviceAttr attribute,
                                   int device);

musaError_t musaMalloc(void **data, size_t bytes);
musaError_t musaFree(void *data);
musaError_t musaHostAlloc(void **data, size_t bytes, unsigned flags);
musaError_t musaHostGetDevicePointer(void **onDevice, void *onHost,
                                     unsigned flags);
musaError_t musaFreeHost(void *data);
musaError_t musaPointerGetAttributes(musaPointerAttributes *attributes,
                                     const void *data);
musaError_t musaMemcpy(void *to, const void *from, size_t bytes,
                       musaMemcpyKind kind);
musaError_t musaMemcpyAsync(void *to, const void *from, size_t bytes,
                            musaMemcpyKind kind,
                            musaStream_t stream MUSA_DEFAULT(0));

musaError_t musaStreamCreate(musaStream_t *stream);
musaError_t musaStreamCreateWithFlags(musaStream_t *stream, unsigned flags);
musaError_t musaStreamDestroy(musaStream_t stream);
musaError_t musaStreamGetId(musaStream_t stream, unsigned long long *id);
musaError_t musaStreamSynchronize(musaStream_t stream);
musaError_t musaLaunchHostFunc(musaStream_t stream, void (*function)(void *),
                               void *user);

musaError_t musaEventCreate(musaEvent_t *event);
musaError_t musaEventCreateWithFlags(musaEvent_t *event, unsigned flags);
musaError_t musaEventDestroy(musaEvent_t event);
musaError_t musaEventRecord(musaEvent_t event,
                            musaStream_t stream MUSA_DEFAULT(0));
musaError_t musaEventRecordWithFlags(musaEvent_t event, musaStream_t stream,
                                     unsigned flags);
musaError_t musaStreamWaitEvent(musaStream_t stream, musaEvent_t event,
                                unsigned flags MUSA_DEFAULT(0));
musaError_t musaEventSynchronize(musaEvent_t event);
musaError_t musaEventQuery(musaEvent_t event);
musaError_t musaEventElapsedTime(float *milliseconds, musaEvent_t first,
                                 musaEvent_t second);

musaError_t musaThreadExchangeStreamCaptureMode(musaStreamCaptureMode *mode);
musaError_t musaStreamBeginCapture(musaStream_t stream,
                                   musaStreamCaptureMode mode);
musaError_t musaStreamEndCapture(musaStream_t stream, musaGraph_t *graph);
musaError_t musaStreamIsCapturing(musaStream_t stream,
                                  musaStreamCaptureStatus *status);
musaError_t musaStreamGetCaptureInfo(musaStream_t stream,
                                     musaStreamCaptureStatus *status,
                                     unsigned long long *id MUSA_DEFAULT(0));
musaError_t musaStreamGetCaptureInfo_v2(musaStream_t stream,
                                        musaStreamCaptureStatus *status,
                                        unsigned long long *id,
                                        musaGraph_t *graph,
                                        const musaGraphNode_t **dependencies,
                                        size_t *dependencyCount);
musaError_t musaGraphInstantiate(musaGraphExec_t *executable, musaGraph_t graph,
                                 unsigned long long flags MUSA_DEFAULT(0));
musaError_t musaGraphLaunch(musaGraphExec_t executable, musaStream_t stream);
musaError_t musaGraphExecDestroy(musaGraphExec_t executable);
musaError_t musaGraphDestroy(musaGraph_t graph);

#ifdef __cplusplus
}
#endif
