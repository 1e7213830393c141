// Attention with a running maximum and sum. A block takes a tile of one
// entry's queries through its keys, or through one split of them. Splits take
// the tiles in turn, since only the start of a cache may be in use.
//
// The generated kernel describes its problem in a `Shape` and an `Attention`.
#ifndef MUBLASLT_ATTENTION
#define MUBLASLT_ATTENTION

// What the masks do to a tile. These mirror attention/scores.py.
enum TileKind : u8 { ABSENT, FAINT, MIXED, PLAIN };

struct F32 {
  typedef f32 Stored;
  HELPER f32 decode(f32 value) { return value; }
  HELPER f32 encode(f32 value) { return value; }
};
struct F16 {
  typedef u16 Stored;
  static constexpr bool isHalf = true;
  HELPER f32 decode(u16 code) { return decode_f16(code); }
  HELPER u16 encode(f32 value) { return encode_f16(value); }
};
struct BF16 {
  typedef u16 Stored;
  static constexpr bool isHalf = false;
  HELPER f32 decode(u16 code) { return decode_bf16(code); }
  HELPER u16 encode(f32 value) { return encode_bf16(value); }
};

template <class Element> struct Matrix {
  typename Element::Stored *data;
  s64 rowStride, columnStride;

  __device__ typename Element::Stored &at(u64 row, u32 column) const {
    return data[(s64)row * rowStride + (s64)column * columnStride];
  }
  __device__ f32 read(u64 row, u32 column) const {
    return Element::decode(at(row, column));
  }
  __device__ void write(u64 row, u32 column, f32 value) const {
    at(row, column) = Element::encode(value);
  }
  // Whether each row is made of aligned runs of `count` elements.
  __device__ bool hasRunsOf(u32 count) const {
    return columnStride == 1 && rowStride % count == 0 &&
           (u64)data % (count * sizeof *data) == 0;
  }
};

template <class Shape> struct Attention {
  Matrix<typename Shape::Factor> query, key;
  Matrix<typename Shape::Value> value;
  Matrix<typename Shape::Out> out;
  const u8 *summary; // This tile of queries' row, or null.
  u64 queries, keys, firstQuery;
  u32 split;

  __device__ u32 tiles() const {
    return (keys + Shape::keys - 1) / Shape::keys;
  }
  __device__ u8 kindOf(u32 tile) const {
    return Shape::isSummarised ? summary[tile]
           : Shape::hasMasks   ? (u8)MIXED
                               : (u8)PLAIN;
  }
  // Faint tiles count only for a query that has seen nothing stronger, so they
  // have a second turn, which is seldom taken.
  __device__ bool isDue(u8 kind, u32 turn) const {
    return turn ? kind == FAINT : kind >= MIXED;
  }
  __device__ bool isWeak(u64 row, f32 peak) const {
    return row < queries && peak <= Shape::faint / 2;
  }
  __device__ u64 clampedQuery(u64 row) const {
    return row < queries ? row : queries - 1;
  }

  // A split keeps its sums as they are, with what it takes to join them.
  __device__ f32 shareOf(f32 total) const {
    const bool givesZeros = Shape::zeroMaskedRows ? total == 0 : keys == 0;
    return Shape::splits > 1 ? 1 : givesZeros ? 0 : 1 / total;
  }
  __device__ u64 outRow(u64 row) const { return split * queries + row; }
  __device__ void writeTotals(u64 row, f32 peak, f32 total) const {
    if (Shape::splits > 1) {
      out.write(outRow(row), Shape::width, peak);
      out.write(outRow(row), Shape::width + 1, total);
    }
  }
};

HELPER f32 lowest() { return bits<f32>(0xFF800000u); }
// What is taken off each score. A row with no finite score yet has no weights.
HELPER f32 shiftFor(f32 peak) { return peak == lowest() ? 0 : peak; }

// The scalar product step, for any device. Four threads share a query: first
// its keys, and then the columns of its result.
template <class Shape, class Score, class Unmasked>
HELPER void attend_scalar(const Attention<Shape> &a, Score score,
                          Unmasked unmasked) {
  constexpr int team = 4, keys = Shape::keys, threads = team * Shape::queries;
  constexpr int depth = (Shape::depth + 3) / 4 * 4;
  constexpr int runs = (Shape::width + 4 * team - 1) / (4 * team);
  constexpr int width = 4 * team * runs;
  typedef Pack<f32, 4> Run;
  // A row of keys has one run to spare, which spreads a team over the banks.
  __shared__ Run keyTile[keys][depth / 4 | 1], valueTile[keys][width / 4];
  __shared__ f32 scores[Shape::queries][keys + 1];
  __shared__ bool hasWeakRow;

  const u32 local = threadIdx.x / team, member = threadIdx.x % team;
  const u64 row = a.firstQuery + local, source = a.clampedQuery(row);
  f32 query[depth], sums[runs][4] = {}, peak = lowest(), total = 0;
  UNROLL for (int d = 0; d < depth; ++d) {
    query[d] = d < Shape::depth ? a.query.read(source, d) : 0;
  }
  if (threadIdx.x == 0)
    hasWeakRow = false;

  for (u32 turn = 0; turn < 2; ++turn) {
    for (u32 tile = a.split; tile < a.tiles(); tile += Shape::splits) {
      const u8 kind = a.kindOf(tile);
      if (!a.isDue(kind, turn))
        continue;
      const u64 left = (u64)tile * keys;
      __syncthreads();
      for (u32 n = threadIdx.x; n < keys * depth; n += threads) {
        const u32 key = n / depth, d = n % depth;
        const bool exists = left + key < a.keys && d < Shape::depth;
        keyTile[key][d / 4].at[d % 4] = exists ? a.key.read(left + key, d) : 0;
      }
      for (u32 n = threadIdx.x; n < keys * width; n += threads) {
        const u32 key = n / width, e = n % width;
        const bool exists = left + key < a.keys && e < Shape::width;
        valueTile[key][e / 4].at[e % 4] =
            exists ? a.value.read(left + key, e) : 0;
      }
      __syncthreads();

      f32 products[keys / team] = {};
      UNROLL for (int d = 0; d < depth; d += 4) {
        UNROLL for (int n = 0; n < keys / team; ++n) {
          const Run run = keyTile[n * team + member][d / 4];
          EACH(4) products[n] += query[d + j] * run.at[j];
        }
      }
      UNROLL for (int n = 0; n < keys / team; ++n) {
        const u64 key = left + n * team + member;
        scores[local][n * team + member] =
            key >= a.keys   ? lowest()
            : kind == PLAIN ? unmasked(products[n], source, key)
                            : score(products[n], source, key);
      }
      __syncthreads();

      const f32 earlier = peak;
      EACH(keys) peak = fmaxf(peak, scores[local][j]);
      const f32 shift = shiftFor(peak), decay = expf(earlier - shift);
      __syncthreads();
      UNROLL for (int n = 0; n < keys / team; ++n) {
        f32 &own = scores[local][n * team + member];
        own = expf(own - shift);
      }
      __syncthreads();

      f32 added = 0, terms[runs][4] = {};
      _Pragma("unroll 4") for (int key = 0; key < keys; ++key) {
        const f32 weight = scores[local][key];
        added += weight;
        UNROLL for (int n = 0; n < runs; ++n) {
          const Run run = valueTile[key][n * team + member];
          EACH(4) terms[n][j] += weight * run.at[j];
        }
      }
      total = total * decay + added;
      UNROLL for (int n = 0; n < runs; ++n) {
        EACH(4) sums[n][j] = sums[n][j] * decay + terms[n][j];
      }
    }
    if (!Shape::isSummarised || turn)
      break;
    __syncthreads();
    if (a.isWeak(row, peak))
      hasWeakRow = true;
    __syncthreads();
    if (!hasWeakRow)
      break;
  }

  if (row >= a.queries)
    return;
  const f32 share = a.shareOf(total);
  UNROLL for (int n = 0; n < runs; ++n) {
    EACH(4) {
      const u32 column = 4 * (n * team + member) + j;
      if (column < Shape::width)
        a.out.write(a.outRow(row), column, sums[n][j] * share);
    }
  }
  if (member == 0)
    a.writeTotals(row, peak, total);
}
#endif
