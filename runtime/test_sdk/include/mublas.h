/* The part of muBLAS that a user of muBLASLt needs. It is not the vendor's. */
#ifndef TEST_SDK_MUBLAS_H
#define TEST_SDK_MUBLAS_H

#include <mublasLt.h>

#ifdef __cplusplus
extern "C" {
#endif

const char *mublasGetStatusString(mublasStatus_t status);

#ifdef __cplusplus
}
#endif

#endif /* TEST_SDK_MUBLAS_H */
