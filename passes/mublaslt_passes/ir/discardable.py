"""The attributes that our passes put on other dialects' ops, to tell later passes something."""

from __future__ import annotations

from typing import NamedTuple


class Declaration(NamedTuple):
    name: str
    owner: str
    meaning: str
    is_temporary: bool
    """Whether it is gone once the module has been lowered."""


DECLARED: list[Declaration] = []


def _declare(name: str, owner: str, meaning: str, is_temporary: bool = True) -> str:
    DECLARED.append(Declaration(f"mublaslt.{name}", owner, meaning, is_temporary))
    return DECLARED[-1].name


SKIP = _declare(
    "skip",
    "linalg op, or an op around it",
    "You set this unit attribute. The op is neither converted nor absorbed into a call.",
    False,
)
STREAM = _declare("stream", "argument", "You set it on the `!llvm.ptr` for `stream=argument`.")
DEVICE = _declare("device", "argument", "You set it on the `i32` for `device=argument`.")
STATUS = _declare("status", "argument", "You set it on the `memref<i32>` for `status`.")
TARGET = _declare("target", "module or function", "The target that it was converted for.", False)
CAPABILITIES = _declare(
    "capabilities", "module", "The library's features that the matmuls rely on.", False
)
FROZEN = _declare("frozen", "argument", "The argument's data never changes.", False)
IN_PLACE = _declare(
    "in_place",
    "argument",
    "The argument is updated where it lies. On a tensor, a number names the result that is its "
    "new value.",
    False,
)
ENTRY = _declare(
    "entry",
    "function",
    "The function gets an entry point. `written` lists the memref arguments that it writes, "
    "`placed` the results that it computes in the caller's memory, `in_place` the arguments that "
    "are updated where they lie, and `tied` the result that each of those is, or -1. `sole` says "
    "that nothing else is exported.",
)
REPORT = _declare("report", "module", "The report's records, while passes can still amend them.")
ORIGIN = _declare("origin", "product", "Its number in the source, which inlined copies share.")
RECORDS = _declare(
    "records", "`mublaslt.matmul`", "The numbers of the records that it answers for."
)
ALLOW_TF32 = _declare(
    "allow_tf32",
    "product or `mublaslt.attention`",
    "A boolean that overrides whether `numerics` lets it round f32 operands to TF32.",
)
PRODUCT_STEP = _declare(
    "product_step",
    "`mublaslt.attention`, or the `linalg.generic` of a product of few rows",
    "How its kernel multiplies: `narrow` or `wide` vectors on the CPU, and `scalar` or `matrix` "
    "instructions on a device. With `few_queries`, a device's threads share the keys. A product "
    "of few rows names its type too, as `matrix_f16` or `matrix_bf16`.",
)
K_INNERMOST = _declare(
    "k_innermost", "`mublaslt.matmul`", "The library needs K innermost, so the runtime checks."
)
SKIPS_OUTSIDE = _declare(
    "skips_outside",
    "`tensor.scatter`, or `tensor.extract` in a `linalg.generic`",
    "An index out of range touches no memory. A scatter then writes nothing, and is no error. A "
    "read has an undefined value, and need not fail.",
)
EARLY = _declare("early", "`linalg.generic`", "It checks indices, and must not run any later.")
PADDED_SIZE = _declare(
    "padded_size", "`mublaslt.matmul`", "From what size the runtime pads, if the profile says."
)
KERNEL = _declare("kernel", "function", "The function is a generated kernel.")
SOURCE = _declare("source", "kernel", "Its C source, for a device.")
CHECKS = _declare("checks", "kernel", "The message of each check that it can fail.")
KERNEL_PRELUDE = _declare("kernel_prelude", "module", "C source that all device kernels share.")
MAY_OVERWRITE = _declare(
    "may_overwrite", "`mublaslt.launch`", "The inputs whose memory the result may take."
)
MODULE_FLAGS = _declare(
    "module_flags", "module", "The flags of `mublasltrt_module`, for a module with entry points."
)
ONLY_DISPATCHES = _declare(
    "only_dispatches", "function", "It only works out sizes and views, and calls the runtime."
)
SUPPORT = _declare("support", "function", "It fills in the runtime's structures for one call.")
FALLIBLE = _declare("fallible", "`func.call`", "The call's status may be a failure afterwards.")
