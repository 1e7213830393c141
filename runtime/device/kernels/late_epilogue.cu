// Adds a bias to an f64 matrix in place, and applies a ReLU.
#include "parameters.h"

using namespace mublasltrt;

extern "C" __global__ void
mublasltrt_epilogue_kernel(double *d, const double *bias,
                           const DeviceEpilogue shape) {
  constexpr int stripRows = epilogueKernelRowsPerThread;
  const i64 thread = blockIdx.x * epilogueKernelThreads + threadIdx.x;
  const i64 strips = (shape.rows + stripRows - 1) / stripRows;
  const i64 column = thread % shape.columns, strip = thread / shape.columns;
  const i64 entry = strip / strips, first = strip % strips * stripRows;
  if (entry >= shape.entries)
    return;
  d += entry * shape.entryStride + first * shape.rowStride + column;
  const double addend = bias ? bias[entry * shape.biasStride + column] : -0.0;
  double x[stripRows];
#pragma unroll
  for (int row = 0; row < stripRows; ++row)
    if (first + row < shape.rows)
      x[row] = d[row * shape.rowStride] + addend;
#pragma unroll
  for (int row = 0; row < stripRows; ++row)
    if (first + row < shape.rows)
      d[row * shape.rowStride] = shape.relu && x[row] <= 0.0 ? 0.0 : x[row];
}
