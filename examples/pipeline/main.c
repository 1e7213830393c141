/* Runs hidden.mlir and output.mlir on a stream of its own, and waits only for
 * the answer. Its argument, if any, is the device that `output` is given. */
#include <mublasltrt.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef ON_CUDA
#include <cuda_runtime.h>
#define GPU(name) cuda##name
#else
#include <musa_runtime.h>
#define GPU(name) musa##name
#endif

enum { ROWS = 4, INPUTS = 8, HIDDEN = 16, OUTPUTS = 4, BATCHES = 3 };

/* MLIR's descriptors of memrefs. */
typedef struct {
  float *allocated, *data;
  int64_t offset, sizes[2], strides[2];
} Matrix;
typedef struct {
  float *allocated, *data;
  int64_t offset, size, stride;
} Vector;
typedef struct {
  mublasltrt_status *allocated, *data;
  int64_t offset;
} Status;

/* The arguments from `status` and from `stream` on are the lowering's. */
void *_mlir_ciface_hidden(Matrix *input, Matrix *x, Matrix *w, Vector *b,
                          Matrix *h, void *token, Status *status);
void _mlir_ciface_output(Matrix *h, Matrix *w, Matrix *y, void *stream,
                         int32_t device, Status *status);

static void check(GPU(Error_t) error) {
  if (error == GPU(Success))
    return;
  fprintf(stderr, "error: %s\n", GPU(GetErrorString)(error));
  exit(EXIT_FAILURE);
}

/* What gpu.memcpy becomes. MLIR has a library of these functions for CUDA. */
void mgpuMemcpy(void *to, void *from, size_t bytes, void *stream) {
  check(GPU(MemcpyAsync)(to, from, bytes, GPU(MemcpyDefault), stream));
}

/* Small integers, so that every sum is exact. */
static float element(int index, int period) {
  return (float)(index % period - period / 2);
}

static Matrix on_host(int rows, int columns) {
  float *data;
  check(GPU(HostAlloc)((void **)&data, sizeof(float) * rows * columns, 0));
  return (Matrix){data, data, 0, {rows, columns}, {columns, 1}};
}

static Matrix on_device(int rows, int columns, int period) {
  Matrix matrix = on_host(rows, columns);
  float *values = matrix.data;
  const size_t bytes = sizeof(float) * rows * columns;
  for (int index = 0; index < rows * columns; ++index)
    values[index] = element(index, period);
  check(GPU(Malloc)((void **)&matrix.data, bytes));
  check(GPU(Memcpy)(matrix.data, values, bytes, GPU(MemcpyHostToDevice)));
  check(GPU(FreeHost)(values));
  matrix.allocated = matrix.data;
  return matrix;
}

static Vector bias(int size, int period) {
  float *data = on_device(1, size, period).data;
  return (Vector){data, data, 0, size, 1};
}

int main(int argc, char **argv) {
  const int device = argc > 1 ? atoi(argv[1]) : 0;
  Matrix input = on_host(ROWS, INPUTS), answer = on_host(ROWS, OUTPUTS);
  Matrix w1 = on_device(INPUTS, HIDDEN, 5), w2 = on_device(HIDDEN, OUTPUTS, 7);
  Vector b1 = bias(HIDDEN, 3);
  Matrix x = on_device(ROWS, INPUTS, 1), h = on_device(ROWS, HIDDEN, 1),
         y = on_device(ROWS, OUTPUTS, 1);
  GPU(Stream_t) stream;
  check(GPU(StreamCreate)(&stream));

  for (int batch = 0; batch < BATCHES; ++batch) {
    for (int index = 0; index < ROWS * INPUTS; ++index)
      input.data[index] = element(index + batch, 9);
    mublasltrt_status failure = MUBLASLTRT_OK;
    Status status = {&failure, &failure, 0};
    _mlir_ciface_hidden(&input, &x, &w1, &b1, &h, stream, &status);
    _mlir_ciface_output(&h, &w2, &y, stream, device, &status);
    mgpuMemcpy(answer.data, y.data, sizeof(float) * ROWS * OUTPUTS, stream);
    check(GPU(StreamSynchronize)(stream));
    if (failure) {
      printf("status %d: %s\n", failure, mublasltrt_last_error());
      return EXIT_FAILURE;
    }
    printf("batch %d:", batch);
    for (int index = 0; index < ROWS * OUTPUTS; ++index)
      printf(" %g", answer.data[index]);
    printf("\n");
  }
  check(GPU(StreamDestroy)(stream));
  return EXIT_SUCCESS;
}
