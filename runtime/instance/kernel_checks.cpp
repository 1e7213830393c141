#include "instance/kernel_checks.h"

#include <algorithm>

namespace mublasltrt {

void failCheck(const Kernel &kernel, int32_t verdict) {
  if (verdict > 0 && size_t(verdict) <= kernel.checks.size())
    fail(MUBLASLTRT_CHECK_FAILED, kernel.checks[verdict - 1]);
  fail(MUBLASLTRT_CHECK_FAILED, "a check failed in kernel ", kernel.name);
}

void KernelChecks::prepare(Gpu &gpu, size_t kernelCount) {
  if (verdicts)
    return;
  done = gpu.createEvent(/*timed=*/false);
  verdicts = gpu.allocateShared(kernelCount * sizeof(int32_t), onDevice);
  std::fill_n(static_cast<int32_t *>(verdicts.get()), kernelCount, 0);
}

void KernelChecks::launched(int32_t kernel) {
  if (std::find(pending.begin(), pending.end(), kernel) == pending.end())
    pending.push_back(kernel);
}

void KernelChecks::collect(Gpu &gpu, const std::vector<Kernel> &kernels) {
  if (pending.empty())
    return;
  gpu.wait(done.get());
  volatile int32_t *slots = static_cast<int32_t *>(verdicts.get());
  int32_t failed = 0, verdict = 0;
  for (const int32_t kernel : pending) {
    if (verdict == 0) {
      failed = kernel;
      verdict = slots[kernel];
    }
    slots[kernel] = 0;
  }
  pending.clear();
  if (verdict)
    failCheck(kernels[failed], verdict);
}

} // namespace mublasltrt
