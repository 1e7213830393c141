/* The test SDK's run-time compiler, which mirrors NVRTC. It is not the
 * vendor's. */
#pragma once

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum mtrtcResult {
  MTRTC_SUCCESS = 0,
  MTRTC_ERROR_INVALID_INPUT = 81,
  MTRTC_ERROR_INVALID_OPTION = 82,
  MTRTC_ERROR_COMPILATION = 83,
} mtrtcResult;

typedef struct MTRTCprogram_st *mtrtcProgram;

mtrtcResult mtrtcVersion(int *major, int *minor);
mtrtcResult mtrtcCreateProgram(mtrtcProgram *program, const char *source,
                               const char *name, int headerCount,
                               const char *const *headers,
                               const char *const *headerNames);
mtrtcResult mtrtcDestroyProgram(mtrtcProgram *program);
mtrtcResult mtrtcCompileProgram(mtrtcProgram program, int optionCount,
                                const char *const *options);
mtrtcResult mtrtcGetProgramLogSize(mtrtcProgram program, size_t *bytes);
mtrtcResult mtrtcGetProgramLog(mtrtcProgram program, char *log);
mtrtcResult mtrtcGetFatBinSize(mtrtcProgram program, size_t *bytes);
mtrtcResult mtrtcGetFatBin(mtrtcProgram program, char *image);

#ifdef __cplusplus
}
#endif
