// The test SDK must run device code, and must notice what a device would.
#include "harness.h"

#include <cstdlib>
#include <mtrtc.h>
#include <mublasLt.h>
#include <musa.h>
#include <musa_runtime.h>
#include <vector>

#ifdef MUBLASLT_HOST_EXTENSIONS
#error "the test SDK's header has the host's extensions"
#endif
static_assert(MUBLAS_OP_N != 111 && MUBLASLT_EPILOGUE_BIAS != 4 &&
              MUSA_R_32F != 0);

namespace {

const char *kSource = R"(
extern "C" __global__ void __launch_bounds__(64) sum(const float *__restrict__ in, float *out, long long scale) {
  __shared__ float partial[64];
  partial[threadIdx.x] = sqrtf(in[blockIdx.x * blockDim.x + threadIdx.x]);
  __syncthreads();
  for (unsigned step = 32; step; step /= 2) {
    if (threadIdx.x < step) partial[threadIdx.x] += partial[threadIdx.x + step];
    __syncthreads();
  }
  if (threadIdx.x == 0) out[blockIdx.x] = partial[0] * scale;
}
extern "C" __global__ void shuffle(float *out) {
  __shared__ double last;
  const unsigned thread = threadIdx.x;
  double sum = thread;
  for (int distance = 16; distance; distance /= 2)
    sum += __shfl_xor_sync(~0u, sum, distance, 32);
  // The other groups are at the barrier by then.
  if (thread >= 224 && __shfl_sync(~0u, thread, 1) == thread) last = sum;
  __syncthreads();
  float *own = out + 6 * thread;
  own[0] = sum;
  own[1] = last;
  own[2] = __shfl_sync(~0u, thread, 40);
  own[3] = __shfl_down_sync(~0u, thread, 3, 8);
  own[4] = __shfl_up_sync(~0u, thread, 1);
  own[5] = thread % 2 ? warpSize : __shfl_xor_sync(~0u, int(thread), 1);
}
struct alignas(16) Four { float at[4]; };
extern "C" __global__ void clear(Four *out) { out[threadIdx.x].at[0] = 0; }
)";

std::string imageOf(const char *source) {
  mtrtcProgram program;
  size_t size;
  CHECK(!mtrtcCreateProgram(&program, source, "test.mu", 0, nullptr, nullptr));
  CHECK(!mtrtcCompileProgram(program, 0, nullptr) &&
        !mtrtcGetFatBinSize(program, &size));
  std::string image(size, 0);
  CHECK(!mtrtcGetFatBin(program, image.data()) &&
        !mtrtcDestroyProgram(&program));
  return image;
}

MUfunction kernel(const char *name) {
  static MUmodule module = [] {
    MUmodule loaded;
    CHECK(!muModuleLoadFatBinary(&loaded, imageOf(kSource).data()));
    return loaded;
  }();
  MUfunction function;
  CHECK(!muModuleGetFunction(&function, module, name));
  return function;
}

struct Buffer {
  explicit Buffer(const std::vector<float> &values) : count(values.size()) {
    CHECK(!musaMalloc(reinterpret_cast<void **>(&data), 4 * count));
    CHECK(!musaMemcpy(data, values.data(), 4 * count, musaMemcpyHostToDevice));
  }
  ~Buffer() { musaFree(data); }
  std::vector<float> read() const {
    std::vector<float> values(count);
    CHECK(!musaMemcpy(values.data(), data, 4 * count, musaMemcpyDeviceToHost));
    return values;
  }
  size_t count;
  float *data;
};

// d = 3 * a * a, all 1 x 1.
struct Square {
  Square() {
    CHECK(!mublasLtCreate(&handle) &&
          !mublasLtMatmulDescCreate(&desc, MUBLAS_COMPUTE_32F, MUSA_R_32F));
    CHECK(!mublasLtMatrixLayoutCreate(&layout, MUSA_R_32F, 1, 1, 1));
  }
  ~Square() {
    mublasLtMatrixLayoutDestroy(layout);
    mublasLtMatmulDescDestroy(desc);
    mublasLtDestroy(handle);
  }
  mublasStatus_t operator()(const float *a, float *d, musaStream_t stream) {
    const float alpha = 3, beta = 0;
    return mublasLtMatmul(handle, desc, &alpha, a, layout, a, layout, &beta, d,
                          layout, d, layout, nullptr, nullptr, 0, stream);
  }
  mublasLtHandle_t handle;
  mublasLtMatmulDesc_t desc;
  mublasLtMatrixLayout_t layout;
};

} // namespace

TEST(sdk, blocks_share_memory_across_barriers) {
  std::vector<float> squares(128);
  for (int i = 0; i < 128; ++i)
    squares[i] = i * i;
  Buffer in(squares), out({0, 0});
  long long scale = 2;
  void *parameters[] = {&in.data, &out.data, &scale};
  CHECK(!muLaunchKernel(kernel("sum"), 2, 1, 1, 64, 1, 1, 0, nullptr,
                        parameters, nullptr));
  CHECK(out.read() == std::vector<float>{63 * 64, 191 * 64});
}

TEST(sdk, shuffles_span_32_lanes_of_a_warp_of_128) {
  Buffer out(std::vector<float>(6 * 256));
  void *parameters[] = {&out.data};
  CHECK(!muLaunchKernel(kernel("shuffle"), 1, 1, 1, 256, 1, 1, 0, nullptr,
                        parameters, nullptr));
  std::vector<float> expected;
  for (int thread = 0; thread < 256; ++thread) {
    const int first = thread / 32 * 32;
    for (int value :
         {32 * first + 496, 32 * 224 + 496, first + 8,
          thread % 8 < 5 ? thread + 3 : thread,
          thread > first ? thread - 1 : thread, thread % 2 ? 128 : -1})
      expected.push_back(value);
  }
  CHECK(out.read() == expected);
}

TEST(sdk, a_kernel_may_use_only_aligned_device_memory) {
  auto clear = [](float *data, unsigned threads) {
    void *parameters[] = {&data};
    CHECK(!muLaunchKernel(kernel("clear"), 1, 1, 1, threads, 1, 1, 0, nullptr,
                          parameters, nullptr));
    return MUresult(musaStreamSynchronize(nullptr));
  };
  Buffer buffer(std::vector<float>(8));
  alignas(16) float onHost[4];
  CHECK(clear(buffer.data, 2) == MUSA_SUCCESS);
  CHECK(clear(onHost, 1) == MUSA_ERROR_ILLEGAL_ADDRESS);
  CHECK(clear(buffer.data + 1, 1) == MUSA_ERROR_MISALIGNED_ADDRESS);
  CHECK(clear(buffer.data, 3) == MUSA_ERROR_ILLEGAL_ADDRESS);
}

TEST(sdk, the_compiler_has_no_headers_and_few_options) {
  mtrtcProgram program;
  const char *option = "--std=c++17";
  CHECK(!mtrtcCreateProgram(&program, "#include <stdint.h>", "test.mu", 0,
                            nullptr, nullptr));
  CHECK(mtrtcCompileProgram(program, 1, &option) == MTRTC_ERROR_INVALID_OPTION);
  CHECK(mtrtcCompileProgram(program, 0, nullptr) == MTRTC_ERROR_COMPILATION);
  mtrtcDestroyProgram(&program);
}

TEST(sdk, an_image_must_suit_the_device) {
  const auto loadOn = [](const char *device, const std::string &image) {
    setenv("MUSA_TEST_SDK", device, 1);
    MUmodule module = nullptr;
    const MUresult result = muModuleLoadData(&module, image.data());
    unsetenv("MUSA_TEST_SDK");
    return !result && !muModuleUnload(module);
  };
  const auto declaring = [](int floats) {
    return imageOf(("#define FLOATS " + std::to_string(floats) + R"(
      extern "C" __global__ void swap(float *data) {
        __shared__ float first[4096], second[FLOATS - 4096];
        first[threadIdx.x] = second[threadIdx.x] = data[threadIdx.x];
        __syncthreads();
        data[threadIdx.x] = first[0] + second[1];
      })")
                       .c_str());
  };
  const std::string fitting = declaring(7168), larger = declaring(7169);
  CHECK(loadOn("", fitting) && !loadOn("mp_31", fitting));
  CHECK(!loadOn("", larger) && loadOn("mp_22", larger));
}

TEST(sdk, work_runs_only_when_something_waits_for_it) {
  Square square;
  Buffer a({2}), b({0}), d({0});
  musaStream_t first, second;
  musaEvent_t event;
  CHECK(!musaStreamCreateWithFlags(&first, musaStreamNonBlocking) &&
        !musaStreamCreateWithFlags(&second, musaStreamNonBlocking) &&
        !musaEventCreate(&event));
  CHECK(!square(a.data, b.data, first) && !musaEventRecord(event, first));
  CHECK(!square(b.data, d.data, second) && !musaStreamSynchronize(second));
  CHECK(b.read()[0] == 0 && d.read()[0] == 0);
  CHECK(!musaStreamWaitEvent(second, event) &&
        !square(b.data, d.data, second) && !musaStreamSynchronize(second));
  CHECK(b.read()[0] == 12 && d.read()[0] == 432);
  // A wait for the whole device does not put two streams in order either.
  CHECK(!square(d.data, a.data, first) && !square(a.data, b.data, second) &&
        !musaDeviceSynchronize());
  CHECK(b.read()[0] == 12);
  CHECK(!musaStreamDestroy(first) && !musaStreamDestroy(second) &&
        !musaEventDestroy(event));
}

TEST(sdk, copies_and_matmuls_refuse_host_memory) {
  Square square;
  Buffer a({2}), d({0});
  float onHost[2] = {};
  CHECK(!square(a.data, d.data, nullptr) && d.read()[0] == 12);
  CHECK(square(onHost, d.data, nullptr) == MUBLAS_STATUS_EXECUTION_FAILED);
  CHECK(musaMemcpy(onHost, onHost + 1, 4, musaMemcpyHostToDevice) ==
        musaErrorInvalidValue);
  CHECK(musaMemcpy(a.data, onHost, 8, musaMemcpyHostToDevice) ==
        musaErrorInvalidValue);
}

TEST(sdk, captured_work_runs_when_its_graph_does) {
  Square square;
  Buffer a({2}), d({0});
  musaStream_t stream;
  musaGraph_t graph;
  musaGraphExec_t executable;
  CHECK(!musaStreamCreate(&stream) &&
        !musaStreamBeginCapture(stream, musaStreamCaptureModeRelaxed));
  CHECK(!square(a.data, d.data, stream) &&
        !musaStreamEndCapture(stream, &graph));
  CHECK(d.read()[0] == 0);
  CHECK(!musaGraphInstantiate(&executable, graph) && !musaGraphDestroy(graph) &&
        !musaGraphLaunch(executable, stream));
  CHECK(d.read()[0] == 12);
  CHECK(!musaGraphExecDestroy(executable) && !musaStreamDestroy(stream));
}

TEST(sdk, a_faulty_device_cannot_capture_f32) {
  Buffer a({2}), d({0});
  musaStream_t stream;
  musaGraph_t graph;
  CHECK(!musaStreamCreate(&stream) &&
        !musaStreamBeginCapture(stream, musaStreamCaptureModeRelaxed));
  setenv("MUSA_TEST_SDK", "faulty", 1);
  Square()(a.data, d.data, stream);
  unsetenv("MUSA_TEST_SDK");
  CHECK(musaStreamEndCapture(stream, &graph) ==
        musaErrorStreamCaptureInvalidated);
  CHECK(!musaStreamDestroy(stream));
}

TEST(sdk, descriptors_are_read_until_the_host_has_waited) {
  Buffer a({2}), d({0});
  Square square;
  const auto rebind = [&] {
    CHECK(!mublasLtMatmulDescSetAttribute(square.desc,
                                          MUBLASLT_MATMUL_DESC_BIAS_POINTER,
                                          &a.data, sizeof a.data));
  };
  CHECK(!square(a.data, d.data, nullptr) && !musaStreamSynchronize(nullptr));
  rebind();
  CHECK(!square(a.data, d.data, nullptr) && !musaStreamSynchronize(nullptr));
  CHECK(!square(a.data, d.data, nullptr));
  rebind();
  CHECK(musaStreamSynchronize(nullptr) != musaSuccess);
  CHECK(!Square()(a.data, d.data, nullptr));
  CHECK(musaStreamSynchronize(nullptr) != musaSuccess);
}
