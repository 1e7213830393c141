// The innermost loop: the sums of one tile, which stay in registers.
#pragma once

#include "kernels/vector.h"

namespace mublaslt::host {
namespace {

using TileSums = Floats[kStripRows][kPanelVectors];

// Lines of floats that will be needed soon.
struct Ahead {
  const float *data;
  Index line;
};

// sums = alpha * x * w, for Rows rows of X and a panel. Meanwhile it fetches
// `depth` floats of up to three lines of `ahead`.
template <int Rows, int Vectors, int AheadLines>
ALWAYS_INLINE void sumTile(TileSums &sums, const float *x, Index xLine,
                           const float *w, Index depth, const float &alpha,
                           Ahead ahead) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  // This takes 15 of the 16 registers. Given the same unrolled loop in C++, GCC
  // keeps some of the sums on the stack.
  // clang-format off
#define CLEAR(r)                                                               \
  "vxorps %x[left" #r "], %x[left" #r "], %x[left" #r "]\n"                    \
  "vxorps %x[right" #r "], %x[right" #r "], %x[right" #r "]\n"
#define ROW(r, address)                                                        \
  ".if %c[rows] > " #r "\n"                                                    \
  "vbroadcastss 4*\\k" address ", %%ymm15\n"                                   \
  "vfmadd231ps %%ymm13, %%ymm15, %[left" #r "]\n"                              \
  ".if %c[vectors] > 1\n"                                                      \
  "vfmadd231ps %%ymm14, %%ymm15, %[right" #r "]\n"                             \
  ".endif\n"                                                                   \
  ".endif\n"
#define STEPS(list)                                                            \
  ".irp k," list "\n"                                                          \
  "vmovups 64*\\k(%[w]), %%ymm13\n"                                            \
  ".if %c[vectors] > 1\n"                                                      \
  "vmovups 64*\\k+32(%[w]), %%ymm14\n"                                         \
  ".endif\n"                                                                   \
  ROW(0, "(%[upper])") ROW(1, "(%[upper],%[line])")                            \
  ROW(2, "(%[upper],%[line],2)") ROW(3, "(%[lower])")                          \
  ROW(4, "(%[lower],%[line])") ROW(5, "(%[lower],%[line],2)")                  \
  ".endr\n"
#define ADVANCE(steps)                                                         \
  "add $4*" #steps ", %[upper]\n"                                              \
  "add $4*" #steps ", %[lower]\n"                                              \
  "add $64*" #steps ", %[w]\n"
#define SCALE(r)                                                               \
  "vmulps %%ymm15, %[left" #r "], %[left" #r "]\n"                             \
  "vmulps %%ymm15, %[right" #r "], %[right" #r "]\n"
#define SUMS(r) [left##r] "=&x"(sums[r][0]), [right##r] "=&x"(sums[r][1])
  const float *lower = x + 3 * xLine;
  asm(CLEAR(0) CLEAR(1) CLEAR(2) CLEAR(3) CLEAR(4) CLEAR(5)
      "sub $8, %[depth]\n"
      "jl 2f\n"
      ".p2align 5\n"
      "1:\n"
      "prefetcht1 (%[ahead])\n"
      STEPS("0,1,2,3")
      ".if %c[aheadLines] > 1\n"
      "prefetcht1 (%[ahead],%[aheadLine])\n"
      ".endif\n"
      STEPS("4,5,6,7")
      ".if %c[aheadLines] > 2\n"
      "prefetcht1 (%[ahead],%[aheadLine],2)\n"
      ".endif\n"
      "add $4*8, %[ahead]\n"
      ADVANCE(8)
      "sub $8, %[depth]\n"
      "jge 1b\n"
      "2:\n"
      "add $8, %[depth]\n"
      "jz 4f\n"
      "3:\n"
      STEPS("0")
      ADVANCE(1)
      "dec %[depth]\n"
      "jnz 3b\n"
      "4:\n"
      "cmpl $0x3f800000, %[alpha]\n" // 1.0f
      "je 5f\n"
      "vbroadcastss %[alpha], %%ymm15\n"
      SCALE(0) SCALE(1) SCALE(2) SCALE(3) SCALE(4) SCALE(5)
      "5:\n"
      : SUMS(0), SUMS(1), SUMS(2), SUMS(3), SUMS(4), SUMS(5), [upper] "+&r"(x),
        [lower] "+&r"(lower), [w] "+&r"(w), [depth] "+&r"(depth),
        [ahead] "+&r"(ahead.data)
      : [line] "r"(xLine * sizeof(float)), [rows] "i"(Rows),
        [aheadLine] "r"(ahead.line * sizeof(float)),
        [vectors] "i"(Vectors), [alpha] "m"(alpha), [aheadLines] "i"(AheadLines)
      : "xmm13", "xmm14", "xmm15", "cc", "memory");
  // clang-format on
#undef CLEAR
#undef ROW
#undef STEPS
#undef ADVANCE
#undef SCALE
#undef SUMS
#else
  EACH_SUM(r, v) { sums[r][v] = Floats{}; }
  for (Index k = 0; k < depth;) {
    UNROLLED for (int line = 0; line < AheadLines; ++line) {
      __builtin_prefetch(ahead.data + line * ahead.line + k, 0, 2);
    }
    const Index end = lesser(depth, k + kLineFloats);
#pragma GCC unroll 2
    for (; k < end; ++k, w += kPanelCols) {
      Floats weights[Vectors];
      UNROLLED for (int v = 0; v < Vectors; ++v) {
        weights[v] = load(w + v * kLanes);
      }
      EACH_SUM(r, v) { sums[r][v] += splat(x[r * xLine + k]) * weights[v]; }
    }
  }
  if (alpha != 1) {
    EACH_SUM(r, v) { sums[r][v] *= alpha; }
  }
#endif
}

} // namespace
} // namespace mublaslt::host
