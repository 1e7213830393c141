#pragma once

#include "core/types.h"

#include <cstddef>

namespace mublaslt::host {

// Uninitialised memory aligned to a cache line. Each thread keeps a bounded
// store of freed blocks, so that repeated calls touch no fresh pages.
class Scratch {
public:
  Scratch() = default;
  Scratch(const Scratch &) = delete;
  Scratch &operator=(const Scratch &) = delete;
  ~Scratch() {
    if (data)
      release();
  }

  // Room for a x b x c elements, in place of what it held. May throw bad_alloc.
  template <class T> T *take(Index a, Index b = 1, Index c = 1) {
    return static_cast<T *>(takeBytes(a, b, c, sizeof(T)));
  }

private:
  void *takeBytes(Index a, Index b, Index c, size_t elementBytes);
  void release();

  void *data = nullptr;
  size_t bytes = 0;
};

} // namespace mublaslt::host
