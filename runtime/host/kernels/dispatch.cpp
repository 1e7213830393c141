#include "kernels/kernels.h"

#include <cstdlib>
#include <strings.h>

namespace mublaslt::host {

extern const Kernels portableKernels, avx2Kernels, avx512Kernels;

static const Kernels &choose() {
#ifdef __x86_64__
  // oneDNN's limit holds for our kernels too, so one switch gives an older CPU.
  const char *limit = std::getenv("ONEDNN_MAX_CPU_ISA");
  auto limitedTo = [&](const char *name) {
    return limit && !strcasecmp(limit, name);
  };
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      limitedTo("SSE41") || limitedTo("AVX"))
    return portableKernels;
  bool wide =
      __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
  wide = wide && !limitedTo("AVX2") && !limitedTo("AVX2_VNNI");
  return wide && agree(avx512Kernels, avx2Kernels) ? avx512Kernels
                                                   : avx2Kernels;
#else
  return portableKernels;
#endif
}

const Kernels &kernels() {
  static const Kernels &chosen = choose();
  return chosen;
}

} // namespace mublaslt::host
