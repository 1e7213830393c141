// Reads Python's arrays and numbers as the runtime's arrays, without a copy.
#pragma once

#include "python_api.h"

#include "dlpack.h"
#include "mublasltrt.h"

namespace mublaslt {

constexpr int32_t kUnknownType = -1;

/// Takes the table in value_types.py. Call it before anything else here.
void setElementTypes(PyObject *types);
/// The first use of a type from ml_dtypes imports that package.
PyArray_Descr *numpyType(int32_t type);
int64_t elementBytes(int32_t type);

/// The hooks of a `Framework` in frameworks.py, which documents them.
struct Framework {
  explicit Framework(PyObject *object);

  Ref object, exportArray, isNegated, isConjugated, stream, allocator, finish;
  bool lendsScratch;
  const dlpack::Exchange *exchange = nullptr;
};

/// What an array object says of itself, beyond its elements.
struct Origin {
  int32_t deviceType = dlpack::kCpu;
  int32_t device = 0;
  /// The view shows the right values at aligned addresses.
  bool usable = false;
  /// Keeps the memory alive, where the object itself may not.
  Ref capsule;

  bool onHost() const {
    return deviceType == dlpack::kCpu || deviceType == dlpack::kPinned;
  }
};

/// These fill in only the rank and type if the rank is too high.
Origin readNumpy(PyArrayObject *array, mublasltrt_array &view);
Origin readTensor(const Framework &framework, PyObject *tensor,
                  mublasltrt_array &view);

/// The address of a tensor that its framework has just made.
void *addressOf(const Framework &framework, PyObject *tensor);

/// Stores a Python number as `type`. False if it is not the simple case.
bool readNumber(PyObject *number, int32_t type, int64_t &storage,
                mublasltrt_array &view);

/// An array's sizes or strides, or None if its rank is too high.
Ref tupleOf(const int64_t *values, int32_t rank);
int64_t elementCount(const mublasltrt_array &view);
bool sameSizes(const mublasltrt_array &left, const mublasltrt_array &right);

} // namespace mublaslt
