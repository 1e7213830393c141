// What the kernels of products with few rows share. It takes only shared memory
// and barriers, so every device runs the same code.
#ifndef PRODUCT_THREADS
#define PRODUCT_THREADS 128
#define PRODUCT_ROUND 32

// Combines each of N values over each team of TEAM threads, 32 or more, and
// leaves team t's in totals[t * N] onwards. `slot` numbers the threads team by
// team. The whole block calls it.
template <int N, int TEAM, class Combine>
HELPER void across_teams(const f32 (&values)[N], u32 slot,
                         f32 (*partial)[PRODUCT_THREADS + 1], f32 *totals,
                         Combine combine) {
  // Slices come first, or a few threads would add up everything while the rest
  // of the block waits.
  constexpr int slice = 8, slices = PRODUCT_THREADS / slice;
  UNROLL for (int first = 0; first < N; first += PRODUCT_ROUND) {
    const u32 count = N - first < PRODUCT_ROUND ? N - first : PRODUCT_ROUND;
    EACH(PRODUCT_ROUND) {
      if (first + j < N)
        partial[j][slot] = values[first + j < N ? first + j : 0];
    }
    __syncthreads();
    for (u32 n = threadIdx.x; n < count * slices; n += PRODUCT_THREADS) {
      f32 *terms = partial[n % count] + n / count * slice, total = terms[0];
      EACH(slice - 1) total = combine(total, terms[j + 1]);
      terms[0] = total;
    }
    __syncthreads();
    const u32 number = threadIdx.x % count, team = threadIdx.x / count;
    if (team < PRODUCT_THREADS / TEAM) {
      const f32 *terms = partial[number] + team * TEAM;
      f32 total = terms[0];
      EACH(TEAM / slice - 1) total = combine(total, terms[(j + 1) * slice]);
      totals[team * N + first + number] = total;
    }
    __syncthreads();
  }
}
#endif

#ifndef PRODUCT_ROUNDING
#define PRODUCT_ROUNDING
HELPER f32 rounded_to_bf16(f32 value) {
#if NVIDIA_ARCH >= 800
  // In the upper half of a pair, beside a zero, it is an f32 already.
  u32 word;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(value), "f"(0.0f));
  return bits<f32>(word);
#else
  return decode_bf16(encode_bf16(value));
#endif
}
#endif
