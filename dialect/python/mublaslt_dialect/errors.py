"""The errors that every layer raises."""


class Error(Exception):
    """Base of every error that mublaslt-mlir raises."""


class CompileError(Error):
    """The source or an option is invalid, or the target cannot run the program."""


class TargetError(Error):
    """The target is unknown, or is not available on this machine."""


class ArgumentError(Error):
    """A call's arguments do not fit the compiled function."""


class ExecutionError(Error):
    """A call failed: a check in the program, the library, or an allocation."""


def explain(error: Exception) -> str:
    """One line for any exception that stopped the compiler."""
    if isinstance(error, Error):
        return str(error)
    if isinstance(error, MemoryError):
        return "the compiler ran out of memory"
    if isinstance(error, RecursionError):
        return "the program nests too deeply, and overflows the compiler's stack"
    # Any name or string of the program may hold such bytes, and the bindings then say only this.
    if "str_from_cstr_and_size(): conversion error" in str(error):
        return "the program has a name or a string that is not UTF-8"
    return f"internal error, which is a bug in mublaslt-mlir: {type(error).__name__}: {error}"
