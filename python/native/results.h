// Allocates a call's results and scratch memory from the framework of its
// arguments.
#pragma once

#include "arrays.h"

#include <vector>

namespace mublaslt {

/// Makes one framework's results for one function.
class ResultMaker {
public:
  ResultMaker(PyObject *framework, size_t resultCount)
      : framework(framework), recipes(resultCount + 1) {}

  /// The index after the last result's is for scratch memory.
  Ref make(size_t index, const mublasltrt_array &wanted, int32_t device);

  const Framework framework;

private:
  /// The framework's way to make the result that was last asked for.
  struct Recipe {
    Ref make;
    mublasltrt_array result;
    int32_t device;
  };
  std::vector<Recipe> recipes;
};

/// The results of one call. Without a maker they are NumPy arrays.
class Results {
public:
  /// A size of -1 in `declared` is known only when the call runs. With
  /// `firstData`, the first result is written there, and comes back as None.
  Results(const std::vector<mublasltrt_array> &declared, ResultMaker *maker,
          int32_t device, void *firstData);

  /// The runtime's callbacks, which run without the GIL. If one fails, a Python
  /// exception is set.
  static void *provide(void *self, int32_t index,
                       const mublasltrt_array *wanted);
  static void *lendScratch(void *self, int64_t bytes);

  /// What the Python call returns: None, the only result, or a tuple.
  Ref collect();

private:
  void allocate(size_t index, const mublasltrt_array &wanted);

  struct Slot {
    Ref object;
    void *data = nullptr;
  };
  const std::vector<mublasltrt_array> &declared;
  ResultMaker *maker;
  int32_t device;
  void *firstData;
  std::vector<Slot> slots;
  std::vector<Ref> scratch;
};

} // namespace mublaslt
