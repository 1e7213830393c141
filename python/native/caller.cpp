#include "caller.h"

#include "exit.h"

#include <algorithm>

namespace mublaslt {
namespace {

template <typename Function>
Function functionAt(PyObject *binding, const char *name) {
  return reinterpret_cast<Function>(toAddress(attribute(binding, name).get()));
}

int32_t elementTypeOf(PyObject *valueType) {
  Ref element = attribute(valueType, "element");
  return toInteger(attribute(element.get(), "code").get());
}

mublasltrt_array declaredResult(PyObject *valueType) {
  mublasltrt_array result{};
  result.type = elementTypeOf(valueType);
  forEach(attribute(valueType, "shape").get(), [&](PyObject *size) {
    if (result.rank < MUBLASLTRT_MAX_RANK)
      result.sizes[result.rank++] = size == Py_None ? -1 : toInteger(size);
  });
  return result;
}

bool sameView(const mublasltrt_array &left, const mublasltrt_array &right) {
  return left.data == right.data && sameSizes(left, right) &&
         std::equal(left.strides, left.strides + left.rank, right.strides);
}

/// Drops an ordinary exception, and lets one such as KeyboardInterrupt pass.
void dismissError() {
  if (!PyErr_ExceptionMatches(PyExc_Exception))
    throw PythonError();
  PyErr_Clear();
}

} // namespace

struct Caller::Call {
  Call(size_t argumentCount, size_t resultCount)
      : views(new mublasltrt_array[argumentCount + resultCount]) {}

  /// The bits of an argument that is a Python number.
  std::optional<int64_t> numberAt(size_t index) const {
    if (numbers && views[index].data == &numbers[index])
      return numbers[index];
    return std::nullopt;
  }

  std::unique_ptr<mublasltrt_array[]> views; // The arguments', then results'.
  std::unique_ptr<int64_t[]> numbers;
  std::vector<Ref> capsules; // By argument, once there is one.
  ResultMaker *maker = nullptr;
  int32_t device = -1;
  bool mayMixFrameworks = false;
  void *firstResult = nullptr; // The caller's own memory for it.
};

Caller::Caller(PyObject *self, PyObject *binding)
    : self(self), invoke(functionAt<decltype(invoke)>(binding, "invoke")),
      lastError(functionAt<decltype(lastError)>(binding, "last_error")),
      entry(functionAt<mublasltrt_entry>(binding, "entry")) {
  forEach(attribute(binding, "device_types").get(), [&](PyObject *type) {
    deviceTypes |= uint64_t(1) << toInteger(type);
  });
  forEach(attribute(binding, "parameters").get(), [&](PyObject *type) {
    parameters.push_back(
        {elementTypeOf(type), isTrue(attribute(type, "is_scalar"))});
  });
  forEach(attribute(binding, "frozen").get(),
          [&](PyObject *index) { frozen.push_back(toInteger(index)); });
  forEach(attribute(binding, "results").get(),
          [&](PyObject *type) { results.push_back(declaredResult(type)); });
}

Ref Caller::call(PyObject *const *arguments, size_t count) {
  Call call(count, results.size());
  bool hostTarget = deviceTypes >> dlpack::kCpu & 1;
  call.mayMixFrameworks = hostTarget; // There are no streams to order.
  if (hostTarget)
    call.device = 0;
  if (!readArguments(arguments, count, call) || call.device < 0)
    return Ref();
  return run(arguments, call);
}

Ref Caller::callOn(PyObject *framework, int32_t device,
                   PyObject *const *arguments, size_t count,
                   void *firstResult) {
  Call call(count, results.size());
  call.firstResult = firstResult;
  call.mayMixFrameworks = true;
  call.device = device;
  if (!readArguments(arguments, count, call))
    return Ref();
  call.maker = makerOfFramework(framework);
  return run(arguments, call);
}

bool Caller::readArguments(PyObject *const *arguments, size_t count,
                           Call &call) {
  if (count != parameters.size())
    return false;
  try {
    for (size_t index = 0; index < count; ++index)
      if (!readArgument(index, arguments[index], call))
        return false;
  } catch (const PythonError &) {
    dismissError(); // The slow path meets it again and names the argument.
    return false;
  }
  return true;
}

bool Caller::readArgument(size_t index, PyObject *argument, Call &call) {
  const Parameter &parameter = parameters[index];
  mublasltrt_array &view = call.views[index];
  ResultMaker *maker = nullptr;
  Origin origin;
  if (PyArray_CheckExact(argument)) {
    origin = readNumpy(reinterpret_cast<PyArrayObject *>(argument), view);
  } else if (PyFloat_CheckExact(argument) || PyLong_Check(argument)) {
    if (!call.numbers)
      call.numbers.reset(new int64_t[parameters.size()]());
    origin.usable =
        readNumber(argument, parameter.type, call.numbers[index], view);
  } else if ((maker = makerOfType(Py_TYPE(argument)))) {
    origin = readTensor(maker->framework, argument, view);
  }
  if (!origin.usable)
    return false;
  if (origin.capsule) {
    call.capsules.resize(parameters.size());
    call.capsules[index] = std::move(origin.capsule);
  }
  if (parameter.scalar)
    return origin.onHost();

  if (static_cast<uint32_t>(origin.deviceType) >= 64 ||
      !(deviceTypes >> origin.deviceType & 1))
    return false;
  if (call.device < 0)
    call.device = origin.device;
  if (!call.maker)
    call.maker = maker;
  return (origin.onHost() || origin.device == call.device) &&
         (call.mayMixFrameworks || maker == call.maker);
}

Ref Caller::run(PyObject *const *arguments, Call &call) {
  std::shared_ptr<Instance> instance = instanceFor(arguments, call);
  for (size_t at = 0; at < frozen.size(); ++at)
    if (std::optional<int64_t> &number = instance->frozen[at].number)
      call.views[frozen[at]].data = &*number;
  mublasltrt_call_options options{};
  if (call.maker && call.maker->framework.stream) {
    Ref device = Ref::take(PyLong_FromLong(call.device));
    options.stream = toAddress(
        mublaslt::call(call.maker->framework.stream, device.get()).get());
  }
  std::optional<Results> made;
  try {
    made.emplace(results, call.maker, call.device, call.firstResult);
  } catch (const PythonError &) {
    fail(MUBLASLTRT_OUT_OF_MEMORY, "cannot allocate a result", call);
  }
  options.allocate_result = Results::provide;
  options.user = &*made;
  const bool borrows = call.maker && call.maker->framework.lendsScratch;

  mublasltrt_array *views = call.views.get();
  PyThreadState *thread = PyEval_SaveThread();
  mublasltrt_status status =
      invoke(instance->handle, entry, views, parameters.size(),
             views + parameters.size(), results.size(), &options,
             borrows ? Results::lendScratch : nullptr, lendsToGraphs);
  stopIfAbandoned();
  PyEval_RestoreThread(thread);
  if (status != MUBLASLTRT_OK)
    fail(status, lastError(), call);
  return made->collect();
}

ResultMaker *Caller::makerOfType(PyTypeObject *type) {
  auto *object = reinterpret_cast<PyObject *>(type);
  for (const auto &[known, maker] : makersByType)
    if (known.get() == object)
      return maker;
  Ref framework =
      Ref::take(PyObject_CallMethod(self, "_framework_of", "(O)", object));
  ResultMaker *maker = makerOfFramework(framework.get());
  makersByType.emplace_back(Ref::share(object), maker);
  return maker;
}

ResultMaker *Caller::makerOfFramework(PyObject *framework) {
  if (framework == Py_None)
    return nullptr;
  for (const auto &maker : makers)
    if (maker->framework.object.get() == framework)
      return maker.get();
  auto maker = std::make_unique<ResultMaker>(framework, results.size());
  return makers.emplace_back(std::move(maker)).get();
}

bool Caller::Frozen::is(const mublasltrt_array &given,
                        std::optional<int64_t> givenNumber) const {
  if (number || givenNumber)
    return number == givenNumber;
  if (!sameView(given, view))
    return false;
  // Even a NumPy array can move, as `resize` makes it.
  if (PyArray_CheckExact(object.get()))
    return PyArray_DATA(reinterpret_cast<PyArrayObject *>(object.get())) ==
           view.data;
  return !memoryWatch ||
         !isTrue(Ref::take(PyObject_CallNoArgs(memoryWatch.get())));
}

bool Caller::serves(const Instance &instance, const Call &call) const {
  for (size_t at = 0; at < frozen.size(); ++at)
    if (!instance.frozen[at].is(call.views[frozen[at]],
                                call.numberAt(frozen[at])))
      return false;
  return true;
}

std::shared_ptr<Caller::Instance> Caller::open(PyObject *const *arguments,
                                               const Call &call) {
  auto instance = std::make_shared<Instance>();
  Ref memoryOwners = Ref::take(PyList_New(0));
  const auto keep = [&](PyObject *owner) {
    if (PyList_Append(memoryOwners.get(), owner) != 0)
      throw PythonError();
  };
  for (size_t index : frozen) {
    Ref watch = Ref::take(
        PyObject_CallMethod(self, "_watch_memory", "(O)", arguments[index]));
    if (watch.get() == Py_None)
      watch = Ref();
    keep(arguments[index]);
    // The capsule may be the only owner, as of a copy that was made for it. A
    // framework that can be watched stays free to take its memory back.
    if (!watch && !call.capsules.empty() && call.capsules[index])
      keep(call.capsules[index].get());
    instance->frozen.push_back({call.views[index], Ref::share(arguments[index]),
                                std::move(watch), call.numberAt(index)});
  }
  instance->owner = Ref::take(PyObject_CallMethod(
      self, "_open", "iO", call.device, memoryOwners.get()));
  instance->handle = static_cast<mublasltrt_instance *>(
      toAddress(attribute(instance->owner.get(), "handle").get()));
  return instance;
}

std::shared_ptr<Caller::Instance>
Caller::instanceFor(PyObject *const *arguments, const Call &call) {
  size_t device = call.device;
  // A copy, since a watch runs Python code, and so lets other threads in.
  std::shared_ptr<Instance> last =
      device < instances.size() ? instances[device] : nullptr;
  if (last && serves(*last, call))
    return last;

  std::shared_ptr<Instance> instance = open(arguments, call);
  if (device >= instances.size())
    instances.resize(device + 1);
  // The old one is dropped last, since that runs Python code.
  std::shared_ptr<Instance> old = std::exchange(instances[device], instance);
  return instance;
}

/// Raises the status's error, caused by the Python exception if one is set.
void Caller::fail(mublasltrt_status status, const char *message,
                  const Call &call) {
  PyObject *type, *cause, *traceback;
  PyErr_Fetch(&type, &cause, &traceback);
  PyErr_NormalizeException(&type, &cause, &traceback);
  Py_XDECREF(type);
  Py_XDECREF(traceback);
  Ref reason = cause ? Ref::take(cause) : Ref::share(Py_None);
  PyObject *framework =
      call.maker ? call.maker->framework.object.get() : Py_None;
  Ref::take(PyObject_CallMethod(self, "_fail", "iyOO", status, message,
                                reason.get(), framework));
  raiseError(PyExc_SystemError, "%s", message);
}

} // namespace mublaslt
