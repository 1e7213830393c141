#include "core/scratch.h"

#include "core/threads.h"

#include <algorithm>
#include <cstdlib>
#include <new>
#include <sys/mman.h>

namespace mublaslt::host {
namespace {

constexpr size_t kAlignment = 64;
constexpr size_t kHugePage = size_t{2} << 20;
constexpr size_t kKeptBytes = size_t{32} << 20;
constexpr int kKeptBlocks = 8;

struct Block {
  void *data;
  size_t bytes;
};

Block allocate(size_t bytes) {
  if (bytes < kHugePage)
    return {std::aligned_alloc(kAlignment, bytes), bytes};
  void *data = nullptr;
  if (posix_memalign(&data, kHugePage, bytes) != 0)
    return {};
  // A refusal costs only speed.
  madvise(data, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return {data, bytes};
}

struct Store {
  Block blocks[kKeptBlocks] = {}; // Oldest first.
  int count = 0;
  size_t bytes = 0;
  bool closed = false; // Exit handlers may still call the library.

  ~Store() {
    while (count)
      std::free(remove(0).data);
    *const_cast<volatile bool *>(&closed) = true;
  }

  Block remove(int index) {
    Block block = blocks[index];
    for (--count; index < count; ++index)
      blocks[index] = blocks[index + 1];
    bytes -= block.bytes;
    return block;
  }

  Block take(size_t wanted) {
    int best = -1;
    for (int i = 0; !closed && i < count; ++i)
      if (blocks[i].bytes >= wanted &&
          (best < 0 || blocks[i].bytes < blocks[best].bytes))
        best = i;
    return best >= 0 ? remove(best) : allocate(wanted);
  }

  void keep(Block block) {
    if (closed || block.bytes > kKeptBytes)
      return std::free(block.data);
    while (count == kKeptBlocks || bytes + block.bytes > kKeptBytes)
      std::free(remove(0).data);
    blocks[count++] = block;
    bytes += block.bytes;
  }
};

thread_local Store store;

} // namespace

void *Scratch::takeBytes(Index a, Index b, Index c, size_t elementBytes) {
  Index wanted;
  if (__builtin_mul_overflow(a, b, &wanted) ||
      __builtin_mul_overflow(wanted, c, &wanted) ||
      __builtin_mul_overflow(wanted, elementBytes, &wanted))
    throw std::bad_alloc();
  if (data)
    release();
  Block block = store.take((size_t(wanted) / kAlignment + 1) * kAlignment);
  if (!block.data)
    throw std::bad_alloc();
  bytes = block.bytes;
  return data = block.data;
}

void Scratch::release() {
  store.keep({data, bytes});
  data = nullptr;
}

TeamScratch::TeamScratch(int threads, Index floats) : threads(threads) {
  if (!floats)
    return;
  // Small pages fall on the cache's sets at random, so in some processes a
  // large share evicts itself. A huge page spreads it evenly.
  constexpr Index kPage = 1024, kLarge = 16 * kPage,
                  kHuge = kHugePage / sizeof(float);
  if (floats < kLarge) {
    share = roundUp(floats, kPage);
    data = memory.take<float>(threads, share);
    return;
  }
  // Shares stay put from one product to the next, as far as they can.
  share = std::max(roundUp(floats, kPage), kHuge / threads / kPage * kPage);
  data = memory.take<float>(roundUp(threads * share, kHuge));
}

float *TeamScratch::mine() const {
  return data + (threads > 1 ? threadNumber() % threads : 0) * share;
}

} // namespace mublaslt::host
