#include "products/packed_weights.h"

#include "core/operands.h"

#include <map>
#include <mutex>
#include <pthread.h>

namespace mublaslt::host {
namespace {

constexpr size_t kAlignment = 64;

bool matches(const PackedWeights &packed, const Problem &problem) {
  const Product &p = problem.product;
  const Operand &known = packed.source;
  return packed.token == problem.frozenToken && known.data == p.w.data &&
         known.type == p.w.type && known.line == p.w.line &&
         known.step == p.w.step && known.batch == p.w.batch &&
         packed.batches == shapeOfW(p).batches && packed.cols == p.cols &&
         packed.depth == p.depth;
}

// Lets descriptors for different row counts find one another's copies.
class Registry {
public:
  static Registry &get() {
    static Registry *registry = [] {
      pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); },
                     [] { mutex.unlock(); });
      return new Registry;
    }();
    return *registry;
  }

  std::shared_ptr<const PackedWeights> find(const Problem &problem) {
    std::lock_guard lock(mutex);
    auto [entry, end] = entries.equal_range(problem.frozenToken);
    for (; entry != end; ++entry)
      if (auto packed = entry->second.lock();
          packed && matches(*packed, problem))
        return packed;
    return nullptr;
  }

  void add(const std::shared_ptr<const PackedWeights> &packed) {
    std::lock_guard lock(mutex);
    for (auto entry = entries.begin(); entry != entries.end();)
      entry = entry->second.expired() ? entries.erase(entry) : std::next(entry);
    entries.emplace(packed->token, packed);
  }

private:
  static inline std::mutex mutex;
  std::multimap<int64_t, std::weak_ptr<const PackedWeights>> entries;
};

} // namespace

void packPanels(const Operand &w, Index batch, Index col, Index cols, Index k,
                Index depth, float *to, Index panel) {
  const Kernels &kernel = kernels();
  if (w.line == 1)
    return kernel.spread(
        {addressOf(w, batch, col, k), w.type, w.step, depth, cols}, to, panel);
  for (Index done = 0; done < cols; done += kernel.panelCols, to += panel) {
    Index lines = std::min(kernel.panelCols, cols - done);
    if (lines % kernel.lanes)
      std::fill_n(to, depth * kernel.panelCols, 0.0f);
    kernel.transpose(
        {addressOf(w, batch, col + done, k), w.type, w.line, lines, depth}, to,
        kernel.panelCols);
  }
}

size_t packedBytes(const Product &p) {
  return sizeof(float) * shapeOfW(p).batches *
             roundUp(p.cols, kernels().panelCols) * p.depth +
         kAlignment;
}

const float *packAll(const Product &p, int threadLimit, void *memory) {
  auto *to = reinterpret_cast<float *>(
      roundUp(reinterpret_cast<intptr_t>(memory), kAlignment));
  const Index width = kernels().panelCols, panels = ceilDiv(p.cols, width);
  OperandShape shape = shapeOfW(p);
  const int threads = threadsToCopy(shape, threadLimit);
  parallelForEach(threads, shape.batches * panels, [&](Index i) {
    Index col = i % panels * width;
    packPanels(p.w, i / panels, col, std::min(width, p.cols - col), 0, p.depth,
               to + i * width * p.depth, 0);
  });
  return to;
}

std::shared_ptr<const PackedWeights> frozenWeights(const Problem &problem) {
  std::shared_ptr<const PackedWeights> packed =
      std::atomic_load(&problem.memo->packed);
  if (packed && matches(*packed, problem))
    return packed;
  packed = Registry::get().find(problem);
  if (!packed) {
    const Product &p = problem.product;
    std::unique_ptr<char[]> memory(new char[packedBytes(p)]);
    const float *data = packAll(p, problem.threadLimit, memory.get());
    packed.reset(new PackedWeights{problem.frozenToken, p.w,
                                   shapeOfW(p).batches, p.cols, p.depth,
                                   std::move(memory), data});
    Registry::get().add(packed);
  }
  std::atomic_store(&problem.memo->packed, packed);
  return packed;
}

} // namespace mublaslt::host
