#include "arrays.h"

#include <algorithm>
#include <cstring>
#include <vector>

namespace mublaslt {
namespace {

struct ElementType {
  // These two are held for the life of the process.
  PyObject *object;
  PyArray_Descr *numpy; // Null until it is needed, unless NumPy has the type.
  int64_t bytes;
  int64_t dlpackCode;
};

std::vector<ElementType> elementTypes; // By the runtime's number.
std::vector<int32_t> byNumpyNumber;

void addNumpyNumber(size_t number, int32_t type) {
  if (number >= byNumpyNumber.size())
    byNumpyNumber.resize(number + 1, kUnknownType);
  byNumpyNumber[number] = type;
}

int32_t typeOf(PyArrayObject *array) {
  size_t number = PyArray_TYPE(array);
  auto known = [number] {
    return number < byNumpyNumber.size() ? byNumpyNumber[number] : kUnknownType;
  };
  if (known() == kUnknownType && number >= NPY_USERDEF)
    for (size_t type = 0; type < elementTypes.size(); ++type)
      numpyType(type);
  return known();
}

int32_t typeOf(const dlpack::Tensor &tensor) {
  for (size_t type = 0; type < elementTypes.size(); ++type)
    if (elementTypes[type].dlpackCode == tensor.typeCode &&
        elementTypes[type].bytes * 8 == tensor.bits && tensor.lanes == 1)
      return type;
  return kUnknownType;
}

bool isDescribable(const mublasltrt_array &view) {
  return view.type != kUnknownType && view.rank <= MUBLASLTRT_MAX_RANK;
}

bool isAddressable(const mublasltrt_array &view) {
  auto address = reinterpret_cast<uintptr_t>(view.data);
  return (address && address % elementBytes(view.type) == 0) ||
         elementCount(view) == 0;
}

/// CuPy divides a negative stride in bytes by the element's size as if it were
/// unsigned. No true stride overflows in bytes, and that one wraps back.
int64_t signedStride(int64_t stride, int64_t elementBytes) {
  int64_t bytes;
  return __builtin_mul_overflow(stride, elementBytes, &bytes)
             ? bytes / elementBytes
             : stride;
}

void copyLayout(const dlpack::Tensor &tensor, mublasltrt_array &view) {
  view.data = static_cast<char *>(tensor.data) + tensor.byteOffset;
  view.type = typeOf(tensor);
  view.rank = tensor.rank;
  if (view.rank > MUBLASLTRT_MAX_RANK)
    return;
  int64_t packed = 1;
  for (int32_t axis = view.rank - 1; axis >= 0; --axis) {
    view.sizes[axis] = tensor.sizes[axis];
    view.strides[axis] =
        tensor.strides ? signedStride(tensor.strides[axis], tensor.bits / 8)
                       : packed;
    packed *= tensor.sizes[axis];
  }
}

/// The capsule is left unconsumed, so dropping it releases the tensor.
const dlpack::Tensor &openCapsule(PyObject *capsule) {
  if (PyCapsule_IsValid(capsule, "dltensor"))
    return *static_cast<dlpack::Tensor *>(
        PyCapsule_GetPointer(capsule, "dltensor"));
  auto *versioned = static_cast<dlpack::VersionedTensor *>(
      PyCapsule_GetPointer(capsule, "dltensor_versioned"));
  if (!versioned)
    throw PythonError();
  if (versioned->major != dlpack::kMajorVersion)
    raiseError(PyExc_BufferError, "DLPack %u is newer than DLPack 1",
               versioned->major);
  return versioned->tensor;
}

Origin viewTensor(const Framework &framework, PyObject *object,
                  mublasltrt_array &view) {
  Origin origin;
  dlpack::Tensor tensor;
  if (!framework.exchange) {
    origin.capsule = call(framework.exportArray, object);
    tensor = openCapsule(origin.capsule.get());
  } else if (framework.exchange->view(object, &tensor) != 0) {
    throw PythonError();
  }
  origin.deviceType = tensor.deviceType;
  origin.device = tensor.device;
  copyLayout(tensor, view);
  return origin;
}

bool holdsLazyValues(const Framework &framework, PyObject *tensor,
                     int32_t type) {
  bool complex = type == MUBLASLTRT_C64 || type == MUBLASLTRT_C128;
  if (complex && framework.isConjugated &&
      isTrue(call(framework.isConjugated, tensor)))
    return true;
  return framework.isNegated && isTrue(call(framework.isNegated, tensor));
}

template <typename T> bool store(T value, int64_t &storage) {
  std::memcpy(&storage, &value, sizeof value);
  return true;
}

} // namespace

void setElementTypes(PyObject *types) {
  elementTypes.clear();
  forEach(types, [](PyObject *type) {
    int64_t bytes = toInteger(attribute(type, "itemsize").get());
    int64_t dlpackCode = toInteger(attribute(type, "dlpack_code").get());
    elementTypes.push_back({Py_NewRef(type), nullptr, bytes, dlpackCode});
    if (isTrue(attribute(type, "is_builtin")))
      numpyType(elementTypes.size() - 1);
  });
  // NumPy numbers `long` and `long long` apart, though they are one type.
  addNumpyNumber(NPY_LONGLONG, MUBLASLTRT_I64);
  addNumpyNumber(NPY_ULONGLONG, MUBLASLTRT_U64);
}

PyArray_Descr *numpyType(int32_t type) {
  ElementType &element = elementTypes[type];
  if (!element.numpy) {
    Ref dtype = attribute(element.object, "dtype");
    element.numpy = reinterpret_cast<PyArray_Descr *>(dtype.release());
    addNumpyNumber(element.numpy->type_num, type);
  }
  return element.numpy;
}

int64_t elementBytes(int32_t type) { return elementTypes[type].bytes; }

Framework::Framework(PyObject *object)
    : object(Ref::share(object)), exportArray(attribute(object, "export")),
      isNegated(attribute(object, "is_negated")),
      isConjugated(attribute(object, "is_conjugated")),
      stream(attribute(object, "stream")),
      allocator(attribute(object, "allocator")),
      finish(attribute(object, "finish")),
      lendsScratch(isTrue(attribute(object, "lends_scratch"))) {
  Ref capsule = attribute(object, "exchange");
  if (!capsule || !PyCapsule_IsValid(capsule.get(), "dlpack_exchange_api"))
    return;
  auto *table = static_cast<const dlpack::Exchange *>(
      PyCapsule_GetPointer(capsule.get(), "dlpack_exchange_api"));
  while (table && table->major != dlpack::kMajorVersion)
    table = table->older;
  if (table && table->view)
    exchange = table;
}

Origin readNumpy(PyArrayObject *array, mublasltrt_array &view) {
  Origin origin;
  view.type = typeOf(array);
  view.data = PyArray_DATA(array);
  view.rank = PyArray_NDIM(array);
  if (view.rank > MUBLASLTRT_MAX_RANK)
    return origin;
  int64_t bytes = view.type == kUnknownType ? 1 : elementBytes(view.type);
  bool wholeElements = true;
  for (int32_t axis = 0; axis < view.rank; ++axis) {
    int64_t stride = PyArray_STRIDE(array, axis);
    view.sizes[axis] = PyArray_DIM(array, axis);
    view.strides[axis] = stride / bytes;
    wholeElements &= stride % bytes == 0 || view.sizes[axis] <= 1;
  }
  origin.usable = isDescribable(view) && wholeElements &&
                  PyArray_ISNOTSWAPPED(array) && isAddressable(view);
  return origin;
}

Origin readTensor(const Framework &framework, PyObject *tensor,
                  mublasltrt_array &view) {
  Origin origin = viewTensor(framework, tensor, view);
  origin.usable = isDescribable(view) && isAddressable(view) &&
                  !holdsLazyValues(framework, tensor, view.type);
  return origin;
}

void *addressOf(const Framework &framework, PyObject *tensor) {
  mublasltrt_array view;
  viewTensor(framework, tensor, view);
  return view.data;
}

bool readNumber(PyObject *number, int32_t type, int64_t &storage,
                mublasltrt_array &view) {
  view.data = &storage;
  view.type = type;
  view.rank = 0;
  if (PyBool_Check(number))
    return type == MUBLASLTRT_BOOL && store(number == Py_True, storage);
  if (PyFloat_Check(number)) {
    double value = PyFloat_AS_DOUBLE(number);
    return (type == MUBLASLTRT_F64 && store(value, storage)) ||
           (type == MUBLASLTRT_F32 && store<float>(value, storage));
  }
  int overflow = 0;
  int64_t value = PyLong_AsLongLongAndOverflow(number, &overflow);
  if (overflow)
    return false;
  return (type == MUBLASLTRT_I64 && store(value, storage)) ||
         (type == MUBLASLTRT_I32 && value == static_cast<int32_t>(value) &&
          store<int32_t>(value, storage));
}

Ref tupleOf(const int64_t *values, int32_t rank) {
  if (rank > MUBLASLTRT_MAX_RANK)
    return Ref::share(Py_None);
  Ref tuple = Ref::take(PyTuple_New(rank));
  for (int32_t axis = 0; axis < rank; ++axis)
    PyTuple_SET_ITEM(tuple.get(), axis,
                     Ref::take(PyLong_FromLongLong(values[axis])).release());
  return tuple;
}

int64_t elementCount(const mublasltrt_array &view) {
  int64_t count = 1;
  for (int32_t axis = 0; axis < view.rank; ++axis)
    if (__builtin_mul_overflow(count, view.sizes[axis], &count))
      count = INT64_MAX;
  return count;
}

bool sameSizes(const mublasltrt_array &left, const mublasltrt_array &right) {
  return left.rank == right.rank &&
         std::equal(left.sizes, left.sizes + left.rank, right.sizes);
}

} // namespace mublaslt
