// What generated kernels share, after conversions.cuh. A stored module may hold
// an earlier prelude, which this one is appended to, so each addition goes
// last, under a guard of its own.
#ifndef EACH
#define UNROLL _Pragma("unroll")
#define EACH(n) UNROLL for (int j = 0; j < n; ++j)

template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
  T at[N];
};

HELPER u64 divide(u64 a, u64 b) {
  return (a | b) >> 32 ? a / b : (u32)a / (u32)b;
}

// A product that is never fused into an addition, and a quotient that need not
// be exact.
#if NVIDIA_ARCH
HELPER f32 rounded_product(f32 a, f32 b) { return __fmul_rn(a, b); }
HELPER f64 rounded_product(f64 a, f64 b) { return __dmul_rn(a, b); }
HELPER f32 ratio(f32 a, f32 b) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(b));
  return a * b;
}
#else
HELPER f32 ratio(f32 a, f32 b) { return a / b; }
template <class T> HELPER T rounded_product(T a, T b) {
  volatile T product = a * b;
  return product;
}
#endif

HELPER f32 maximum(f32 a, f32 b) {
#if NVIDIA_ARCH >= 800
  f32 larger;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(larger) : "f"(a), "f"(b));
  return larger;
#else
  return a == b            ? bits<f32>(bits<u32>(a) & bits<u32>(b))
         : a > b || a != a ? a
                           : b;
#endif
}
HELPER f64 maximum(f64 a, f64 b) {
  return a == b            ? bits<f64>(bits<u64>(a) & bits<u64>(b))
         : a > b || a != a ? a
                           : b;
}
template <class T> HELPER T minimum(T a, T b) { return -maximum(-a, -b); }

// Combines the values of each run of `team` threads, a power of two. The whole
// block calls it.
template <class T, class Combine>
HELPER T across(T value, u32 team, T *shared, Combine combine) {
  const u32 thread = threadIdx.x, first = thread & ~(team - 1);
#if NVIDIA_ARCH
  UNROLL for (u32 distance = 16; distance; distance /= 2) {
    if (distance < team)
      value = combine(value, (T)__shfl_xor_sync(~0u, +value, distance));
  }
  if (team <= 32)
    return value;
  if (thread % 32 == 0)
    shared[thread / 32] = value;
  __syncthreads();
  value = shared[first / 32];
  for (u32 warp = 1; warp < team / 32; ++warp)
    value = combine(value, shared[first / 32 + warp]);
  return value;
#else
  shared[thread] = value;
  __syncthreads();
  for (u32 distance = team / 2; distance; distance /= 2) {
    if (thread - first < distance)
      shared[thread] = combine(shared[thread], shared[thread + distance]);
    __syncthreads();
  }
  return shared[first];
#endif
}
#endif

#ifndef ENCODE_PAIR
// One instruction rounds two values.
#if NVIDIA_ARCH >= 800
#define ENCODE_PAIR(type, codes, values)                                       \
  {                                                                            \
    u32 word;                                                                  \
    asm("cvt.rn." #type "x2.f32 %0, %1, %2;"                                   \
        : "=r"(word)                                                           \
        : "f"((values)[1]), "f"((values)[0]));                                 \
    asm("mov.b32 {%0, %1}, %2;"                                                \
        : "=h"((codes)[0]), "=h"((codes)[1])                                   \
        : "r"(word));                                                          \
  }
#else
#define ENCODE_PAIR(type, codes, values)                                       \
  {                                                                            \
    (codes)[0] = encode_##type((values)[0]);                                   \
    (codes)[1] = encode_##type((values)[1]);                                   \
  }
#endif
#endif

#ifndef ADD_COMPENSATED
#define ADD_COMPENSATED
// `error` is what rounding took from `total`, and goes in with the next term.
// It stays finite.
template <class T> HELPER void add_compensated(T &total, T &error, T term) {
  const T corrected = term + error, grown = total + corrected;
  const T lost = corrected - (grown - total);
  total = grown;
  error = lost - lost == 0 ? lost : 0;
}
#endif

#ifndef OVERLAPPING
// The runtime starts a kernel that has this mark while the one before it still
// runs. Until it has waited, such a kernel may only prefetch.
#if NVIDIA_ARCH >= 900
#define OVERLAPPING(name)                                                      \
  extern "C" __global__ void name##_overlaps() {}
HELPER void let_next_kernel_start() {
  asm volatile("griddepcontrol.launch_dependents;");
}
HELPER void wait_for_earlier_kernels() {
  asm volatile("griddepcontrol.wait;" ::: "memory");
}
#else
#define OVERLAPPING(name)
HELPER void let_next_kernel_start() {}
HELPER void wait_for_earlier_kernels() {}
#endif
#endif

#ifndef LAUNCH_BOUNDS
// Told how few blocks must fit a multiprocessor, NVIDIA's compiler spends the
// other registers on starting loads early.
#if NVIDIA_ARCH
#define LAUNCH_BOUNDS(threads, blocks) __launch_bounds__(threads, blocks)
#else
#define LAUNCH_BOUNDS(threads, blocks) __launch_bounds__(threads)
#endif
#endif
