// Stands in for the vendor's offline compiler, on the test SDK's MTRTC.
#include "support/files.h"

#include <cstdio>
#include <mtrtc.h>

int main(int argc, char **argv) {
  std::string flags;
  for (int index = 1; index < argc - 2; ++index)
    flags += std::string(" ") + argv[index];
  if (flags != " -O2 --cuda-device-only --cuda-gpu-arch mp_22 -o")
    return std::puts("unknown flags"), 2;
  const std::string source = mublasltrt::readFile(argv[argc - 1]).value();
  const char *architecture = "--gpu-architecture=mp_22";
  mtrtcProgram program;
  mtrtcCreateProgram(&program, source.c_str(), "", 0, nullptr, nullptr);
  const bool failed = mtrtcCompileProgram(program, 1, &architecture);
  size_t size = 0;
  (failed ? mtrtcGetProgramLogSize : mtrtcGetFatBinSize)(program, &size);
  std::string output(size, '\0');
  (failed ? mtrtcGetProgramLog : mtrtcGetFatBin)(program, output.data());
  mtrtcDestroyProgram(&program);
  if (failed)
    return std::puts(output.c_str()), 1;
  return !mublasltrt::replaceFile(argv[argc - 2], output);
}
