/* The part of muBLAS that a user of muBLASLt needs. It is not the vendor's. */
#pragma once

#include <mublasLt.h>

#ifdef __cplusplus
extern "C" {
#endif

const char *mublasGetStatusString(mublasStatus_t status);

#ifdef __cplusplus
}
#endif
