// Brings the verdicts of device kernels' checks back to the host.
#pragma once

#include "instance/instance.h"

namespace mublasltrt {

[[noreturn]] void failCheck(const Kernel &kernel, int32_t verdict);

// Kernels write their verdicts straight into host memory. The host waits for
// an event after the last kernel that has checks, not for the whole stream.
class KernelChecks {
public:
  // Allocates, so it comes before any capture of the runtime's own.
  void prepare(Gpu &gpu, size_t kernelCount);

  // Where the kernel stores its verdict, as the device addresses it.
  void *slot(int32_t kernel) const {
    return static_cast<int32_t *>(onDevice) + kernel;
  }

  // Notes that a kernel with checks has been queued.
  void launched(int32_t kernel);
  void *event() const { return done.get(); }

  // Waits for the event, if there are such kernels, and fails if a check did.
  void collect(Gpu &gpu, const std::vector<Kernel> &kernels);

  // The same for a user's graph, which may run many times. Its owner waits.
  void captured(int32_t kernel);
  // Has that graph record an event here, if the device can.
  void recordInGraph(Gpu &gpu, void *stream);
  void endCapturedCall() { lacksEvent |= awaitsEvent; }
  // False if those events do not cover all the captured checks.
  bool addEventsTo(std::vector<Handle> &events) const;
  bool anyCaptured() const { return !inGraph.empty(); }
  void collectCaptured(const std::vector<Kernel> &kernels);

  // In the order of their first launch in this call.
  std::vector<int32_t> pending;

private:
  void takeVerdicts(const std::vector<int32_t> &launched,
                    const std::vector<Kernel> &kernels);

  std::vector<int32_t> inGraph;
  // Each is recorded at one place in one graph.
  std::vector<Handle> graphEvents;
  bool awaitsEvent = false, lacksEvent = false;
  Handle verdicts, done;
  void *onDevice = nullptr;
};

} // namespace mublasltrt
