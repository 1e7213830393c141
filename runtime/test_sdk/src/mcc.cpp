// The offline compiler. Like clang 14, it takes an architecture only after "=".
#include "compiler.h"
#include "support/files.h"

#include <cstdio>

using namespace test_sdk;

int main(int argc, char **argv) {
  const Architecture *architecture = nullptr;
  std::string input, output;
  bool deviceOnly = false;
  for (int index = 1; index < argc; ++index) {
    const std::string word = argv[index];
    if (const auto *named = architectureIn(word, "--offload-arch="))
      architecture = named;
    else if (word == "--musa-device-only")
      deviceOnly = true;
    else if (word == "-o" && index + 1 < argc)
      output = argv[++index];
    else if (word[0] != '-')
      input = word;
    else if (word != "-mtgpu" && word != "-O2")
      return std::printf("mcc: unsupported option '%s'\n", word.c_str()), 2;
  }
  const auto source = mublasltrt::readFile(input);
  if (!architecture || !deviceOnly || !source || output.empty())
    return std::puts("mcc: this one compiles one file, for one device"), 2;
  const Compiled compiled = compile(*source, *architecture);
  std::fputs(compiled.log.c_str(), stdout);
  return compiled.image.empty() ||
         !mublasltrt::replaceFile(output, compiled.image);
}
