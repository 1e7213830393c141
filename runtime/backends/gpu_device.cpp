// A GPU's memory and kernels.
#include "backends/gpu_device.h"

#include <algorithm>

namespace mublasltrt {
namespace {

// In place of a device's index, for a thread that was bound to no context.
constexpr int unbound = -1;

int sharedMemoryOf([[maybe_unused]] int index) {
  int bytes = 0;
#ifndef LACKS_musaDevAttrMaxSharedMemoryPerBlock
  if (!AVAILABLE(musaDeviceGetAttribute) ||
      !succeeded(musaDeviceGetAttribute(
          &bytes, musaDevAttrMaxSharedMemoryPerBlock, index)))
    return 0;
#endif
  return bytes;
}

std::string runtimeVersion() {
  int version = 0;
  return AVAILABLE(musaRuntimeGetVersion) &&
                 succeeded(musaRuntimeGetVersion(&version))
             ? std::to_string(version)
             : "unknown";
}

} // namespace

bool succeeded(musaError_t error) noexcept {
  if (error == musaSuccess)
    return true;
  // Or the framework's next call would report it as its own.
  (void)musaGetLastError();
  return false;
}

void checkRuntime(const char *function, musaError_t error) {
  if (!succeeded(error))
    fail(MUBLASLTRT_LIBRARY_FAILURE, function, " returned ", int(error), " (",
         musaGetErrorString(error), ")");
}

GpuDevice::GpuDevice(int index) : index(index) {
  int count = 0;
  if (const musaError_t error = musaGetDeviceCount(&count); !succeeded(error))
    fail(MUBLASLTRT_UNAVAILABLE,
         "no device can be used: ", musaGetErrorString(error));
  if (index < 0 || index >= count)
    fail(MUBLASLTRT_UNAVAILABLE, "there is no device ", index,
         "; the machine has ", count);
  musaDeviceProp properties = {};
  CALL_RUNTIME(musaGetDeviceProperties, &properties, index);
  major = properties.major;
  minor = properties.minor;
  if (vendor.bindsContexts)
    contexts.emplace(vendor.driverFile, vendor.driverPrefix);
  info = {vendor.planning,
          properties.name,
          vendor.libraryName,
          Library::version(),
          Library::takesBatchedScalars(),
          sharedMemoryOf(index),
          concat(major, ".", minor),
          runtimeVersion(),
          Library::undeclaredNames(),
          Library::unexportedNames()};
  info.takesPointerTables &= Library::takesPointerTables();
  gpu = this;
}

int GpuDevice::threadsDevice() {
  int current = 0;
  CALL_RUNTIME(musaGetDevice, &current);
  return current;
}

int GpuDevice::activate() {
  // Such a thread reports device 0, and going back to that would open it.
  if (index != 0 && contexts && !contexts->isBound()) {
    CALL_RUNTIME(musaSetDevice, index);
    return unbound;
  }
  // A new thread has a device but no context, which kernel launches need.
  thread_local bool hasContext = false;
  int previous = 0;
  CALL_RUNTIME(musaGetDevice, &previous);
  if (previous != index || !hasContext)
    CALL_RUNTIME(musaSetDevice, index);
  hasContext = true;
  return previous;
}

void GpuDevice::restore(int previous) noexcept {
  if (previous == unbound)
    contexts->unbind();
  else if (previous != index)
    succeeded(musaSetDevice(previous));
}

void *GpuDevice::allocate(int64_t bytes) {
  const OutsideCapture outside;
  void *data = nullptr;
  const musaError_t error = musaMalloc(&data, std::max<int64_t>(bytes, 1));
  if (!succeeded(error))
    fail(MUBLASLTRT_OUT_OF_MEMORY, "cannot allocate ", bytes, " bytes on ",
         info.name, ": ", musaGetErrorString(error));
  return data;
}

void GpuDevice::free(void *data) noexcept {
  const OutsideCapture outside;
  succeeded(musaFree(data));
}

void GpuDevice::upload(void *to, const void *from, int64_t bytes,
                       void *stream) {
  const OutsideCapture outside;
  CALL_RUNTIME(musaMemcpyAsync, to, from, bytes, musaMemcpyHostToDevice,
               asStream(stream));
  synchronize(stream);
}

void GpuDevice::download(void *to, const void *from, int64_t bytes,
                         void *stream) {
  const OutsideCapture outside;
  CALL_RUNTIME(musaMemcpyAsync, to, from, bytes, musaMemcpyDeviceToHost,
               asStream(stream));
  synchronize(stream);
}

void GpuDevice::copyBytes(void *to, const void *from, int64_t bytes,
                          void *stream) {
  CALL_RUNTIME(musaMemcpyAsync, to, from, bytes, musaMemcpyDeviceToDevice,
               asStream(stream));
}

Handle GpuDevice::allocateShared(int64_t bytes, void *&onDevice) {
  const OutsideCapture outside;
  void *data = nullptr;
  CALL_RUNTIME(musaHostAlloc, &data, bytes, musaHostAllocMapped);
  Handle memory(data, [](void *done) {
    const OutsideCapture outside;
    succeeded(musaFreeHost(done));
  });
  CALL_RUNTIME(musaHostGetDevicePointer, &onDevice, data, 0);
  return memory;
}

bool GpuDevice::isHostMemory([[maybe_unused]] const void *data) {
#ifdef CANNOT_FIND_HOST_MEMORY
  return false; // Only replay asks, and it is then switched off.
#else
  if (!AVAILABLE(musaPointerGetAttributes))
    return false;
  musaPointerAttributes attributes = {};
  return !succeeded(musaPointerGetAttributes(&attributes, data)) ||
         attributes.type == musaMemoryTypeUnregistered ||
         attributes.type == musaMemoryTypeHost;
#endif
}

std::unique_ptr<Gemm> GpuDevice::makeGemm(const GemmSpec &spec) {
  const OutsideCapture outside;
  return makeLibraryGemm(openLibrary(), spec);
}

Library &GpuDevice::openLibrary() {
  const std::lock_guard lock(openingMutex);
  return library ? *library : library.emplace(vendor.traits);
}

void GpuDevice::openKernelTools() {
  const std::lock_guard lock(openingMutex);
  if (foundCompilers.empty())
    foundCompilers = vendor.findCompilers(major, minor);
  if (!loader)
    loader.emplace(vendor.driverFile, vendor.driverPrefix);
}

const Compilers &GpuDevice::compilers() {
  openKernelTools();
  return foundCompilers;
}

Handle GpuDevice::loadModule(const std::string &binary) {
  openKernelTools();
  const OutsideCapture outside;
  return Handle(loader->load(binary), [this](void *module) {
    const OutsideCapture outside;
    loader->unload(module);
  });
}

void *GpuDevice::findKernel(void *module, const char *name) {
  const OutsideCapture outside;
  return loader->find(module, name);
}

void GpuDevice::launch(void *kernel, int64_t blocks, int64_t threads,
                       void **parameters, void *stream) {
  loader->launch(kernel, blocks, threads, parameters, stream);
}

bool GpuDevice::canOverlap(void *module, const std::string &name) {
  const OutsideCapture outside;
  // The compiler's prelude makes this mark, wherever it compiles the wait.
  return vendor.launchOverlapping && loader->has(module, name + "_overlaps");
}

void GpuDevice::launchOverlapping(void *kernel, int64_t blocks, int64_t threads,
                                  void **parameters, void *stream) {
  vendor.launchOverlapping(*loader, kernel, blocks, threads, parameters,
                           stream);
}

} // namespace mublasltrt

mublasltrt::Device *mublasltrt_backend_open(const char *, int32_t index) {
  return new mublasltrt::GpuDevice(index);
}
