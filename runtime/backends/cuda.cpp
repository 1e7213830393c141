// What is particular to the `cuda` back end.
#include "backends/vendor.h"

namespace mublasltrt {
namespace {

std::unique_ptr<Compiler> findCompiler(int major, int minor) {
  constexpr int release = CUDART_VERSION / 1000;
  return openRunTimeCompiler(
      {concat("libnvrtc.so.", release)}, "nvrtc", "CUBIN",
      {concat("--gpu-architecture=sm_", major, minor), "--std=c++17"});
}

} // namespace

const Vendor vendor = {"cuBLASLt",
                       {GeluForms::TanhOnly, /*handlePerStream=*/false,
                        /*workspaceLimit=*/32 << 20},
                       /*dropsBatchedEpilogues=*/false,
                       /*takesPointerTables=*/true,
                       /*isSlowOnOneRow=*/true,
                       /*isSlowOnF64Epilogues=*/true,
                       "libcuda.so",
                       "cu",
                       findCompiler};

} // namespace mublasltrt
