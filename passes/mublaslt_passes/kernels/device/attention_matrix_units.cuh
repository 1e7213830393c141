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
constexpr u32 SHARED_BYTES = 64 << 10;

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
// 16 * `step` on if `overRows`, and else its columns. `panel` is an address in
// units of 16 bytes.
template <class Element, bool overRows>
HELPER void multiply(f32 (&sums)[32], const u32 (&left)[4], u32 panel, u32 step,
                     bool adds) {
  // The swizzle is of 128 bytes, and eight rows take 1024.
  const u32 low = panel + step * (overRows ? 128 : 2) + (64 << 16);
  const u64 descriptor = 1ull << 62 | 64ull << 32 | low;
  if (Element::isHalf)
    MULTIPLY_PANEL("f16");
  else
    MULTIPLY_PANEL("bf16");
}
HELPER void begin_products() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}
HELPER void end_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
}
// Keeps the compiler from moving an access of the sums across those.
HELPER void pin(f32 (&sums)[32]) {
  EACH(32) asm volatile("" : "+f"(sums[j])::"memory");
}
HELPER void pin(u32 (&left)[4]) {
  EACH(4) asm volatile("" : "+r"(left[j])::"memory");
}
HELPER void publish_tiles() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}
#else
constexpr u32 SHARED_BYTES = 48 << 10;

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
               : "r"(16 * panel + place_in_tile(row, run))                     \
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
HELPER void end_products() {}
template <class Registers> HELPER void pin(Registers &) {}
HELPER void publish_tiles() {}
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
// Afterwards all that was fetched has arrived, and no warp reads what it read
// before. Warps may come here from different places.
HELPER void await_tiles() {
  asm volatile("cp.async.wait_all;" ::: "memory");
  publish_tiles();
  asm volatile("barrier.sync 0;" ::: "memory");
}

struct Tile {
  static constexpr u32 none = ~0u;
  u32 number;
  bool isPlain;

  __device__ bool exists() const { return number != none; }
};

// Goes through the tiles that are due. A warp looks at 32 of them at once.
template <class Shape> struct Tiles {
  const Attention<Shape> &a;
  u32 turn, end, first, due = 0, plain = 0;

  __device__ Tiles(const Attention<Shape> &a, u32 turn)
      : a(a), turn(turn), end(a.tiles()), first(a.split) {}

  __device__ Tile next() {
    constexpr u32 step = Shape::splits;
    if (!Shape::isSummarised) {
      const u32 tile = first;
      first += step;
      return {tile < end ? tile : Tile::none, !Shape::hasMasks};
    }
    for (; !due; first += 32 * step) {
      if (first >= end)
        return {Tile::none, false};
      const u32 tile = first + threadIdx.x % 32 * step;
      const u8 kind = tile < end ? a.kindOf(tile) : (u8)ABSENT;
      due = __ballot_sync(~0u, a.isDue(kind, turn));
      plain = __ballot_sync(~0u, kind == PLAIN);
    }
    const u32 bit = __ffs(due) - 1;
    due &= due - 1;
    return {first - (32 - bit) * step, (plain >> bit & 1) != 0};
  }
};

template <class Shape, class Score, class Unmasked>
HELPER void attend_matrix(const Attention<Shape> &a, Score score,
                          Unmasked unmasked) {
  typedef typename Shape::Factor Factor;
  typedef typename Shape::Value Value;
  constexpr int threads = 2 * Shape::queries, steps = (Shape::depth + 15) / 16;
  constexpr int panels = (Shape::width + 63) / 64;
  constexpr u32 keyBytes = PANEL_BYTES * ((steps + 3) / 4);
  constexpr u32 stageBytes = keyBytes + PANEL_BYTES * panels;
  constexpr u32 stages = 2 * stageBytes <= SHARED_BYTES ? 2 : 1;
  constexpr f32 log2e = 1.44269504f;
  // A stage has one tile's keys, and the values of the tile before it.
  __shared__ __align__(1024) u8 memory[stages * stageBytes];
  u32 firstStage = __cvta_generic_to_shared(memory);
  // Hidden, or the compiler would work it out again at every use.
  asm("" : "+r"(firstStage));
  firstStage = __shfl_sync(~0u, firstStage, 0);
  // Between two barriers, four warps multiply and then weigh. The other four do
  // it the other way round, so that the matrix units always have work.
  const bool isLate = stages == 2 && __shfl_sync(~0u, threadIdx.x / 128, 0);

  // A thread has two rows, and two neighbours of every eight columns.
  const u32 pair = threadIdx.x % 4 * 2;
  const u64 top = a.firstQuery + threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4;
  const u64 rows[2] = {a.clampedQuery(top), a.clampedQuery(top + 8)};
  const bool keyRuns = Shape::depth % 8 == 0 && a.key.hasRunsOf(8);
  const bool valueRuns = Shape::width % 8 == 0 && a.value.hasRunsOf(8);
  auto fetch = [&](u32 stage, Tile keys, Tile values) {
    const u32 place = firstStage + stage % stages * stageBytes;
    if (keys.exists())
      fetch_tile<threads, Shape::depth, 16 * steps>(
          place, a.key, keyRuns, 64ull * keys.number, a.keys);
    if (values.exists())
      fetch_tile<threads, Shape::width, 64 * panels>(
          place + keyBytes, a.value, valueRuns, 64ull * values.number, a.keys);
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

  f32 sums[panels][32] = {};
  f32 peaks[2] = {lowest(), lowest()}, totals[2] = {};
  _Pragma("unroll 1") for (u32 turn = 0; turn < 2; ++turn) {
    Tiles<Shape> tiles(a, turn);
    Tile current = tiles.next(), next = tiles.next();
    fetch(0, current, {Tile::none});
    if (isLate) {
      await_tiles();
      fetch(1, next, current);
    }
    u32 weights[4][4] = {};
    _Pragma("unroll 1") for (u32 stage = 0;;) {
      if (!isLate) {
        await_tiles();
        if (stages == 2)
          fetch(stage + 1, next, current);
      }
      // The shuffle tells the compiler that all lanes have the same address.
      const u32 keyTile =
          __shfl_sync(~0u, (firstStage + stage % stages * stageBytes) / 16, 0);
      if (stage > 0) {
        EACH(panels) pin(sums[j]);
        EACH(4) pin(weights[j]);
        begin_products();
        UNROLL for (int n = 0; n < 4; ++n) {
          EACH(panels) {
            multiply<Value, true>(sums[j], weights[n],
                                  keyTile + (keyBytes + j * PANEL_BYTES) / 16,
                                  n, true);
          }
        }
        end_products();
        EACH(panels) pin(sums[j]);
      }
      if (!current.exists())
        break;
      f32 scores[32];
      begin_products();
      UNROLL for (int n = 0; n < steps; ++n) {
        multiply<Factor, false>(
            scores, query[n], keyTile + n / 4 * PANEL_BYTES / 16, n % 4, n > 0);
      }
      end_products();
      pin(scores);
      if (stages == 1) {
        __syncthreads();
        fetch(0, next, current);
      }
      const u64 left = 64ull * current.number;
      const bool isPlain = current.isPlain;
      current = next, next = tiles.next(), ++stage;
      if (isLate) {
        await_tiles();
        fetch(stage + 1, next, current);
      }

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
