// The extension module. native_call.pyi documents what it offers.
#define MUBLASLT_IMPORTS_NUMPY
#include "caller.h"
#include "exit.h"

#include <cstddef>
#include <new>

namespace mublaslt {
namespace {

struct Callable {
  PyObject base;
  vectorcallfunc vectorcall;
  Caller *caller;
};

/// Runs `body` at the border between Python and C++.
template <typename Body> PyObject *guarded(Body body) {
  PyObject *result = nullptr;
  enterCall();
  try {
    result = body().release();
  } catch (const PythonError &) {
  } catch (const std::bad_alloc &) {
    PyErr_NoMemory();
  }
  leaveCall();
  return result;
}

Caller &callerOf(PyObject *self) {
  Caller *caller = reinterpret_cast<Callable *>(self)->caller;
  if (!caller)
    raiseError(PyExc_TypeError, "the function is not bound to compiled code");
  return *caller;
}

PyObject *callEntry(PyObject *self, PyObject *const *arguments, size_t flags,
                    PyObject *keywords) {
  return guarded([&] {
    size_t count = PyVectorcall_NARGS(flags);
    if (!keywords || PyTuple_GET_SIZE(keywords) == 0)
      if (Ref results = callerOf(self).call(arguments, count))
        return results;
    Ref adapt = attribute(self, "_adapt");
    return Ref::take(
        PyObject_Vectorcall(adapt.get(), arguments, count, keywords));
  });
}

PyObject *callOn(PyObject *self, PyObject *arguments) {
  PyObject *framework, *values;
  int device;
  unsigned long long firstResult = 0;
  if (!PyArg_ParseTuple(arguments, "OiO!|K", &framework, &device, &PyTuple_Type,
                        &values, &firstResult))
    return nullptr;
  return guarded([&] {
    Ref results = callerOf(self).callOn(
        framework, device, PySequence_Fast_ITEMS(values),
        PyTuple_GET_SIZE(values), reinterpret_cast<void *>(firstResult));
    return results ? results : Ref::share(Py_NotImplemented);
  });
}

PyObject *bind(PyObject *self, PyObject *binding) {
  return guarded([&] {
    auto &callable = *reinterpret_cast<Callable *>(self);
    if (callable.caller)
      raiseError(PyExc_TypeError, "the function is already bound");
    callable.caller = new Caller(self, binding);
    return Ref::share(Py_None);
  });
}

PyObject *create(PyTypeObject *type, PyObject *, PyObject *) {
  PyObject *self = type->tp_alloc(type, 0);
  if (self)
    reinterpret_cast<Callable *>(self)->vectorcall = callEntry;
  return self;
}

void destroy(PyObject *self) {
  enterCall(); // Dropping an instance runs Python code.
  delete reinterpret_cast<Callable *>(self)->caller;
  leaveCall();
  Py_TYPE(self)->tp_free(self);
}

PyObject *describe(PyObject *, PyObject *arguments) {
  PyObject *framework, *array;
  if (!PyArg_ParseTuple(arguments, "OO", &framework, &array))
    return nullptr;
  return guarded([&] {
    mublasltrt_array view;
    Origin origin =
        PyArray_Check(array)
            ? readNumpy(reinterpret_cast<PyArrayObject *>(array), view)
            : readTensor(Framework(framework), array, view);
    Ref sizes = tupleOf(view.sizes, view.rank);
    Ref strides = tupleOf(view.strides, view.rank);
    return Ref::take(
        Py_BuildValue("iOiiONO", view.type, sizes.get(), origin.deviceType,
                      origin.device, origin.usable ? Py_True : Py_False,
                      PyLong_FromVoidPtr(view.data), strides.get()));
  });
}

PyObject *callBeforeExit(PyObject *, PyObject *const *arguments,
                         Py_ssize_t count) {
  return guarded([&] {
    if (count == 0)
      raiseError(PyExc_TypeError, "there is no function to call");
    return Ref::take(
        PyObject_Vectorcall(arguments[0], arguments + 1, count - 1, nullptr));
  });
}

/// A packed tensor that owns nothing.
struct BorrowedTensor {
  dlpack::Tensor tensor;
  void *context = nullptr;
  void *release = nullptr;
  std::vector<int64_t> sizes;
};

PyObject *borrowTensor(PyObject *, PyObject *arguments) {
  PyObject *address, *sizes;
  auto borrowed = std::make_unique<BorrowedTensor>();
  dlpack::Tensor &tensor = borrowed->tensor;
  if (!PyArg_ParseTuple(arguments, "OObbii", &address, &sizes, &tensor.typeCode,
                        &tensor.bits, &tensor.deviceType, &tensor.device))
    return nullptr;
  return guarded([&] {
    forEach(sizes, [&](PyObject *size) {
      borrowed->sizes.push_back(toInteger(size));
    });
    tensor.data = toAddress(address);
    tensor.lanes = 1;
    tensor.rank = borrowed->sizes.size();
    tensor.sizes = borrowed->sizes.data();
    Ref capsule =
        Ref::take(PyCapsule_New(borrowed.get(), "dltensor", [](PyObject *self) {
          delete static_cast<BorrowedTensor *>(
              PyCapsule_GetPointer(self, "dltensor"));
        }));
    borrowed.release();
    return capsule;
  });
}

PyObject *isWritable(PyObject *, PyObject *capsule) {
  constexpr const char *name = "dltensor_versioned";
  if (!PyCapsule_IsValid(capsule, name))
    return Py_NewRef(Py_True);
  const auto *versioned = static_cast<const dlpack::VersionedTensor *>(
      PyCapsule_GetPointer(capsule, name));
  return PyBool_FromLong(
      !(versioned->flags & (dlpack::kReadOnly | dlpack::kIsCopied)));
}

PyObject *lendToGraphs(PyObject *, PyObject *lends) {
  lendsToGraphs = lends == Py_True;
  Py_RETURN_NONE;
}

PyObject *setTypes(PyObject *, PyObject *types) {
  return guarded([&] {
    setElementTypes(types);
    return Ref::share(Py_None);
  });
}

PyMethodDef methods[] = {{"_bind", bind, METH_O, nullptr},
                         {"_call_on", callOn, METH_VARARGS, nullptr},
                         {}};

PyMethodDef functions[] = {
    {"borrow_tensor", borrowTensor, METH_VARARGS, nullptr},
    {"call_before_exit",
     reinterpret_cast<PyCFunction>(reinterpret_cast<void *>(callBeforeExit)),
     METH_FASTCALL, nullptr},
    {"describe", describe, METH_VARARGS, nullptr},
    {"is_writable", isWritable, METH_O, nullptr},
    {"lend_to_graphs", lendToGraphs, METH_O, nullptr},
    {"set_element_types", setTypes, METH_O, nullptr},
    {}};

PyTypeObject *callableType() {
  static PyTypeObject type{};
  Py_SET_REFCNT(&type, 1);
  type.tp_name = "mublaslt_mlir._native.call.Callable";
  type.tp_basicsize = sizeof(Callable);
  type.tp_flags =
      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_VECTORCALL;
  type.tp_vectorcall_offset = offsetof(Callable, vectorcall);
  type.tp_call = PyVectorcall_Call;
  type.tp_new = create;
  type.tp_dealloc = destroy;
  type.tp_methods = methods;
  return &type;
}

PyObject *createModule() {
  static PyModuleDef definition{};
  definition.m_base = PyModuleDef_HEAD_INIT;
  definition.m_name = "mublaslt_mlir._native.call";
  definition.m_size = -1;
  definition.m_methods = functions;
  return guarded([&] {
    Ref module = Ref::take(PyModule_Create(&definition));
    if (PyModule_AddType(module.get(), callableType()) != 0)
      throw PythonError();
    watchExit();
    return module;
  });
}

} // namespace
} // namespace mublaslt

PyMODINIT_FUNC PyInit_call() {
  import_array();
  return mublaslt::createModule();
}
