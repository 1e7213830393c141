/* Runs a model that mublaslt-compile made, with no Python and no MLIR.
 *
 *   run_model [model.safetensors] < inputs > results
 *
 * Both streams hold one array after another: its type and rank as int32, its
 * sizes as int64, and its elements in row-major order. A model with weights
 * in a file is called again for as long as there are inputs. */
#include "model.h"
#include "safetensors.h"

#include <stdlib.h>

/* Only a model from torch.export has weights in a file. */
#ifndef MODEL_WEIGHT_COUNT
#define MODEL_WEIGHT_COUNT 0
#define MODEL_WEIGHT_NAMES NULL
#endif

enum { input_count = MODEL_ARGUMENT_COUNT - MODEL_WEIGHT_COUNT };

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

static void check_file(const char *subject, const char *problem) {
  if (problem) {
    fprintf(stderr, "run_model: cannot read %s: %s\n", subject, problem);
    exit(1);
  }
}

static int64_t bytes_of(const mublasltrt_array *array) {
  int64_t bytes = element_bytes[array->type];
  for (int axis = 0; axis < array->rank; ++axis)
    require(array->sizes[axis] >= 0 &&
                !__builtin_mul_overflow(bytes, array->sizes[axis], &bytes),
            "bad size");
  return bytes;
}

static void read_bytes(FILE *from, void *to, size_t bytes) {
  require(fread(to, 1, bytes, from) == bytes,
          from == stdin ? "the input is cut off" : "the weights are cut off");
}

/* Reads an array, whose type and sizes are known, into the target's memory. */
static void read_elements(FILE *from, mublasltrt_array *array) {
  const int64_t bytes = bytes_of(array);
  int64_t stride = 1;
  for (int axis = array->rank - 1; axis >= 0; --axis) {
    array->strides[axis] = stride;
    stride *= array->sizes[axis];
  }
  void *elements = malloc((size_t)bytes + 1);
  require(elements != NULL, "out of memory");
  read_bytes(from, elements, bytes);
  array->data = mublasltrt_memory_allocate(MODEL_TARGET, 0, bytes);
  require(array->data != NULL, mublasltrt_last_error());
  check(mublasltrt_memory_upload(MODEL_TARGET, 0, array->data, elements, bytes,
                                 NULL));
  free(elements);
}

static void read_weights(const char *path, mublasltrt_array *weights) {
  static const char *const names[] = {MODEL_WEIGHT_NAMES};
  safetensors tensors;
  check_file(path, safetensors_open(&tensors, path));
  for (int index = 0; index < MODEL_WEIGHT_COUNT; ++index) {
    int64_t bytes;
    check_file(names[index], safetensors_seek(&tensors, names[index],
                                              &weights[index], &bytes));
    if (bytes != bytes_of(&weights[index]))
      check_file(names[index], "its bytes do not fit its shape");
    read_elements(tensors.file, &weights[index]);
  }
  safetensors_close(&tensors);
}

static void read_input(mublasltrt_array *array) {
  read_bytes(stdin, &array->type, sizeof array->type);
  read_bytes(stdin, &array->rank, sizeof array->rank);
  require(array->type >= 0 && array->type <= MUBLASLTRT_U64, "bad type");
  require(array->rank >= 0 && array->rank <= MUBLASLTRT_MAX_RANK, "bad rank");
  read_bytes(stdin, array->sizes, array->rank * sizeof *array->sizes);
  read_elements(stdin, array);
}

static void write_result(const mublasltrt_array *array) {
  const int64_t bytes = bytes_of(array);
  void *elements = malloc((size_t)bytes + 1);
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

static void free_arrays(const mublasltrt_array *arrays, int count) {
  for (int index = 0; index < count; ++index)
    check(mublasltrt_memory_free(MODEL_TARGET, 0, arrays[index].data));
}

int main(int argc, char **argv) {
  mublasltrt_instance *instance;
  check(mublasltrt_instance_create(&model_module, 0, &instance));

  mublasltrt_array arguments[MODEL_ARGUMENT_COUNT];
  mublasltrt_array results[MODEL_RESULT_COUNT];
  if (MODEL_WEIGHT_COUNT)
    read_weights(argc > 1 ? argv[1] : WEIGHTS_PATH, arguments + input_count);
  do {
    for (int index = 0; index < input_count; ++index)
      read_input(&arguments[index]);
    check(mublasltrt_invoke(instance, model_entry, arguments,
                            MODEL_ARGUMENT_COUNT, results, MODEL_RESULT_COUNT,
                            NULL));
    for (int index = 0; index < MODEL_RESULT_COUNT; ++index)
      write_result(&results[index]);
    free_arrays(results, MODEL_RESULT_COUNT);
    free_arrays(arguments, input_count);
  } while (MODEL_WEIGHT_COUNT && input_count &&
           ungetc(getchar(), stdin) != EOF);

  mublasltrt_instance_destroy(instance);
  free_arrays(arguments + input_count, MODEL_WEIGHT_COUNT);
  return 0;
}
