// mma.m16n8k16 for the test SDK, from the layout of its fragments in the PTX
// manual. With g = lane / 4 and t = lane % 4, a register holds two neighbours
// along k. a[r] is at row g + 8 * (r % 2) and k = 2 * t + 8 * (r / 2); b[r] is
// at k = 2 * t + 8 * r and column g; c[r] is at row g + 8 * (r / 2) and column
// 2 * t + r % 2.
#ifndef PRODUCT_FRAGMENTS
#define PRODUCT_FRAGMENTS
template <bool isHalf>
HELPER void mma_m16n8k16(f32 (&c)[4], const u32 (&a)[4], const u32 (&b)[2]) {
  const u32 g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
  const auto element = [](u64 four, int n) {
    const u16 code = four >> 16 * n;
    return isHalf ? decode_f16(code) : decode_bf16(code);
  };
  for (u32 source = 0; source < 4; ++source) {
    u64 rows[2], columns[2];
    for (u32 n = 0; n < 2; ++n) {
      rows[n] = __shfl_sync(~0u, a[n] | (u64)a[n + 2] << 32, 4 * g + source);
      columns[n] =
          __shfl_sync(~0u, b[0] | (u64)b[1] << 32, 4 * (2 * t + n) + source);
    }
    for (int r = 0; r < 4; ++r)
      for (int n = 0; n < 4; ++n)
        c[r] += element(rows[r / 2], n) * element(columns[r % 2], n);
  }
}

template <bool isHalf> HELPER u32 fma_pairs(u32 a, u32 b, u32 c) {
  u32 result = 0;
  for (int shift = 0; shift < 32; shift += 16) {
    const auto half = [&](u32 pair) {
      return isHalf ? decode_f16(pair >> shift) : decode_bf16(pair >> shift);
    };
    const f32 value = half(a) * half(b) + half(c);
    result |= (u32)(isHalf ? encode_f16(value) : encode_bf16(value)) << shift;
  }
  return result;
}

HELPER u32 permuted(u32 low, u32 high, u32 selector) {
  const u64 bytes = (u64)high << 32 | low;
  u32 result = 0;
  EACH(4) result |= (u32)(u8)(bytes >> 8 * (selector >> 4 * j & 7)) << 8 * j;
  return result;
}

HELPER u32 and_xor(u32 word, u32 mask, u32 flipped) {
  return (word & mask) ^ flipped;
}
#endif
