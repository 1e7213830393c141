/* Runs a model that mublaslt-compile made, with no Python and no MLIR.
 *
 *   run_model < arguments > results
 *
 * Both streams hold one array after another: its type and rank as int32, its
 * sizes as int64, and its elements in row-major order. */
#include "model.h"

#include <stdio.h>
#include <stdlib.h>

/* In the order of the MUBLASLTRT_ types. */
static const int element_bytes[] = {4, 8, 2, 2, 1, 1, 1, 8, 16,
                                    1, 1, 2, 4, 8, 1, 2, 4, 8};

static void require(int holds, const char *message) {
  if (!holds) {
    fprintf(stderr, "run_model: %s\n", message);
    exit(1);
  }
}

static void check(mublasltrt_status status) {
  require(status == MUBLASLTRT_OK, mublasltrt_last_error());
}

static int64_t bytes_of(const mublasltrt_array *array) {
  int64_t bytes = element_bytes[array->type];
  for (int axis = 0; axis < array->rank; ++axis)
    bytes *= array->sizes[axis];
  return bytes;
}

static void read_bytes(void *to, size_t bytes) {
  require(fread(to, 1, bytes, stdin) == bytes, "the input is cut off");
}

static void read_argument(mublasltrt_array *array) {
  read_bytes(&array->type, sizeof array->type);
  read_bytes(&array->rank, sizeof array->rank);
  require(array->type >= 0 && array->type <= MUBLASLTRT_U64, "bad type");
  require(array->rank >= 0 && array->rank <= MUBLASLTRT_MAX_RANK, "bad rank");
  read_bytes(array->sizes, array->rank * sizeof *array->sizes);
  int64_t stride = 1;
  for (int axis = array->rank - 1; axis >= 0; --axis) {
    array->strides[axis] = stride;
    stride *= array->sizes[axis];
  }
  const int64_t bytes = bytes_of(array);
  void *elements = malloc(bytes + 1);
  require(elements != NULL, "out of memory");
  read_bytes(elements, bytes);
  array->data = mublasltrt_memory_allocate(MODEL_TARGET, 0, bytes);
  require(array->data != NULL, mublasltrt_last_error());
  check(mublasltrt_memory_upload(MODEL_TARGET, 0, array->data, elements, bytes,
                                 NULL));
  free(elements);
}

static void write_result(const mublasltrt_array *array) {
  const int64_t bytes = bytes_of(array);
  void *elements = malloc(bytes + 1);
  require(elements != NULL, "out of memory");
  check(mublasltrt_memory_download(MODEL_TARGET, 0, elements, array->data,
                                   bytes, NULL));
  fwrite(&array->type, sizeof array->type, 1, stdout);
  fwrite(&array->rank, sizeof array->rank, 1, stdout);
  fwrite(array->sizes, sizeof *array->sizes, array->rank, stdout);
  fwrite(elements, 1, bytes, stdout);
  require(fflush(stdout) == 0 && !ferror(stdout), "cannot write a result");
  free(elements);
}

int main(void) {
  mublasltrt_instance *instance;
  check(mublasltrt_instance_create(&model_module, 0, &instance));

  mublasltrt_array arguments[MODEL_ARGUMENT_COUNT];
  mublasltrt_array results[MODEL_RESULT_COUNT];
  for (int index = 0; index < MODEL_ARGUMENT_COUNT; ++index)
    read_argument(&arguments[index]);
  check(mublasltrt_invoke(instance, model_entry, arguments,
                          MODEL_ARGUMENT_COUNT, results, MODEL_RESULT_COUNT,
                          NULL));

  for (int index = 0; index < MODEL_RESULT_COUNT; ++index) {
    write_result(&results[index]);
    check(mublasltrt_memory_free(MODEL_TARGET, 0, results[index].data));
  }
  for (int index = 0; index < MODEL_ARGUMENT_COUNT; ++index)
    check(mublasltrt_memory_free(MODEL_TARGET, 0, arguments[index].data));
  mublasltrt_instance_destroy(instance);
  return 0;
}
