#include <mublas.h>

const char *mublasGetStatusString(mublasStatus_t status) {
  return mublasLtGetStatusString(status);
}
