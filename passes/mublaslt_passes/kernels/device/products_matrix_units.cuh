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

// a * b + c on both halves of a word, rounded once.
template <bool isHalf> HELPER u32 fma_pairs(u32 a, u32 b, u32 c) {
  if (isHalf)
    asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  else
    asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  return a;
}

// Each digit of `selector` picks a byte of the two words.
HELPER u32 permuted(u32 low, u32 high, u32 selector) {
  return __byte_perm(low, high, selector);
}

// The compiler would take two instructions, since one holds only one constant.
HELPER u32 and_xor(u32 word, u32 mask, u32 flipped) {
  asm("lop3.b32 %0, %0, %1, %2, 0x6A;" : "+r"(word) : "r"(mask), "r"(flipped));
  return word;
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

// Leaves one warp's sums for a team by product, row and column. The whole block
// calls it.
template <int PRODUCTS, int COLUMNS, int ROWS, int N>
HELPER void store_sums(const f32 (&sums)[N][4], f32 *totals) {
  constexpr int rowTiles = (ROWS + 7) / 8, columnTiles = COLUMNS / 2;
  static_assert(N == PRODUCTS * columnTiles * rowTiles, "");
  UNROLL for (int n = 0; n < N; ++n) {
    EACH(4) {
      const u32 product = n / rowTiles / columnTiles;
      const u32 column = n / rowTiles % columnTiles * 2 + j / 2;
      const u32 row = n % rowTiles * 8 + threadIdx.x % 4 * 2 + j % 2;
      if (row < ROWS)
        totals[(product * ROWS + row) * COLUMNS + column] = sums[n][j];
    }
  }
  __syncthreads();
}
#endif
