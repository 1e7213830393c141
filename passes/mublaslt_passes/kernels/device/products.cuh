// What the kernels of products with few rows share. It takes only shared memory
// and barriers, so every device runs the same code but for hints to the caches.
#ifndef PRODUCT_THREADS
#define PRODUCT_THREADS 128
#define PRODUCT_ROUND 32

// Adds up each of N values over each team of TEAM threads, 32 or more, and
// leaves team t's in totals[t * N] onwards. `slot` numbers the threads team by
// team. The whole block calls it.
template <int N, int TEAM>
HELPER void across_teams(const f32 (&values)[N], u32 slot,
                         f32 (*partial)[PRODUCT_THREADS + 1], f32 *totals) {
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
      EACH(slice - 1) total += terms[j + 1];
      terms[0] = total;
    }
    __syncthreads();
    const u32 number = threadIdx.x % count, team = threadIdx.x / count;
    if (team < PRODUCT_THREADS / TEAM) {
      const f32 *terms = partial[number] + team * TEAM;
      f32 total = terms[0];
      EACH(TEAM / slice - 1) total += terms[(j + 1) * slice];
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

#ifndef PRODUCT_STREAMS
#define PRODUCT_STREAMS
// Asks the second-level cache for the start of one block's share of a tensor.
// That cache is coherent, so an earlier kernel may still be writing to it.
template <u64 SHARE, u32 WANTED, u32 THREADS>
HELPER void prefetch_share(const char *tensor, u32 block) {
#if NVIDIA_ARCH
  constexpr u32 line = 128;
  for (u32 at = threadIdx.x * line; at < WANTED; at += THREADS * line)
    asm volatile("prefetch.global.L2 [%0];" ::"l"(
        __cvta_generic_to_global(tensor + block * SHARE + at)));
#endif
}

// No load is put off past this. The whole warp calls it.
HELPER void keep_loads_above() {
#if NVIDIA_ARCH
  __syncwarp();
#endif
}

// The caches drop such a vector first, and so keep the rows.
template <class Vector> HELPER Vector read_once(const Vector &place) {
#if NVIDIA_ARCH
  Pack<u32, 4> words;
  asm volatile("ld.global.cs.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(words.at[0]), "=r"(words.at[1]), "=r"(words.at[2]),
                 "=r"(words.at[3])
               : "l"(__cvta_generic_to_global(&place)));
  return bits<Vector>(words);
#else
  return place;
#endif
}
#endif
