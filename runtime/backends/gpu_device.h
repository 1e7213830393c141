// The `cuda` and `musa` back ends' device, written against MUSA's names.
#pragma once

#include "backends/vendor.h"

#include <optional>

// Replay needs to tell a scalar argument from an array of rank 0.
#if defined(LACKS_musaPointerGetAttributes) ||                                 \
    defined(LACKS_musaMemoryTypeUnregistered) ||                               \
    defined(LACKS_musaMemoryTypeHost)
#define CANNOT_FIND_HOST_MEMORY
#endif

namespace mublasltrt {

void checkRuntime(const char *function, musaError_t error);
// For where a failure can be neither reported nor mended. True on success.
bool succeeded(musaError_t error) noexcept;

#define CALL_RUNTIME(function, ...)                                            \
  checkRuntime(SPELLING(function), function(__VA_ARGS__))

inline musaStream_t asStream(void *stream) {
  return static_cast<musaStream_t>(stream);
}

// Allocating or waiting spoils a capture anywhere in the process, even of
// another stream, unless the thread has said that it is safe.
class OutsideCapture {
public:
  OutsideCapture() noexcept { exchange(); }
  OutsideCapture(const OutsideCapture &) = delete;
  OutsideCapture &operator=(const OutsideCapture &) = delete;
  ~OutsideCapture() { exchange(); }

private:
#ifdef LACKS_musaStreamCaptureModeRelaxed
  void exchange() noexcept {}
#else
  void exchange() noexcept {
    if (AVAILABLE(musaThreadExchangeStreamCaptureMode))
      succeeded(musaThreadExchangeStreamCaptureMode(&mode));
  }

  decltype(musaStreamCaptureModeRelaxed) mode = musaStreamCaptureModeRelaxed;
#endif
};

class GpuDevice final : public Device, public Gpu {
public:
  explicit GpuDevice(int index);

  int activate() override;
  void restore(int previous) noexcept override;
  int threadsDevice() override;
  void *allocate(int64_t bytes) override;
  void free(void *data) noexcept override;
  void upload(void *to, const void *from, int64_t bytes, void *stream) override;
  void download(void *to, const void *from, int64_t bytes,
                void *stream) override;
  void synchronize(void *stream) override;
  std::unique_ptr<Gemm> makeGemm(const GemmSpec &spec) override;

  const Compilers &compilers() override;
  Handle loadModule(const std::string &binary) override;
  void *findKernel(void *module, const char *name) override;
  void launch(void *kernel, int64_t blocks, int64_t threads, void **parameters,
              void *stream) override;
  bool canOverlap(void *module, const std::string &name) override;
  void launchOverlapping(void *kernel, int64_t blocks, int64_t threads,
                         void **parameters, void *stream) override;
  void copyBytes(void *to, const void *from, int64_t bytes,
                 void *stream) override;
  Handle allocateShared(int64_t bytes, void *&onDevice) override;
  bool isHostMemory(const void *data) override;

  Handle createEvent(bool timed) override;
  void record(void *event, void *stream) override;
  bool recordInGraph(void *event, void *stream) override;
  void wait(void *event) override;
  bool hasFinished(void *event) override;
  double microsecondsBetween(void *first, void *second) override;
  Handle createStream() override;
  uint64_t streamId(void *stream) override;
  uint64_t captureId(void *stream) override;
  void keepWithCapture(Handle handle, void *stream) override;
  bool beginCapture(void *stream) noexcept override;
  Handle endCapture(void *stream) override;
  void launchGraph(void *graph, void *stream) override;

private:
  Library &openLibrary();
  void openKernelTools();

  const int index;
  int major = 0, minor = 0;
  std::optional<ThreadContexts> contexts;
  std::mutex openingMutex; // Guards the making of those below.
  std::optional<Library> library;
  Compilers foundCompilers;
  std::optional<KernelLoader> loader;
  std::mutex keptMutex;
  std::vector<Handle> neverReleased;
};

} // namespace mublasltrt
