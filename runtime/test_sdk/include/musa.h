/* The test SDK's driver API, which mirrors CUDA's. It is not the vendor's. */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

typedef enum MUresult {
  MUSA_SUCCESS = 0,
  MUSA_ERROR_INVALID_VALUE = 61,
  MUSA_ERROR_INVALID_IMAGE = 62,
  MUSA_ERROR_NOT_FOUND = 63,
  MUSA_ERROR_ILLEGAL_ADDRESS = 64,
  MUSA_ERROR_MISALIGNED_ADDRESS = 65,
  MUSA_ERROR_INVALID_HANDLE = 66,
} MUresult;

typedef struct MUmod_st *MUmodule;
typedef struct MUfunc_st *MUfunction;
typedef struct MUstream_st *MUstream;

MUresult muGetErrorString(MUresult result, const char **text);
MUresult muModuleLoadData(MUmodule *module, const void *image);
MUresult muModuleLoadFatBinary(MUmodule *module, const void *image);
MUresult muModuleUnload(MUmodule module);
MUresult muModuleGetFunction(MUfunction *function, MUmodule module,
                             const char *name);
MUresult muLaunchKernel(MUfunction function, unsigned gridX, unsigned gridY,
                        unsigned gridZ, unsigned blockX, unsigned blockY,
                        unsigned blockZ, unsigned sharedBytes, MUstream stream,
                        void **parameters, void **extra);

#ifdef __cplusplus
}
#endif
