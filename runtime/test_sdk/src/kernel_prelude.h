// Lets the host's compiler read the C dialect that CUDA and MUSA share. Blocks
// run one at a time, so static storage serves as shared memory. The compiler
// defines __MUSA_ARCH__ and warpSize.

extern "C" {
test_sdk::KernelContext test_sdk_context;

// Code built with -fsanitize=alignment calls this.
__attribute__((visibility("hidden"))) void
__ubsan_handle_type_mismatch_v1(void *, void *) {
  test_sdk_context.misaligned = true;
}
}

#define __MUSACC__ 1
#define __global__
#define __device__
#define __host__
#define __constant__
#define __shared__ static
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define threadIdx (test_sdk_context.thread)
#define blockIdx (test_sdk_context.block)
#define blockDim (test_sdk_context.blockSize)
#define gridDim (test_sdk_context.gridSize)

static inline void __syncthreads() { test_sdk_context.barrier(); }
static inline void __threadfence() {}

#define TEST_SDK_UNARY(name)                                                   \
  extern "C" double name(double) noexcept;                                     \
  extern "C" float name##f(float) noexcept;
#define TEST_SDK_BINARY(name)                                                  \
  extern "C" double name(double, double) noexcept;                             \
  extern "C" float name##f(float, float) noexcept;
// clang-format off
TEST_SDK_UNARY(acos) TEST_SDK_UNARY(acosh) TEST_SDK_UNARY(asin) TEST_SDK_UNARY(asinh)
TEST_SDK_UNARY(atan) TEST_SDK_UNARY(atanh) TEST_SDK_UNARY(cbrt) TEST_SDK_UNARY(ceil)
TEST_SDK_UNARY(cos) TEST_SDK_UNARY(cosh) TEST_SDK_UNARY(erf) TEST_SDK_UNARY(erfc)
TEST_SDK_UNARY(exp) TEST_SDK_UNARY(exp2) TEST_SDK_UNARY(expm1) TEST_SDK_UNARY(fabs)
TEST_SDK_UNARY(floor) TEST_SDK_UNARY(log) TEST_SDK_UNARY(log10) TEST_SDK_UNARY(log1p)
TEST_SDK_UNARY(log2) TEST_SDK_UNARY(nearbyint) TEST_SDK_UNARY(rint) TEST_SDK_UNARY(round)
TEST_SDK_UNARY(sin) TEST_SDK_UNARY(sinh) TEST_SDK_UNARY(sqrt) TEST_SDK_UNARY(tan)
TEST_SDK_UNARY(tanh) TEST_SDK_UNARY(trunc)
TEST_SDK_BINARY(atan2) TEST_SDK_BINARY(copysign) TEST_SDK_BINARY(fmax) TEST_SDK_BINARY(fmin)
TEST_SDK_BINARY(fmod) TEST_SDK_BINARY(hypot) TEST_SDK_BINARY(pow) TEST_SDK_BINARY(remainder)
    // clang-format on
    extern "C" double fma(double, double, double) noexcept;
extern "C" float fmaf(float, float, float) noexcept;
extern "C" double ldexp(double, int) noexcept;
extern "C" float ldexpf(float, int) noexcept;
static inline double rsqrt(double x) { return 1 / sqrt(x); }
static inline float rsqrtf(float x) { return 1 / sqrtf(x); }
template <class T> bool isnan(T x) { return __builtin_isnan(x); }
template <class T> bool isinf(T x) { return __builtin_isinf(x); }
template <class T> bool isfinite(T x) { return __builtin_isfinite(x); }
template <class T> T min(T a, T b) { return b < a ? b : a; }
template <class T> T max(T a, T b) { return a < b ? b : a; }

namespace test_sdk {

template <class T, class U> T exchange(T *at, U value) {
  T old = *at;
  *at = value;
  return old;
}

// `pick` maps the caller's place in its run of `width` lanes to the source's. A
// source outside the run leaves the caller its own value.
template <class T, class Pick> T shuffle(T value, int width, Pick pick) {
  static_assert(sizeof(T) <= 8);
  const unsigned index =
      threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  const unsigned lanes = min<unsigned>(width, kShuffleLanes);
  const unsigned lane = index % kShuffleLanes, own = lane % lanes;
  const unsigned source = pick(own, lanes);
  unsigned long long word = 0;
  __builtin_memcpy(&word, &value, sizeof value);
  word = test_sdk_context.shuffle(word,
                                  source < lanes ? lane - own + source : lane);
  __builtin_memcpy(&value, &word, sizeof value);
  return value;
}

template <class T> constexpr int kParameterBytes = sizeof(T);
template <class T> constexpr int kParameterBytes<T *> = -int(sizeof(T *));

template <class T> T take(void **&parameters) {
  T value;
  __builtin_memcpy(&value, *parameters++, sizeof value);
  return value;
}

template <auto Function> struct Kernel;
template <class... Parameters, void (*Function)(Parameters...)>
struct Kernel<Function> {
  // Braces evaluate their arguments in order.
  Kernel(Parameters... parameters) { Function(parameters...); }
  static void call([[maybe_unused]] void **parameters) {
    Kernel{take<Parameters>(parameters)...};
  }
  static constexpr int bytes[] = {kParameterBytes<Parameters>..., 0};
};

} // namespace test_sdk

#define TEST_SDK_SHUFFLE(name, source)                                         \
  template <class T>                                                           \
  T name(unsigned, T value, unsigned by, int width = warpSize) {               \
    return test_sdk::shuffle(                                                  \
        value, width, [=](unsigned own, unsigned lanes) { return source; });   \
  }
TEST_SDK_SHUFFLE(__shfl_sync, by % lanes)
TEST_SDK_SHUFFLE(__shfl_up_sync, own - by)
TEST_SDK_SHUFFLE(__shfl_down_sync, own + by)
TEST_SDK_SHUFFLE(__shfl_xor_sync, own ^ by)

// Threads change only where they wait, so these need no locks.
template <class T, class U> T atomicExch(T *at, U value) {
  return test_sdk::exchange(at, value);
}
template <class T, class U> T atomicAdd(T *at, U value) {
  return test_sdk::exchange(at, *at + value);
}
template <class T, class U> T atomicMax(T *at, U value) {
  return test_sdk::exchange(at, max<T>(*at, value));
}
template <class T, class U, class V> T atomicCAS(T *at, U old, V value) {
  return test_sdk::exchange(at, *at == T(old) ? T(value) : *at);
}

#define TEST_SDK_EXPORT(name)                                                  \
  extern "C" const test_sdk::KernelInfo test_sdk_kernel_##name = {             \
      test_sdk::Kernel<name>::call, test_sdk::Kernel<name>::bytes};
