// Products of few rows on NVIDIA's matrix units, after products.cuh. Lane
// 4 * g + t of a warp gives four terms of two columns and of one row, all
// numbered g, and gets those columns' sums for the rows 2 * t and 2 * t + 1.
#ifndef PRODUCT_FRAGMENTS
#define PRODUCT_FRAGMENTS
#if NVIDIA_ARCH < 800
#error "products on matrix units need an NVIDIA GPU of compute capability 8"
#endif

#define MMA_M16N8K16(type)                                                     \
  asm volatile(                                                                \
      "mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32"            \
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"        \
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                         \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

template <bool isHalf>
HELPER void mma_m16n8k16(f32 (&c)[4], const u32 (&a)[4], const u32 (&b)[2]) {
  if (isHalf)
    MMA_M16N8K16("f16");
  else
    MMA_M16N8K16("bf16");
}
#endif

#ifndef PRODUCT_MATRIX_UNITS
#define PRODUCT_MATRIX_UNITS
template <bool isHalf> HELPER u32 pair_of(u16 low, u16 high) {
  return low | (u32)high << 16;
}
template <bool isHalf> HELPER u32 pair_of(f32 low, f32 high) {
  const f32 values[2] = {low, high};
  u16 codes[2];
  if (isHalf)
    ENCODE_PAIR(f16, codes, values)
  else
    ENCODE_PAIR(bf16, codes, values)
  return pair_of<isHalf>(codes[0], codes[1]);
}

// Each of the two columns and the row comes as its early and its late pair.
template <bool isHalf>
HELPER void multiply_fragments(f32 (&sums)[4], u32 firstEarly, u32 firstLate,
                               u32 secondEarly, u32 secondLate, u32 rowEarly,
                               u32 rowLate) {
  mma_m16n8k16<isHalf>(sums, {firstEarly, secondEarly, firstLate, secondLate},
                       {rowEarly, rowLate});
}

// Adds up the warps' sums in turn, and leaves a team's totals by product, row
// and column. The whole block calls it.
template <int PRODUCTS, int COLUMNS, int ROWS, int N>
HELPER void across_warps(const f32 (&sums)[N][4], f32 *totals) {
  constexpr int rowTiles = (ROWS + 7) / 8, columnTiles = COLUMNS / 2;
  static_assert(N == PRODUCTS * columnTiles * rowTiles, "");
  for (u32 warp = 0; warp < PRODUCT_THREADS / 32; ++warp) {
    UNROLL for (int n = 0; n < N; ++n) {
      EACH(4) {
        const u32 product = n / rowTiles / columnTiles;
        const u32 column = n / rowTiles % columnTiles * 2 + j / 2;
        const u32 row = n % rowTiles * 8 + threadIdx.x % 4 * 2 + j % 2;
        if (warp == threadIdx.x / 32 && row < ROWS) {
          f32 &total = totals[(product * ROWS + row) * COLUMNS + column];
          total = warp ? total + sums[n][j] : sums[n][j];
        }
      }
    }
    __syncthreads();
  }
}
#endif
