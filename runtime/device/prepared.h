// Buffers that are made from frozen data once, and kept with the instance.
#pragma once

#include "backends/device.h"
#include "support/status.h"

#include <map>

namespace mublasltrt {

struct CallContext;

// Says what a buffer is made of, and how. It starts with its kind, and the
// number of the place in the module that asks for it.
using PreparedKey = std::vector<int64_t>;
enum PreparedKind : int64_t { madeByKernel, madeByCopy };

// The filled buffers of all instances on a device, by their keys less the
// place.
using PreparedTwins = std::multimap<PreparedKey, std::weak_ptr<void>>;

struct Prepared {
  void *data;
  bool needsFilling;
};

// One call fills a buffer. The others can have it once that call has succeeded
// and the device has finished. If another instance has made the same bytes from
// the same weights, as one for another shape does, the two share that memory.
class PreparedBuffers {
public:
  // Where nothing can be kept this gives scratch memory, so the caller always
  // releases `data`. `lasting` says that the key's addresses are the user's.
  Prepared find(CallContext &call, const PreparedKey &key, int64_t bytes,
                bool lasting);
  // Comes at the end of a call that was given a buffer to fill.
  void settle(CallContext &call, Failure &failure);

private:
  struct Buffer {
    Handle memory;
    int64_t bytes = 0;
    const CallContext *filler = nullptr;
    bool ready = false;
  };

  Buffer *claim(CallContext &call, const PreparedKey &key, int64_t bytes);
  void shareFilled(CallContext &call);
  bool isSourceOfAnother(const Buffer &buffer) const;

  // Under the state lock. Graphs hold the addresses, so none is ever dropped.
  std::map<PreparedKey, Buffer> buffers;
  int64_t totalBytes = 0;
};

} // namespace mublasltrt
