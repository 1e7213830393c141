#include "results.h"

#include "exit.h"

#include <algorithm>

namespace mublaslt {
namespace {

constexpr int64_t kCacheLine = 64;
constexpr int64_t kAlignFromBytes = 16384;

/// An empty tensor may have no address, which the runtime takes for a failure.
alignas(256) char nowhere;

PyArrayObject *asArray(const Ref &array) {
  return reinterpret_cast<PyArrayObject *>(array.get());
}

Ref newNumpyArray(const mublasltrt_array &wanted, void *data) {
  PyArray_Descr *type = numpyType(wanted.type);
  Py_INCREF(type);
  return Ref::take(PyArray_NewFromDescr(&PyArray_Type, type, wanted.rank,
                                        wanted.sizes, nullptr, data,
                                        data ? NPY_ARRAY_CARRAY : 0, nullptr));
}

/// NumPy aligns to 16 bytes, at which every wide store splits a cache line.
Ref newAlignedNumpyArray(const mublasltrt_array &wanted) {
  npy_intp bytes;
  if (__builtin_mul_overflow(elementCount(wanted), elementBytes(wanted.type),
                             &bytes) ||
      bytes < kAlignFromBytes ||
      __builtin_add_overflow(bytes, kCacheLine, &bytes))
    return newNumpyArray(wanted, nullptr);
  Ref storage = Ref::take(PyArray_SimpleNew(1, &bytes, NPY_UINT8));
  char *start = PyArray_BYTES(asArray(storage));
  start += -reinterpret_cast<uintptr_t>(start) % kCacheLine;
  Ref array = newNumpyArray(wanted, start);
  if (PyArray_SetBaseObject(asArray(array), storage.release()) != 0)
    throw PythonError();
  return array;
}

bool isStatic(const mublasltrt_array &result) {
  return std::none_of(result.sizes, result.sizes + result.rank,
                      [](int64_t size) { return size < 0; });
}

/// Null, with a Python exception set, if this or an earlier allocation failed.
template <typename Allocate> void *allocateWithGil(Allocate allocate) {
  void *data = nullptr;
  stopIfAbandoned();
  PyGILState_STATE state = PyGILState_Ensure();
  try {
    if (!PyErr_Occurred())
      data = allocate();
  } catch (const PythonError &) {
  } catch (const std::bad_alloc &) {
    PyErr_NoMemory();
  }
  PyGILState_Release(state);
  return data;
}

} // namespace

Ref ResultMaker::make(size_t index, const mublasltrt_array &wanted,
                      int32_t device) {
  Recipe &recipe = recipes[index];
  // A copy, since another thread may replace the recipe while Python runs.
  Ref make = recipe.make;
  if (!make || recipe.device != device || !sameSizes(recipe.result, wanted)) {
    Ref sizes = tupleOf(wanted.sizes, wanted.rank);
    make = Ref::take(PyObject_CallFunction(framework.allocator.get(), "Oii",
                                           sizes.get(), wanted.type, device));
    recipe.result = wanted;
    recipe.device = device;
    recipe.make = make;
  }
  return Ref::take(PyObject_CallNoArgs(make.get()));
}

Results::Results(const std::vector<mublasltrt_array> &declared,
                 ResultMaker *maker, int32_t device, void *firstData)
    : declared(declared), maker(maker), device(device), firstData(firstData),
      slots(declared.size()) {
  // Made now, these spare the call from taking the GIL again.
  for (size_t index = 0; index < declared.size(); ++index)
    if (isStatic(declared[index]))
      allocate(index, declared[index]);
}

void Results::allocate(size_t index, const mublasltrt_array &wanted) {
  Slot &slot = slots[index];
  if (index == 0 && firstData) {
    slot.object = Ref::share(Py_None);
    slot.data = firstData;
  } else if (maker && maker->framework.allocator) {
    slot.object = maker->make(index, wanted, device);
    slot.data = addressOf(maker->framework, slot.object.get());
  } else {
    slot.object = newAlignedNumpyArray(wanted);
    slot.data = PyArray_DATA(asArray(slot.object));
  }
  if (!slot.data && elementCount(wanted) == 0)
    slot.data = &nowhere;
}

void *Results::provide(void *self, int32_t index,
                       const mublasltrt_array *wanted) {
  auto &results = *static_cast<Results *>(self);
  if (index < 0 || static_cast<size_t>(index) >= results.slots.size())
    return nullptr;
  const mublasltrt_array &declared = results.declared[index];
  if (sameSizes(declared, *wanted))
    return results.slots[index].data;

  mublasltrt_array sized = *wanted;
  sized.type = declared.type; // The runtime need not know an integer's sign.
  return allocateWithGil([&] {
    results.allocate(index, sized);
    return results.slots[index].data;
  });
}

void *Results::lendScratch(void *self, int64_t bytes) {
  auto &results = *static_cast<Results *>(self);
  const mublasltrt_array wanted{nullptr, MUBLASLTRT_U8, 1, {bytes}, {1}};
  return allocateWithGil([&] {
    ResultMaker &maker = *results.maker;
    const Ref &block = results.scratch.emplace_back(
        maker.make(results.slots.size(), wanted, results.device));
    return addressOf(maker.framework, block.get());
  });
}

Ref Results::collect() {
  for (Slot &slot : slots)
    if (!slot.object)
      raiseError(PyExc_SystemError, "the entry left a result unset");
  bool needsFinish = maker && maker->framework.finish;
  if (slots.size() == 1 && !needsFinish)
    return std::move(slots[0].object);

  Ref all = Ref::take(PyTuple_New(slots.size()));
  for (size_t index = 0; index < slots.size(); ++index)
    PyTuple_SET_ITEM(all.get(), index, slots[index].object.release());
  if (needsFinish)
    all = Ref::take(PyObject_CallFunction(maker->framework.finish.get(), "Oi",
                                          all.get(), device));
  if (slots.size() == 1)
    return Ref::take(PySequence_GetItem(all.get(), 0));
  return slots.empty() ? Ref::share(Py_None) : all;
}

} // namespace mublaslt
