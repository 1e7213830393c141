// Calls one compiled entry with Python's objects.
#pragma once

#include "results.h"

#include <memory>
#include <optional>

namespace mublaslt {

/// Set while this thread captures a graph whose memory the framework keeps.
inline thread_local bool lendsToGraphs = false;

/// The state behind a Python `Callable`. Whatever is rare is left to that
/// object's methods, which native_call.pyi lists. Used with the GIL held.
class Caller {
public:
  Caller(PyObject *self, PyObject *binding);

  /// Runs the entry on arguments that need no conversion. If one does, returns
  /// an empty reference without having run anything.
  Ref call(PyObject *const *arguments, size_t count);

  /// The same, with results from `framework` (None for NumPy) on `device`.
  Ref callOn(PyObject *framework, int32_t device, PyObject *const *arguments,
             size_t count, void *firstResult);

private:
  struct Parameter {
    int32_t type;
    bool scalar;
  };

  /// The runtime knows a frozen argument by its address, so an instance serves
  /// only while no other data can have come to that address.
  struct Frozen {
    mublasltrt_array view;
    Ref object;
    Ref memoryWatch; // Tells if the object has given its memory up.
    /// For a Python number, which has an address only here.
    std::optional<int64_t> number;

    bool is(const mublasltrt_array &given,
            std::optional<int64_t> givenNumber) const;
  };

  /// A runtime instance, and the frozen arguments that it may have packed.
  struct Instance {
    Ref owner;
    mublasltrt_instance *handle;
    std::vector<Frozen> frozen;
  };

  struct Call;

  bool readArguments(PyObject *const *arguments, size_t count, Call &call);
  bool readArgument(size_t index, PyObject *argument, Call &call);
  Ref run(PyObject *const *arguments, Call &call);
  ResultMaker *makerOfType(PyTypeObject *type);
  ResultMaker *makerOfFramework(PyObject *framework);
  bool serves(const Instance &instance, const Call &call) const;
  std::shared_ptr<Instance> open(PyObject *const *arguments, const Call &call);
  std::shared_ptr<Instance> instanceFor(PyObject *const *arguments,
                                        const Call &call);
  [[noreturn]] void fail(mublasltrt_status status, const char *message,
                         const Call &call);

  PyObject *self; // Owns this.
  decltype(&mublasltrt_invoke_with_allocator) invoke;
  decltype(&mublasltrt_last_error) lastError;
  mublasltrt_entry entry;
  uint64_t deviceTypes = 0; // A bit per DLPack device type of the target.
  std::vector<Parameter> parameters;
  std::vector<size_t> frozen;
  std::vector<mublasltrt_array> results;

  std::vector<std::unique_ptr<ResultMaker>> makers;
  std::vector<std::pair<Ref, ResultMaker *>> makersByType;
  std::vector<std::shared_ptr<Instance>> instances; // By device.
};

} // namespace mublaslt
