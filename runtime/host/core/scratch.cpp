#include "core/scratch.h"

#include <cstdlib>
#include <new>

namespace mublaslt::host {
namespace {

constexpr size_t kAlignment = 64;
constexpr size_t kKeptBytes = size_t{32} << 20;
constexpr int kKeptBlocks = 8;

struct Block {
  void *data;
  size_t bytes;
};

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
    return best >= 0 ? remove(best)
                     : Block{std::aligned_alloc(kAlignment, wanted), wanted};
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

} // namespace mublaslt::host
