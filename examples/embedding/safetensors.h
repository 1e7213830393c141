/* Finds tensors in a safetensors file: the length of a JSON header as eight
 * bytes, that header, and then the tensors' bytes. */
#ifndef SAFETENSORS_H
#define SAFETENSORS_H

#include <mublasltrt.h>
#include <stdio.h>

typedef struct {
  FILE *file;
  char *header;
  int64_t data_start;
} safetensors;

/* Each of these returns NULL, or else what is wrong. */
const char *safetensors_open(safetensors *tensors, const char *path);

/* Fills in the type, rank and sizes, and moves `file` to the tensor's bytes.
 * The name must be one that JSON does not escape, as mublaslt-compile's are. */
const char *safetensors_seek(safetensors *tensors, const char *name,
                             mublasltrt_array *array, int64_t *bytes);

void safetensors_close(safetensors *tensors);

#endif
