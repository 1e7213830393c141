#include "products/packed_weights.h"

#include "core/operands.h"
#include "core/scratch.h"

#include <cstring>
#include <map>
#include <mutex>
#include <pthread.h>
#include <vector>

namespace mublaslt::host {
namespace {

constexpr size_t kAlignment = 64;

using Copies = std::vector<std::shared_ptr<const PackedWeights>>;

bool isMadeFrom(const PackedWeights &packed, const Product &p) {
  const Operand &known = packed.source;
  return known.data == p.w.data && known.type == p.w.type &&
         known.line == p.w.line && known.step == p.w.step &&
         known.batch == p.w.batch && packed.batches == shapeOfW(p).batches &&
         packed.cols == p.cols && packed.depth == p.depth;
}

bool matches(const PackedWeights &packed, const Problem &problem) {
  return packed.token == problem.frozenToken &&
         isMadeFrom(packed, problem.product);
}

Index panelCount(const Product &p) {
  return shapeOfW(p).batches * ceilDiv(p.cols, kernels().panelCols);
}

// At its full depth. Its unused columns are zeros, so that copies compare
// equal.
void packPanel(const Product &p, Index index, float *to) {
  const Index width = kernels().panelCols, panels = ceilDiv(p.cols, width);
  const Index col = index % panels * width;
  const Index cols = std::min(width, p.cols - col);
  if (cols < width)
    std::fill_n(to, width * p.depth, 0.0f);
  packPanels(p.w, index / panels, col, cols, 0, p.depth, to, 0);
}

// Another token's promise may have ended, so its copy is checked before use.
bool isUpToDate(const PackedWeights &packed, const Problem &problem) {
  const Product &p = problem.product;
  const Index floats = kernels().panelCols * p.depth;
  Scratch memory;
  float *panel = memory.take<float>(floats);
  for (Index i = 0; i < panelCount(p); ++i) {
    packPanel(p, i, panel);
    if (std::memcmp(panel, packed.data + i * floats, floats * sizeof(float)))
      return false;
  }
  return true;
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

  // Of any token, the newest first.
  Copies find(const Product &p) {
    Copies found;
    std::lock_guard lock(mutex);
    auto [entry, end] = entries.equal_range(p.w.data);
    for (; entry != end; ++entry)
      if (auto packed = entry->second.lock(); packed && isMadeFrom(*packed, p))
        found.insert(found.begin(), packed);
    return found;
  }

  void add(const std::shared_ptr<const PackedWeights> &packed) {
    std::lock_guard lock(mutex);
    for (auto entry = entries.begin(); entry != entries.end();)
      entry = entry->second.expired() ? entries.erase(entry) : std::next(entry);
    entries.emplace(packed->source.data, packed);
  }

private:
  static inline std::mutex mutex;
  std::multimap<const void *, std::weak_ptr<const PackedWeights>> entries;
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
  const int threads = threadsToCopy(shapeOfW(p), threadLimit);
  parallelForEach(threads, panelCount(p), [&](Index i) {
    packPanel(p, i, to + i * kernels().panelCols * p.depth);
  });
  return to;
}

static std::shared_ptr<const PackedWeights> findOrPack(const Problem &problem) {
  const Product &p = problem.product;
  const Copies copies = Registry::get().find(p);
  for (const auto &copy : copies)
    if (copy->token == problem.frozenToken)
      return copy;
  const auto packed = std::make_shared<PackedWeights>(PackedWeights{
      problem.frozenToken, p.w, shapeOfW(p).batches, p.cols, p.depth, {}, {}});
  if (!copies.empty() && isUpToDate(*copies.front(), problem)) {
    packed->memory = copies.front()->memory;
    packed->data = copies.front()->data;
  } else {
    packed->memory.reset(new char[packedBytes(p)]);
    packed->data = packAll(p, problem.threadLimit, packed->memory.get());
  }
  Registry::get().add(packed);
  return packed;
}

std::shared_ptr<const PackedWeights> frozenWeights(const Problem &problem) {
  std::shared_ptr<const PackedWeights> packed =
      std::atomic_load(&problem.memo->packed);
  if (packed && matches(*packed, problem))
    return packed;
  packed = findOrPack(problem);
  std::atomic_store(&problem.memo->packed, packed);
  return packed;
}

} // namespace mublaslt::host
