"""PyTorch's OpInfo samples for the ops that the backend has rules or decompositions for."""

import dataclasses
import functools
import operator
import random
import re

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from mublaslt_mlir.frontends.pytorch.rules import RULES
from mublaslt_mlir.frontends.pytorch.rules.scatters import SCATTERS
from mublaslt_mlir.frontends.pytorch.tracing.decompositions import DECOMPOSED

DTYPES = torch.float32, torch.bfloat16, torch.int64, torch.bool, torch.uint8, torch.float8_e4m3fn

# The ops whose OpInfo has another name.
REACHED_THROUGH = {
    "batch_norm_legit_no_training": ["batch_norm"],
    "convolution": ["conv1d", "conv2d"],
    "embedding_dense": ["embedding"],
    "index": ["__getitem__"],
    "log_sigmoid": ["logsigmoid"],
    "max_pool2d_with_indices": ["max_pool2d"],
    "nll_loss2d": ["nll_loss"],
    "safe_softmax": ["torch.ops.aten._safe_softmax.default"],
    "to_copy": ["bfloat16", "bool", "byte", "float", "long"],
}
# PyTorch has no OpInfo for these on the CPU. test_torch_rules.py and test_torch_quantised.py have
# their tests.
WITHOUT_OPINFO = {
    *("_unsafe_view", "alias", "copy", "detach", "lift_fresh_copy", "unsafe_split_with_sizes"),
    *("__lshift__", "__rshift__", "_int_mm", "_scaled_mm", "_scaled_mm_v2", "_weight_int8pack_mm"),
    *("floor_divide", "fmod", "remainder"),  # No sample has a constant divisor.
}


def family(name):
    """What an op, its gradient and its function in torch.nn.functional have in common."""
    prefix, suffix = r"^_?(native_|fused_|unsafe_)?", r"(_kernel)?(_forward|_backward(_data)?)?$"
    plain = name.removeprefix("nn.functional.").replace(".", "_")
    return re.sub(f"{prefix}|{suffix}", "", plain)


# A region holds a scatter only where it updates state, which test_torch_state.py covers.
RULE_NAMES = {name.partition(".")[0] for name in RULES.keys() - SCATTERS} - WITHOUT_OPINFO
CLAIMED = RULE_NAMES | set(DECOMPOSED) | {"scaled_dot_product_attention"}
FAMILIES = sorted(set(map(family, CLAIMED)))
DIFFERENTIATED = {family(name) for name in CLAIMED if "_backward" in name}


@dataclasses.dataclass
class Sample:
    label: str
    op: object
    args: tuple
    kwargs: dict

    def __call__(self):
        return self.op(*self.args, **self.kwargs)

    @property
    def tensors(self):
        return [x for x in tree_leaves((self.args, self.kwargs)) if torch.is_tensor(x)]

    def mapped(self, change, note=""):
        def each(x):
            # A pytree would not keep a torch.Size.
            if isinstance(x, dict):
                return {key: each(value) for key, value in x.items()}
            if type(x) in (list, tuple):
                return type(x)(map(each, x))
            return change(x) if torch.is_tensor(x) else x

        return Sample(self.label + note, self.op, each(self.args), each(self.kwargs))

    def with_floats_as(self, dtype):
        return self.mapped(lambda x: x.detach().to(dtype) if x.is_floating_point() else x)

    def __str__(self):
        operands = tree_map_only(
            torch.Tensor,
            lambda x: f"{x.dtype}{list(x.shape)}{x.stride()}",
            (self.args, self.kwargs),
        )
        return f"{self.label} {operands}"


@functools.cache
def opinfos(name):
    from torch.testing._internal.common_methods_invocations import op_db

    names = set(map(family, REACHED_THROUGH.get(name, [name])))
    return [info for info in op_db if family(info.name) in names and info.supported_dtypes("cpu")]


def _sample(info, label, given):
    op = info.op
    # Dynamo cannot follow this wrapper. The tests set the seed themselves.
    if "wrapper_set_seed" in getattr(getattr(op, "__code__", None), "co_names", ()):
        op = operator.attrgetter(info.name)(torch)
    return Sample(f"{info.full_name} {label}", op, (given.input, *given.args), dict(given.kwargs))


def samples(info, dtype):
    """For a type that the op does not support, those of one that it does are converted."""
    source = next((each for each in (dtype, *DTYPES) if info.supports_dtype(each, "cpu")), None)
    given = info.sample_inputs("cpu", source) if source else ()
    found = [_sample(info, f"{dtype} #{n}", each) for n, each in enumerate(given)]
    if info.name.endswith("max_pool2d"):  # It has 1,440, for each combination of its settings.
        found = random.Random(str(dtype)).sample(found, 40)
    return [each.mapped(lambda x: x.to(dtype) if x.dtype == source else x) for each in found]


def error_inputs(info):
    given = info.error_inputs("cpu") if info.error_inputs_func else ()
    return [_sample(info, f"error #{n}", each.sample_input) for n, each in enumerate(given)]


def _reversed(x):
    return torch.empty_permuted(x.shape, list(range(x.ndim))[::-1], dtype=x.dtype)


def _channels_last(x):
    order = [0, *range(2, x.ndim), 1] if x.ndim > 2 else list(range(x.ndim))
    return torch.empty_permuted(x.shape, order, dtype=x.dtype)


def _with_gaps(x):
    return _reversed(x.new_empty(2, *x.shape))[1]


LAYOUTS = _reversed, _channels_last, _with_gaps


def _laid_out(sample, layout):
    def change(x):
        return layout(x).copy_(x) if x.layout == torch.strided else x

    return sample.mapped(change, f" {layout.__name__}")


def strided_variants(found, turn):
    """Each sample in one other layout; in all of them if there are few samples."""
    variants = []
    for n, sample in enumerate(found, turn):
        first = n % len(LAYOUTS)
        options = [_laid_out(sample, layout) for layout in LAYOUTS[first:] + LAYOUTS[:first]]
        strided = [each for each in options if not all(x.is_contiguous() for x in each.tensors)]
        variants += strided if len(found) < len(LAYOUTS) else strided[:1]
    return variants
