// What is particular to the `cuda` back end.
#include "backends/gpu_device.h"
#include "support/files.h"

#include <cuda.h>

namespace mublasltrt {
namespace {

Compilers findCompilers(int major, int minor) {
  constexpr int release = CUDART_VERSION / 1000;
  const std::vector<std::string> files{concat("libnvrtc.so.", release)};
  const NvrtcOutput output = chooseNvrtcOutput(
      10 * major + minor, supportedArchitectures(files, "nvrtc"),
      environment("CUDA_FORCE_PTX_JIT") == "1");
  Compilers compilers;
  compilers.push_back(openRunTimeCompiler(
      files, "nvrtc", output.format, "kernels",
      {"--gpu-architecture=" + output.architecture, "--std=c++17"}));
  return compilers;
}

void keepWithCapture(Handle handle, void *stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  cudaGraph_t graph = nullptr;
  CALL_RUNTIME(cudaStreamGetCaptureInfo, asStream(stream), &status, nullptr,
               &graph);
  if (status != cudaStreamCaptureStatusActive)
    fail(MUBLASLTRT_LIBRARY_FAILURE,
         "an earlier error has invalidated the stream's capture");
  auto kept = std::make_unique<Handle>(std::move(handle));
  cudaUserObject_t object = nullptr;
  CALL_RUNTIME(
      cudaUserObjectCreate, &object, kept.get(),
      [](void *done) { delete static_cast<Handle *>(done); }, 1,
      cudaUserObjectNoDestructorSync);
  (void)kept.release();
  const Handle ours(object, [](cudaUserObject_t done) {
    succeeded(cudaUserObjectRelease(done, 1));
  });
  CALL_RUNTIME(cudaGraphRetainUserObject, graph, object, 1, 0);
}

// Earlier drivers cannot capture such a launch.
bool driverOverlapsKernels() {
  int version = 0;
  CALL_RUNTIME(cudaDriverGetVersion, &version);
  return version >= 12030;
}

void launchOverlapping(const KernelLoader &loader, void *kernel, int64_t blocks,
                       int64_t threads, void **parameters, void *stream) {
  static const bool overlaps = driverOverlapsKernels();
  if (!overlaps)
    return loader.launch(kernel, blocks, threads, parameters, stream);
  requireGrid(blocks, threads);
  CUlaunchAttribute early = {};
  early.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
  early.value.programmaticStreamSerializationAllowed = 1;
  const CUlaunchConfig configuration = {unsigned(blocks),
                                        1,
                                        1,
                                        unsigned(threads),
                                        1,
                                        1,
                                        /*sharedMemBytes=*/0,
                                        asStream(stream),
                                        &early,
                                        1};
  loader.launchWith(&configuration, kernel, parameters);
}

} // namespace

const Vendor vendor = {"cuBLASLt",
                       {GeluForms::TanhOnly, /*handlePerStream=*/false,
                        /*workspaceLimit=*/32 << 20,
                        /*readsDescriptorsLate=*/false},
                       {/*dropsBatchedEpilogues=*/false,
                        /*takesPointerTables=*/true,
                        /*isSlowOnOneRow=*/true,
                        /*isSlowOnF64Epilogues=*/true},
                       "libcuda.so",
                       "cu",
                       /*bindsContexts=*/true,
                       findCompilers,
                       keepWithCapture,
                       launchOverlapping};

} // namespace mublasltrt
