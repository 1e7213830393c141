// The product step for a decoding step, on any device. A block has up to four
// queries. Its threads share the keys, which go from memory to registers.
#ifndef MUBLASLT_ATTENTION_FEW_QUERIES
#define MUBLASLT_ATTENTION_FEW_QUERIES

// What one thread holds of a tile of K or V, whose rows have SIZE elements. A
// team of threads reads a row in neighbouring runs, on one or more trips.
template <class Element, int SIZE, int TEAM> struct RowShare {
  typedef typename Element::Stored Stored;
  static constexpr int longest = 16 / sizeof(Stored), factor = SIZE & -SIZE;
  static constexpr int length = factor < longest ? factor : longest;
  static constexpr int trips = (SIZE + TEAM * length - 1) / (TEAM * length);
  // Narrow elements travel in words, or each would take a register of its own.
  static constexpr int inWord = 4 / sizeof(Stored);
  static constexpr int words = (length + inWord - 1) / inWord;
  Pack<u32, words> runs[TEAM];

  HELPER u32 column(int trip) {
    return (trip * TEAM + threadIdx.x % TEAM) * length;
  }
  // All the loads start before any is used. What does not exist is zero.
  __device__ void load(const Matrix<Element> &matrix, u64 first, u64 rows,
                       int trip) {
    const u32 left = column(trip);
    UNROLL for (int n = 0; n < TEAM; ++n) runs[n] = {};
    if (left >= SIZE)
      return;
    if (length >= inWord && matrix.hasRunsOf(length)) {
      UNROLL for (int n = 0; n < TEAM; ++n) {
        if (first + n < rows)
          runs[n] = *(const Pack<u32, words> *)&matrix.at(first + n, left);
      }
      return;
    }
    UNROLL for (int n = 0; n < TEAM; ++n) {
      if (first + n >= rows)
        continue;
      EACH(length) {
        const u32 word = wordOf(matrix.at(first + n, left + j));
        runs[n].at[j / inWord] |= word << j % inWord * 16;
      }
    }
  }
  __device__ f32 at(int n, int j) const {
    const u32 word = runs[n].at[j / inWord] >> j % inWord * 16;
    return Element::decode(bits<Stored>(word));
  }
  HELPER u32 wordOf(u16 code) { return code; }
  HELPER u32 wordOf(f32 value) { return bits<u32>(value); }
};

// Every member of a team works out all of its weights, so each must be cheap.
HELPER f32 weight_of(f32 exponent) {
#if NVIDIA_ARCH
  return __expf(exponent);
#else
  return expf(exponent);
#endif
}

// A tile has a key for each thread, and a team works on its members' keys. Each
// team has its own running maxima and sums, which are joined at the end.
template <class Shape, class Score, class Unmasked>
HELPER void attend_few_queries(const Attention<Shape> &a, Score score,
                               Unmasked unmasked) {
  constexpr int size = 8, threads = Shape::keys, teams = threads / size;
  constexpr int queries = Shape::queries;
  typedef RowShare<typename Shape::Factor, Shape::depth, size> Keys;
  typedef RowShare<typename Shape::Value, Shape::width, size> Values;
  __shared__ f32 query[queries][Shape::depth], scores[queries][threads];
  __shared__ f32 peaks[queries][teams], totals[teams];
  __shared__ union {
    f32 products[queries][threads][size + 1];
    f32 sums[teams][Shape::width];
  } parts;

  const u32 team = threadIdx.x / size, member = threadIdx.x % size;
  f32 sums[queries][Values::trips][Values::length] = {};
  f32 peak[queries], highest[queries], total[queries] = {};
  UNROLL for (int q = 0; q < queries; ++q) {
    peak[q] = highest[q] = lowest();
    for (u32 d = threadIdx.x; d < Shape::depth; d += threads)
      query[q][d] = a.query.read(a.clampedQuery(a.firstQuery + q), d);
  }
  __syncthreads();

  for (u32 turn = 0; turn < 2; ++turn) {
    for (u32 tile = a.split; tile < a.tiles(); tile += Shape::splits) {
      const u8 kind = a.kindOf(tile);
      if (!a.isDue(kind, turn))
        continue;
      const u64 key = (u64)tile * threads + threadIdx.x, first = key - member;

      // The first values are under way while the scores are computed.
      Values values;
      values.load(a.value, first, a.keys, 0);
      f32 terms[queries][size] = {};
      for (int trip = 0; trip < Keys::trips; ++trip) {
        const u32 left = Keys::column(trip);
        if (left >= Shape::depth)
          break;
        Keys keys;
        keys.load(a.key, first, a.keys, trip);
        EACH(Keys::length) {
          UNROLL for (int q = 0; q < queries; ++q) {
            UNROLL for (int n = 0; n < size; ++n) {
              terms[q][n] += query[q][left + j] * keys.at(n, j);
            }
          }
        }
      }
      UNROLL for (int q = 0; q < queries; ++q) {
        EACH(size) parts.products[q][team * size + j][member] = terms[q][j];
      }
      __syncthreads();

      UNROLL for (int q = 0; q < queries; ++q) {
        const u64 row = a.clampedQuery(a.firstQuery + q);
        f32 product = 0;
        EACH(size) product += parts.products[q][threadIdx.x][j];
        scores[q][threadIdx.x] = key >= a.keys   ? lowest()
                                 : kind == PLAIN ? unmasked(product, row, key)
                                                 : score(product, row, key);
      }
      __syncthreads();

      f32 weights[queries][size], decay[queries];
      UNROLL for (int q = 0; q < queries; ++q) {
        const f32 earlier = peak[q], *own = scores[q] + team * size;
        EACH(size) peak[q] = fmaxf(peak[q], own[j]);
        const f32 shift = shiftFor(peak[q]);
        f32 added = 0;
        EACH(size) added += weights[q][j] = weight_of(own[j] - shift);
        decay[q] = expf(earlier - shift);
        total[q] = total[q] * decay[q] + added;
      }
      UNROLL for (int trip = 0; trip < Values::trips; ++trip) {
        if (trip)
          values.load(a.value, first, a.keys, trip);
        EACH(Values::length) {
          UNROLL for (int q = 0; q < queries; ++q) {
            f32 sum = 0;
            UNROLL for (int n = 0; n < size; ++n) {
              sum += weights[q][n] * values.at(n, j);
            }
            sums[q][trip][j] = sums[q][trip][j] * decay[q] + sum;
          }
        }
      }
    }
    if (member == 0)
      EACH(queries) peaks[j][team] = peak[j];
    __syncthreads();
    bool hasWeakRow = false;
    UNROLL for (int q = 0; q < queries; ++q) {
      EACH(teams) highest[q] = fmaxf(highest[q], peaks[q][j]);
      hasWeakRow |= a.isWeak(a.firstQuery + q, highest[q]);
    }
    if (!Shape::isSummarised || !hasWeakRow)
      break;
    __syncthreads();
  }

  UNROLL for (int q = 0; q < queries; ++q) {
    const u64 row = a.firstQuery + q;
    if (row >= a.queries)
      break;
    const f32 decay = expf(peak[q] - shiftFor(highest[q]));
    if (member == 0)
      totals[team] = total[q] * decay;
    UNROLL for (int trip = 0; trip < Values::trips; ++trip) {
      const u32 left = Values::column(trip);
      if (left >= Shape::width)
        continue;
      EACH(Values::length)
      parts.sums[team][left + j] = sums[q][trip][j] * decay;
    }
    __syncthreads();

    f32 whole = 0;
    EACH(teams) whole += totals[j];
    for (u32 column = threadIdx.x; column < Shape::width; column += threads) {
      f32 sum = 0;
      EACH(teams) sum += parts.sums[j][column];
      a.out.write(a.outRow(row), column, sum * a.shareOf(whole));
    }
    if (threadIdx.x == 0)
      a.writeTotals(row, highest[q], whole);
    __syncthreads();
  }
}
#endif
