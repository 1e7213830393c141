// Attention on NVIDIA's matrix units. A warp has 16 queries, and a tile has 64
// keys. Hopper multiplies four warps' rows at once, straight from shared
// memory; earlier chips load each warp's fragments. Both lay the sums out
// alike.
#ifndef MUBLASLT_ATTENTION_MATRIX_UNITS
#define MUBLASLT_ATTENTION_MATRIX_UNITS
#if NVIDIA_ARCH < 800
#error "attention on matrix units needs an NVIDIA GPU of compute capability 8"
#endif

// A panel is 64 rows of 128 bytes, in which the runs of 16 bytes are swizzled.
constexpr u32 PANEL_BYTES = 8192;
HELPER u32 place_in_tile(u32 row, u32 run) {
  return run / 8 * PANEL_BYTES + row * 128 + (run % 8 ^ row % 8) * 16;
}

template <class Element> HELPER u32 pack_pair(f32 low, f32 high) {
  u32 word;
  if (Element::isHalf)
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  else
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  return word;
}

HELPER f32 power_of_two(f32 exponent) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(exponent));
  return exponent;
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define EIGHT_SUMS(n)                                                          \
  "+f"(sums[n]), "+f"(sums[n + 1]), "+f"(sums[n + 2]), "+f"(sums[n + 3]),      \
      "+f"(sums[n + 4]), "+f"(sums[n + 5]), "+f"(sums[n + 6]),                 \
      "+f"(sums[n + 7])
#define MULTIPLY_PANEL(type)                                                   \
  asm volatile(                                                                \
      "{.reg .pred adds; setp.ne.b32 adds, %37, 0;"                            \
      "wgmma.mma_async.sync.aligned.m64n64k16.f32." type "." type              \
      "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15," \
      "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29,"  \
      "%30, %31}, {%32, %33, %34, %35}, %36, adds, 1, 1, %38;}"                \
      : EIGHT_SUMS(0), EIGHT_SUMS(8), EIGHT_SUMS(16), EIGHT_SUMS(24)           \
      : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]),                \
        "l"(descriptor), "r"((u32)adds), "n"((int)overRows))

// Adds 16 terms to a warp's 16 by 64 sums. The terms are the panel's rows from
// 16 * `step` on if `overRows`, and else its columns.
template <class Element, bool overRows>
HELPER void multiply(f32 (&sums)[32], const u32 (&left)[4], u32 panel, u32 step,
                     bool adds) {
  // The swizzle is of 128 bytes, and eight rows take 1024.
  constexpr u64 layout = 1ull << 62 | 64ull << 32 | 64ull << 16;
  const u64 descriptor = layout | (panel + step * (overRows ? 2048 : 32)) >> 4;
  if (Element::isHalf)
    MULTIPLY_PANEL("f16");
  else
    MULTIPLY_PANEL("bf16");
}
HELPER void begin_products() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}
HELPER void commit_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}
HELPER void end_products() {
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
}
// Keeps the compiler from moving an access of the sums across those.
HELPER void pin(f32 (&sums)[32]) {
  EACH(32) asm volatile("" : "+f"(sums[j])::"memory");
}
HELPER void pin(u32 (&left)[4]) {
  EACH(4) asm volatile("" : "+r"(left[j])::"memory");
}
HELPER void publish_tile() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}
#else
#define MULTIPLY_FRAGMENTS(type)                                               \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32"            \
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"        \
      : "+f"(own[0]), "+f"(own[1]), "+f"(own[2]), "+f"(own[3])                 \
      : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]),                \
        "r"(right[2 * j]), "r"(right[2 * j + 1]))
#define LOAD_FRAGMENTS(how, row, run)                                          \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" how                             \
               ".shared.b16 {%0, %1, %2, %3}, [%4];"                           \
               : "=r"(right[0]), "=r"(right[1]), "=r"(right[2]),               \
                 "=r"(right[3])                                                \
               : "r"(panel + place_in_tile(row, run))                          \
               : "memory")

template <class Element, bool overRows>
HELPER void multiply(f32 (&sums)[32], const u32 (&left)[4], u32 panel, u32 step,
                     bool adds) {
  const u32 lane = threadIdx.x % 32, odd = lane / 8 % 2, late = lane / 16;
  EACH(32) sums[j] = adds ? sums[j] : 0;
  UNROLL for (int n = 0; n < 4; ++n) {
    u32 right[4];
    if (overRows)
      LOAD_FRAGMENTS(".trans", 16 * step + 8 * odd + lane % 8, 2 * n + late);
    else
      LOAD_FRAGMENTS("", 16 * n + 8 * late + lane % 8, 2 * step + odd);
    EACH(2) {
      f32 *own = sums + 8 * n + 4 * j;
      if (Element::isHalf)
        MULTIPLY_FRAGMENTS("f16");
      else
        MULTIPLY_FRAGMENTS("bf16");
    }
  }
}
HELPER void begin_products() {}
HELPER void commit_products() {}
HELPER void end_products() {}
template <class Registers> HELPER void pin(Registers &) {}
HELPER void publish_tile() {}
#endif

// Starts to copy 64 rows of `length` elements, with zeros past their ends.
template <int threads, int length, int padded, class Element>
HELPER void fetch_tile(u32 tile, const Matrix<Element> &matrix, bool hasRuns,
                       u64 first, u64 rows) {
  constexpr int runs = (padded + 63) / 64 * 8, rowsAtOnce = threads / runs;
  const u32 run = threadIdx.x % runs, top = threadIdx.x / runs;
  const u32 left = rows - first < 64 ? rows - first : 64;
  if (8 * run >= padded)
    return;
  const u16 *source = &matrix.at(first + top, 8 * run);
  const u32 target = tile + place_in_tile(top, run);
  if (hasRuns) {
    EACH(64 / rowsAtOnce) {
      const bool exists = top + j * rowsAtOnce < left && 8 * run < length;
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(
                       target + j * rowsAtOnce * 128),
                   "l"(source + j * rowsAtOnce * matrix.rowStride),
                   "r"(exists ? 16 : 0)
                   : "memory");
    }
    return;
  }
  _Pragma("unroll 1") for (u32 n = 0; n < 8 * 64 / rowsAtOnce; ++n) {
    const u32 row = n / 8 * rowsAtOnce, column = 8 * run + n % 8;
    const bool exists = top + row < left && column < length;
    const u16 code = exists ? matrix.at(first + top + row, column) : 0;
    asm volatile(
        "st.shared.b16 [%0], %1;" ::"r"(target + row * 128 + n % 8 * 2),
        "h"(code)
        : "memory");
  }
}
HELPER void commit_fetch() {
  asm volatile("cp.async.commit_group;" ::: "memory");
}
// Afterwards the last tile but one has arrived, and no warp reads an older one.
HELPER void await_tile() {
  asm volatile("cp.async.wait_group 1;" ::: "memory");
  publish_tile();
  __syncthreads();
}

// Goes through the tiles that are due. A warp looks at 32 of them at once.
template <class Shape> struct Tiles {
  const Attention<Shape> &a;
  u32 turn, end, group, due, plain;
  u32 current;
  bool isPlain;

  __device__ Tiles(const Attention<Shape> &a, u32 turn)
      : a(a), turn(turn), end(a.endTile()), group(a.firstTile() - 32), due(0),
        plain(0), current(a.firstTile() - 1), isPlain(!Shape::hasMasks) {}

  __device__ bool advance() {
    if (!Shape::isSummarised)
      return ++current < end;
    while (!due) {
      group += 32;
      if (group >= end)
        return false;
      const u32 tile = group + threadIdx.x % 32;
      const u8 kind = tile < end ? a.kindOf(tile) : (u8)ABSENT;
      due = __ballot_sync(~0u, a.isDue(kind, turn));
      plain = __ballot_sync(~0u, kind == PLAIN);
    }
    const u32 bit = __ffs(due) - 1;
    due &= due - 1;
    current = group + bit, isPlain = plain >> bit & 1;
    return true;
  }
};

template <class Shape, class Score, class Unmasked>
HELPER void attend_matrix(const Attention<Shape> &a, Score score,
                          Unmasked unmasked) {
  typedef typename Shape::Factor Factor;
  typedef typename Shape::Value Value;
  constexpr int threads = 2 * Shape::queries, steps = (Shape::depth + 15) / 16;
  constexpr int panels = (Shape::width + 63) / 64;
  constexpr u32 tileBytes =
      PANEL_BYTES * (Shape::depth > 64 || Shape::width > 64 ? 2 : 1);
  constexpr f32 log2e = 1.44269504f;
  // Keys and values take turns at three tiles, so that two can be on their way.
  __shared__ __align__(1024) u8 memory[3 * tileBytes];
  u32 keyTile = __cvta_generic_to_shared(memory);
  u32 valueTile = keyTile + tileBytes, spareTile = valueTile + tileBytes;

  // A thread has two rows, and two neighbours of every eight columns.
  const u32 pair = threadIdx.x % 4 * 2;
  const u64 top = a.firstQuery + threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4;
  const u64 rows[2] = {a.clampedQuery(top), a.clampedQuery(top + 8)};
  const bool keyRuns = Shape::depth % 8 == 0 && a.key.hasRunsOf(8);
  const bool valueRuns = Shape::width % 8 == 0 && a.value.hasRunsOf(8);
  auto fetchKeys = [&](u32 tile, u32 number) {
    fetch_tile<threads, Shape::depth, 16 * steps>(tile, a.key, keyRuns,
                                                  64ull * number, a.keys);
  };
  auto fetchValues = [&](u32 tile, u32 number) {
    fetch_tile<threads, Shape::width, 64 * panels>(tile, a.value, valueRuns,
                                                   64ull * number, a.keys);
  };

  u32 query[steps][4];
  const bool queryPairs = Shape::depth % 2 == 0 && a.query.hasRunsOf(2);
  UNROLL for (int n = 0; n < 4 * steps; ++n) {
    const u32 d = n / 2 * 8 + pair;
    const u64 row = rows[n % 2];
    u32 &word = query[n / 4][n % 4];
    if (queryPairs)
      word = d < Shape::depth ? *(const u32 *)&a.query.at(row, d) : 0;
    else
      word = (d < Shape::depth ? a.query.at(row, d) : 0) |
             (u32)(d + 1 < Shape::depth ? a.query.at(row, d + 1) : 0) << 16;
  }

  f32 sums[panels][32] = {}, scores[32] = {};
  f32 peaks[2] = {lowest(), lowest()}, totals[2] = {};
  _Pragma("unroll 1") for (u32 turn = 0; turn < 2; ++turn) {
    Tiles<Shape> tiles(a, turn);
    bool hasMore = tiles.advance();
    if (hasMore)
      fetchKeys(keyTile, tiles.current);
    commit_fetch();
    if (hasMore)
      fetchValues(valueTile, tiles.current);
    commit_fetch();
    while (hasMore) {
      const u64 left = 64ull * tiles.current;
      const bool isPlain = tiles.isPlain;
      await_tile();
      pin(scores);
      begin_products();
      UNROLL for (int n = 0; n < steps; ++n) {
        multiply<Factor, false>(scores, query[n], keyTile + n / 4 * PANEL_BYTES,
                                n % 4, n > 0);
      }
      commit_products();
      hasMore = tiles.advance();
      if (hasMore)
        fetchKeys(spareTile, tiles.current);
      commit_fetch();
      end_products();
      pin(scores);

      // A score is `unit` times its entry, which spares a plain tile a step.
      f32 unit = 1;
      if (left + 64 > a.keys) {
        EACH(32) {
          const u64 key = left + j / 4 * 8 + pair + j % 2;
          const u64 source = key < a.keys ? key : a.keys - 1;
          scores[j] = score(scores[j], rows[j / 2 % 2], source);
          scores[j] = key < a.keys ? scores[j] : lowest();
        }
      } else if (Shape::hasMasks && !isPlain) {
        EACH(32) {
          scores[j] = score(scores[j], rows[j / 2 % 2],
                            left + pair + (j / 4 * 8 + j % 2));
        }
      } else if (Shape::factor > 0) {
        unit = Shape::factor;
      } else {
        EACH(32) {
          scores[j] = unmasked(scores[j], rows[j / 2 % 2],
                               left + pair + (j / 4 * 8 + j % 2));
        }
      }

      f32 shifts[2], decays[2];
      UNROLL for (int half = 0; half < 2; ++half) {
        f32 peak = scores[2 * half];
        EACH(16) peak = fmaxf(peak, scores[j / 2 * 4 + 2 * half + j % 2]);
        peak = fmaxf(peak, __shfl_xor_sync(~0u, peak, 1));
        peak = fmaxf(peak, __shfl_xor_sync(~0u, peak, 2));
        peak = fmaxf(peaks[half], rounded_product(peak, unit));
        shifts[half] = shiftFor(peak);
        decays[half] = power_of_two((peaks[half] - shifts[half]) * log2e);
        peaks[half] = peak;
      }
      // One fused step gives each exponent, unless the shift is so large that
      // rounding its multiple would show.
      if (fmaxf(fabsf(shifts[0]), fabsf(shifts[1])) > 1024) {
        EACH(32) {
          scores[j] = rounded_product(scores[j], unit) - shifts[j / 2 % 2];
        }
        unit = 1, shifts[0] = shifts[1] = 0;
      }
      u32 weights[4][4];
      f32 added[2] = {};
      EACH(32) {
        const int half = j / 2 % 2;
        scores[j] =
            power_of_two(fmaf(scores[j], unit * log2e, shifts[half] * -log2e));
        added[half] += scores[j];
      }
      EACH(16) {
        weights[j / 4][j % 4] =
            pack_pair<Value>(scores[2 * j], scores[2 * j + 1]);
      }
      EACH(2) totals[j] = totals[j] * decays[j] + added[j];
      // Once the peaks have settled, most tiles leave the sums as they are.
      if (__any_sync(~0u, decays[0] != 1 || decays[1] != 1)) {
        UNROLL for (int panel = 0; panel < panels; ++panel) {
          EACH(32) sums[panel][j] *= decays[j / 2 % 2];
        }
      }

      await_tile();
      EACH(panels) pin(sums[j]);
      EACH(4) pin(weights[j]);
      begin_products();
      UNROLL for (int n = 0; n < 4; ++n) {
        EACH(panels) {
          multiply<Value, true>(sums[j], weights[n],
                                valueTile + j * PANEL_BYTES, n, true);
        }
      }
      commit_products();
      if (hasMore)
        fetchValues(keyTile, tiles.current);
      commit_fetch();
      end_products();
      EACH(panels) pin(sums[j]);
      const u32 spent = valueTile;
      valueTile = keyTile, keyTile = spareTile, spareTile = spent;
    }
    if (!Shape::isSummarised || !__syncthreads_or(a.isWeak(top, peaks[0]) ||
                                                  a.isWeak(top + 8, peaks[1])))
      break;
  }

  constexpr bool isNarrow = sizeof *a.out.data == 2;
  const bool outPairs = Shape::width % 2 == 0 && a.out.hasRunsOf(2);
  UNROLL for (int half = 0; half < 2; ++half) {
    f32 total = totals[half];
    total += __shfl_xor_sync(~0u, total, 1);
    total += __shfl_xor_sync(~0u, total, 2);
    const u64 row = top + 8 * half;
    if (row >= a.queries)
      continue;
    const f32 share = a.shareOf(total);
    EACH(8 * panels) {
      const u32 column = 8 * j + pair;
      const f32 *own = sums[j / 8] + j % 8 * 4 + 2 * half;
      const f32 low = own[0] * share, high = own[1] * share;
      if (column >= Shape::width)
        continue;
      if constexpr (isNarrow) {
        if (outPairs) {
          *(u32 *)&a.out.at(row, column) =
              pack_pair<typename Shape::Out>(low, high);
          continue;
        }
      }
      a.out.write(a.outRow(row), column, low);
      if (column + 1 < Shape::width)
        a.out.write(a.outRow(row), column + 1, high);
    }
    if (pair == 0)
      a.writeTotals(row, peaks[half], total);
  }
}
#endif
