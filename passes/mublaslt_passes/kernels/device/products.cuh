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
  const u32 number = threadIdx.x % PRODUCT_ROUND;
  const u32 team = threadIdx.x / PRODUCT_ROUND;
  UNROLL for (int first = 0; first < N; first += PRODUCT_ROUND) {
    EACH(PRODUCT_ROUND) {
      if (first + j < N)
        partial[j][slot] = values[first + j < N ? first + j : 0];
    }
    __syncthreads();
    if (first + number < N && team < PRODUCT_THREADS / TEAM) {
      const f32 *terms = partial[number] + team * TEAM;
      f32 chains[4];
      EACH(4) chains[j] = terms[j];
      for (int member = 4; member < TEAM; member += 4)
        EACH(4) chains[j] = combine(chains[j], terms[member + j]);
      totals[team * N + first + number] =
          combine(combine(chains[0], chains[1]), combine(chains[2], chains[3]));
    }
    __syncthreads();
  }
}
#endif
