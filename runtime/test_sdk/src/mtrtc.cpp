// The run-time compiler.
#include "compiler.h"

#include <cstring>
#include <filesystem>
#include <mtrtc.h>

using namespace test_sdk;

struct MTRTCprogram_st : Compiled {
  std::string source;
};

mtrtcResult mtrtcVersion(int *major, int *minor) {
  *major = 14, *minor = 0; // Its clang's, whatever the release.
  return MTRTC_SUCCESS;
}

mtrtcResult mtrtcCreateProgram(mtrtcProgram *program, const char *source,
                               const char *name, int headerCount,
                               const char *const *, const char *const *) {
  // Its one public client names a program so.
  if (!program || !source || headerCount || !name ||
      std::filesystem::path(name).extension() != ".mu")
    return MTRTC_ERROR_INVALID_INPUT;
  *program = new MTRTCprogram_st{{}, source};
  return MTRTC_SUCCESS;
}

mtrtcResult mtrtcDestroyProgram(mtrtcProgram *program) {
  delete *program;
  *program = nullptr;
  return MTRTC_SUCCESS;
}

mtrtcResult mtrtcCompileProgram(mtrtcProgram program, int optionCount,
                                const char *const *options) {
  // The real one is known to accept this option, and to reject the usual
  // others.
  Architecture wanted = architecture();
  for (int i = 0; i < optionCount; ++i) {
    const auto *named = architectureIn(options[i], "--gpu-architecture=");
    if (!named)
      return MTRTC_ERROR_INVALID_OPTION;
    wanted = *named;
  }
  if (hasWord("mtrtc-makes-bad-images"))
    wanted.number = 10;
  static_cast<Compiled &>(*program) =
      hasWord("mtrtc-fails") ? Compiled{"", "an internal error in MTRTC"}
                             : compile(program->source, wanted);
  return program->image.empty() ? MTRTC_ERROR_COMPILATION : MTRTC_SUCCESS;
}

mtrtcResult mtrtcGetProgramLogSize(mtrtcProgram program, size_t *bytes) {
  *bytes = program->log.size() + 1;
  return MTRTC_SUCCESS;
}

mtrtcResult mtrtcGetProgramLog(mtrtcProgram program, char *log) {
  std::memcpy(log, program->log.c_str(), program->log.size() + 1);
  return MTRTC_SUCCESS;
}

mtrtcResult mtrtcGetFatBinSize(mtrtcProgram program, size_t *bytes) {
  *bytes = program->image.size();
  return *bytes ? MTRTC_SUCCESS : MTRTC_ERROR_INVALID_INPUT;
}

mtrtcResult mtrtcGetFatBin(mtrtcProgram program, char *image) {
  program->image.copy(image, program->image.size());
  return MTRTC_SUCCESS;
}
