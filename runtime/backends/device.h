// What the core needs of a back end. Functions throw Error on failure.
#pragma once

#include "driver/gemm.h"

#include <memory>

namespace mublasltrt {

// What planning must know of a vendor's library.
struct PlanningTraits {
  // The library may drop the epilogue of a batch and still report success.
  bool dropsBatchedEpilogues = false;
  // The library takes a batch as tables of addresses, at little cost.
  bool takesPointerTables = false;
  // The runtime's own kernel for one row runs here, and is faster.
  bool isSlowOnOneRow = false;
  // An f64 product with a bias or a ReLU runs at half the speed of a plain one.
  bool isSlowOnF64Epilogues = false;
};

struct DeviceInfo : PlanningTraits {
  std::string name, library, libraryVersion;
  // The library takes a batch stride for alpha and beta.
  bool batchedScalars = false;
  // The shared memory that one block may declare. 0 if unknown, or on the CPU.
  int64_t sharedMemoryBytes = 0;
  // These are empty on the CPU. The lists of names have spaces between them.
  std::string architecture = {}, runtimeVersion = {};
  std::string undeclaredNames = {}, unexportedNames = {};
};

class Compiler {
public:
  virtual ~Compiler() = default;
  // Names the compiler, its version and the architecture.
  virtual std::string stamp() const = 0;
  virtual std::string compile(const std::string &source) const = 0;
};

// In the order in which to try them.
using Compilers = std::vector<std::unique_ptr<Compiler>>;

// The parts of a device that the CPU does not have.
class Gpu {
public:
  // Fails with MUBLASLTRT_UNAVAILABLE if there is none.
  virtual const Compilers &compilers() = 0;
  virtual Handle loadModule(const std::string &binary) = 0;
  virtual void *findKernel(void *module, const char *name) = 0;
  virtual void launch(void *kernel, int64_t blocks, int64_t threads,
                      void **parameters, void *stream) = 0;
  // Whether the kernel itself waits for the earlier ones on its stream, and the
  // device can start it before they end.
  virtual bool canOverlap(void *module, const std::string &name) = 0;
  virtual void launchOverlapping(void *kernel, int64_t blocks, int64_t threads,
                                 void **parameters, void *stream) = 0;

  virtual void copyBytes(void *to, const void *from, int64_t bytes,
                         void *stream) = 0;
  // Host memory that kernels may write, and its address on the device.
  virtual Handle allocateShared(int64_t bytes, void *&onDevice) = 0;
  virtual bool isHostMemory(const void *data) = 0;

  virtual Handle createEvent(bool timed) = 0;
  virtual void record(void *event, void *stream) = 0;
  // Has the graph being captured record the event. False if graphs cannot.
  virtual bool recordInGraph(void *event, void *stream) = 0;
  virtual void wait(void *event) = 0;
  // Waits for the event where the SDK cannot ask about it.
  virtual bool hasFinished(void *event) = 0;
  virtual double microsecondsBetween(void *first, void *second) = 0;

  // A stream that is ordered with no other.
  virtual Handle createStream() = 0;
  // Equal only for streams whose work runs in order.
  virtual uint64_t streamId(void *stream) = 0;
  // Tells captures apart; 0 if the stream is not being captured.
  virtual uint64_t captureId(void *stream) = 0;
  // The graph being captured keeps the handle, and drops it on any thread. If
  // the SDK cannot tell when a graph is destroyed, it is never dropped.
  virtual void keepWithCapture(Handle handle, void *stream) = 0;
  virtual bool beginCapture(void *stream) noexcept = 0;
  // A graph to launch, or null if the capture failed.
  virtual Handle endCapture(void *stream) = 0;
  virtual void launchGraph(void *graph, void *stream) = 0;

protected:
  ~Gpu() = default;
};

using RangeFunction = void (*)(void *context, int64_t begin, int64_t end);

// Lasts as long as the process. Making one opens no context on a GPU.
class Device {
public:
  virtual ~Device() = default;

  // Makes this the thread's device, and returns what `restore` needs.
  virtual int activate() { return 0; }
  virtual void restore(int) noexcept {}

  // Aligned to 256 bytes. Both are safe while a stream is being captured, and
  // `free` waits for work in flight.
  virtual void *allocate(int64_t bytes) = 0;
  virtual void free(void *data) noexcept = 0;
  // Frees memory that will not be asked for again soon.
  virtual void freeToSystem(void *data, int64_t) noexcept { free(data); }

  // These wait for the stream.
  virtual void upload(void *to, const void *from, int64_t bytes,
                      void *stream) = 0;
  virtual void download(void *to, const void *from, int64_t bytes,
                        void *stream) = 0;
  virtual void synchronize(void *stream) = 0;

  // Shares out items on the CPU, at least `group` at a time.
  virtual void parallelFor(int64_t items, int64_t, RangeFunction function,
                           void *context) {
    function(context, 0, items);
  }

  virtual std::unique_ptr<Gemm> makeGemm(const GemmSpec &spec) = 0;

  // The number of the thread's current device, which may be another one.
  virtual int threadsDevice() { return 0; }

  DeviceInfo info;
  Gpu *gpu = nullptr;
};

inline Handle allocateOwned(Device &device, int64_t bytes) {
  return Handle(device.allocate(bytes),
                [&device](void *data) { device.free(data); });
}

class ActiveDevice {
public:
  explicit ActiveDevice(Device &device)
      : device(device), previous(device.activate()) {}
  ActiveDevice(const ActiveDevice &) = delete;
  ActiveDevice &operator=(const ActiveDevice &) = delete;
  ~ActiveDevice() { device.restore(previous); }

private:
  Device &device;
  int previous;
};

} // namespace mublasltrt

// Each back end's library exports this. It belongs to no stable interface: the
// core and its back ends come from one build.
extern "C" MUBLASLTRT_API mublasltrt::Device *
mublasltrt_backend_open(const char *target, int32_t index);
