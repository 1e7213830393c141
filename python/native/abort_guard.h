// Survives a failed assertion in MLIR's parser and verifiers.
#pragma once

#include "python_api.h"

namespace mublaslt {

/// Calls a function written in C. If it aborts while it holds the GIL, the
/// result is empty, and whatever it was working on must never be touched again.
Ref callUnlessItAborts(PyObject *function, PyObject *arguments,
                       PyObject *keywords);

} // namespace mublaslt
