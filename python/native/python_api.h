// Python's and NumPy's C APIs, and an owning reference.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_1_23_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL mublaslt_numpy_api
#ifndef MUBLASLT_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include <utility>

namespace mublaslt {

/// Thrown when a Python exception is set. The module's entries catch it.
struct PythonError {};

template <typename... Values>
[[noreturn]] void raiseError(PyObject *type, const char *format,
                             Values... values) {
  PyErr_Format(type, format, values...);
  throw PythonError();
}

class Ref {
public:
  Ref() = default;
  Ref(const Ref &other) : object(Py_XNewRef(other.object)) {}
  Ref(Ref &&other) noexcept : object(other.release()) {}
  Ref &operator=(Ref other) noexcept {
    std::swap(object, other.object);
    return *this;
  }
  ~Ref() { Py_XDECREF(object); }

  /// Takes over the result of a C API function, and throws if it failed.
  static Ref take(PyObject *object) {
    if (!object)
      throw PythonError();
    return Ref(object);
  }
  static Ref share(PyObject *object) { return Ref(Py_NewRef(object)); }

  PyObject *get() const { return object; }
  PyObject *release() { return std::exchange(object, nullptr); }
  explicit operator bool() const { return object != nullptr; }

private:
  explicit Ref(PyObject *object) : object(object) {}
  PyObject *object = nullptr;
};

/// The attribute, or an empty reference if it is None.
inline Ref attribute(PyObject *object, const char *name) {
  Ref value = Ref::take(PyObject_GetAttrString(object, name));
  return value.get() == Py_None ? Ref() : value;
}

inline Ref call(const Ref &function, PyObject *argument) {
  return Ref::take(PyObject_CallOneArg(function.get(), argument));
}

inline long long toInteger(PyObject *object) {
  long long value = PyLong_AsLongLong(object);
  if (value == -1 && PyErr_Occurred())
    throw PythonError();
  return value;
}

inline void *toAddress(PyObject *object) {
  void *address = PyLong_AsVoidPtr(object);
  if (!address && PyErr_Occurred())
    throw PythonError();
  return address;
}

inline bool isTrue(const Ref &object) { return object.get() == Py_True; }

template <typename Visit> void forEach(PyObject *sequence, Visit visit) {
  Ref items = Ref::take(PySequence_Tuple(sequence));
  for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(items.get()); ++index)
    visit(PyTuple_GET_ITEM(items.get(), index));
}

} // namespace mublaslt
