#include "compiler.h"

#include "kernel_abi.h"
#include "prelude_text.h"
#include "support/files.h"
#include "support/process.h"

#include <algorithm>
#include <cstring>
#include <cxxabi.h>
#include <elf.h>
#include <filesystem>
#include <fstream>
#include <map>

namespace test_sdk {
namespace {

// A line that exports each function declared __global__.
std::string exportsOf(const std::string &source) {
  std::string exports;
  for (size_t at = 0;
       (at = source.find("__global__", at)) != std::string::npos;) {
    std::string name;
    do {
      at = source.find('(', at + 1);
      if (at == std::string::npos)
        return exports;
      size_t start = source.find_last_of(" \n)", at) + 1;
      name = source.substr(start, at - start);
    } while (name == "__launch_bounds__" || name == "LAUNCH_BOUNDS");
    // A macro that pastes a name together is no declaration yet.
    if (name.find("##") == std::string::npos)
      exports += "TEST_SDK_EXPORT(" + name + ")\n";
  }
  return exports;
}

bool runCompiler(const std::string &source, const std::string &library,
                 const std::string &log) {
  // Like the real one, it has no standard headers.
  return mublasltrt::runProgram({TEST_SDK_COMPILER,
                                 "-std=c++17",
                                 "-Og",
                                 "-w",
                                 "-pipe",
                                 "-fPIC",
                                 "-shared",
                                 "-nostdinc",
                                 "-nostdlib",
                                 "-fno-exceptions",
                                 "-fno-strict-aliasing",
                                 "-fno-math-errno",
                                 "-fno-gnu-unique",
                                 "-fno-stack-protector",
                                 "-fsanitize=alignment",
                                 "-Wl,-Bsymbolic",
                                 source,
                                 "-o",
                                 library,
                                 "-lm",
                                 "-lgcc"},
                                log);
}

template <class T> T readAt(const std::string &bytes, size_t offset) {
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

// The function that a static variable belongs to; empty for any other symbol.
std::string ownerOf(const char *symbol) {
  if (std::strncmp(symbol, "_ZZ", 3))
    return "";
  char *text = abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr);
  const std::string name = text ? text : symbol;
  std::free(text);
  return name.substr(0, name.rfind("::"));
}

// The most that one function declares. Shared variables are static ones here.
size_t sharedBytesOf(const std::string &library) {
  const auto header = readAt<Elf64_Ehdr>(library, 0);
  const auto section = [&](size_t index) {
    return readAt<Elf64_Shdr>(library,
                              header.e_shoff + index * sizeof(Elf64_Shdr));
  };
  std::map<std::string, size_t> byOwner;
  size_t most = 0;
  for (size_t index = 0; index < header.e_shnum; ++index) {
    const Elf64_Shdr table = section(index);
    if (table.sh_type != SHT_SYMTAB)
      continue;
    const char *names = library.data() + section(table.sh_link).sh_offset;
    for (size_t at = 0; at < table.sh_size; at += sizeof(Elf64_Sym)) {
      const auto symbol = readAt<Elf64_Sym>(library, table.sh_offset + at);
      const std::string owner = ownerOf(names + symbol.st_name);
      if (!owner.empty() && symbol.st_shndx < header.e_shnum &&
          section(symbol.st_shndx).sh_type == SHT_NOBITS)
        most = std::max(most, byOwner[owner] += symbol.st_size);
    }
  }
  return most;
}

} // namespace

Compiled compile(const std::string &source, const Architecture &architecture) {
  std::error_code ignored;
  std::string folder =
      std::filesystem::temp_directory_path(ignored) / "mtrtc-XXXXXX";
  if (!mkdtemp(folder.data()))
    return {"", "cannot make a temporary folder"};
  const std::string input = folder + "/kernels.cpp",
                    library = folder + "/kernels.so", log = folder + "/log";
  std::ofstream(input) << "#define __MUSA_ARCH__ " << 10 * architecture.number
                       << "\nconstexpr int warpSize = " << architecture.warpSize
                       << ";\n"
                       << kPreludeText << "\n#line 1 \"kernels\"\n"
                       << source << "\n"
                       << exportsOf(source);
  const bool succeeded = runCompiler(input, library, log);
  Compiled compiled{"", mublasltrt::readFile(log).value_or("")};
  if (const auto bytes =
          succeeded ? mublasltrt::readFile(library) : std::nullopt) {
    ImageHeader header = {kImageFormat, bytes->size(), architecture.number,
                          static_cast<long long>(sharedBytesOf(*bytes))};
    compiled.image =
        std::string(reinterpret_cast<char *>(&header), sizeof header) + *bytes;
  }
  std::filesystem::remove_all(folder, ignored);
  return compiled;
}

const Architecture *architectureIn(const std::string &option,
                                   const std::string &prefix) {
  for (const Architecture &each : kArchitectures)
    if (option == prefix + each.name())
      return &each;
  return nullptr;
}

} // namespace test_sdk
