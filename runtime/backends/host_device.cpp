// The `host` and `musa-sim` back ends: our own library, on the CPU.
#include "backends/device.h"
#include "driver/library.h"
#include "support/array.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <sys/mman.h>

namespace mublasltrt {
namespace {

constexpr int64_t hugePageBytes = 2 << 20;

bool isLarge(int64_t bytes) { return bytes >= 2 * hugePageBytes; }

int64_t wholeHugePages(int64_t bytes) {
  return bytes / hugePageBytes * hugePageBytes;
}

std::string processorName() {
  std::ifstream cpuinfo("/proc/cpuinfo");
  for (std::string line; std::getline(cpuinfo, line);)
    if (const size_t colon = line.find(": ");
        line.rfind("model name", 0) == 0 && colon != std::string::npos)
      return line.substr(colon + 2);
  return "CPU";
}

class HostDevice : public Device {
public:
  explicit HostDevice(bool simulated)
      : library({simulated ? GeluForms::Unknown : GeluForms::Both,
                 /*handlePerStream=*/false, /*workspaceLimit=*/64 << 20,
                 /*readsDescriptorsLate=*/false}) {
    if (simulated)
      CALL_LIBRARY(mublasLtExtSimulateDevice, library.handleFor(nullptr));
    info.name = simulated ? "simulated M1000" : processorName();
    info.library = concat("host library (", mublasLtExtDescription(), ")");
    info.libraryVersion = Library::version();
    info.batchedScalars = true;
    info.dropsBatchedEpilogues = simulated;
    info.takesPointerTables = !simulated && Library::takesPointerTables();
  }

  void *allocate(int64_t bytes) override {
    void *data = nullptr;
    if (posix_memalign(&data, isLarge(bytes) ? hugePageBytes : fullAlignment,
                       std::max<int64_t>(bytes, 1)) != 0)
      fail(MUBLASLTRT_OUT_OF_MEMORY, "cannot allocate ", bytes,
           " bytes of host memory");
    // A tile's rows lie on as many small pages. A refusal costs only speed.
    if (isLarge(bytes))
      madvise(data, wholeHugePages(bytes), MADV_HUGEPAGE);
    return data;
  }

  void free(void *data) noexcept override { std::free(data); }

  // malloc would keep the pages of a block that it cut from its heap.
  void freeToSystem(void *data, int64_t bytes) noexcept override {
    if (isLarge(bytes))
      madvise(data, wholeHugePages(bytes), MADV_DONTNEED);
    std::free(data);
  }

  void upload(void *to, const void *from, int64_t bytes, void *) override {
    std::memcpy(to, from, bytes);
  }

  void download(void *to, const void *from, int64_t bytes, void *) override {
    std::memcpy(to, from, bytes);
  }

  void synchronize(void *) override {}

  void parallelFor(int64_t items, int64_t group, RangeFunction function,
                   void *context) override {
    mublasLtExtParallelFor(items, group, function, context);
  }

  std::unique_ptr<Gemm> makeGemm(const GemmSpec &spec) override {
    return makeLibraryGemm(library, spec);
  }

private:
  Library library;
};

} // namespace
} // namespace mublasltrt

mublasltrt::Device *mublasltrt_backend_open(const char *target, int32_t index) {
  mublasltrt::require(index == 0, "it has only device 0, not ", index);
  return new mublasltrt::HostDevice(std::strcmp(target, "musa-sim") == 0);
}
