"""Replaces each generated product of a block by a launch, with its siblings and its neighbours."""

from __future__ import annotations

import contextlib
import dataclasses
from collections import defaultdict
from collections.abc import Sequence

from mlir import ir

from mublaslt_passes.ir.builder import shaped
from mublaslt_passes.ir.discardable import PRODUCT_STEP
from mublaslt_passes.kernels.algebra import scalars
from mublaslt_passes.kernels.algebra.nodes import ordered
from mublaslt_passes.kernels.kernel import words_for
from mublaslt_passes.kernels.launches import SizeBuilder, launch
from mublaslt_passes.kernels.library import Library
from mublaslt_passes.kernels.products.family import Family, Product, exists_before
from mublaslt_passes.kernels.products.inlining import Definitions
from mublaslt_passes.kernels.products.problem import Products
from mublaslt_passes.kernels.reading.values import Unsupported
from mublaslt_passes.kernels.tensors import MOST_WORDS, Tensor

_MOST_SIBLINGS = 4
_FURTHEST_SIBLING = 8  # In products.


def is_generated_product(op: ir.Operation) -> bool:
    return op.name == "linalg.generic" and PRODUCT_STEP in op.attributes


def launch_products(block: Definitions, library: Library) -> None:
    readers: dict[Tensor, list[Tensor]] = defaultdict(list)
    for tensor in block.defined:
        for source in tensor.sources:
            readers[source].append(tensor)
    pending = [Product(block, t) for t in block.defined if t.op and is_generated_product(t.op)]
    while pending:
        siblings = _siblings(pending)
        # Each attempt fuses less than the one before.
        attempts = [
            (siblings, readers, True),
            (siblings, readers, False),
            (siblings[:1], {}, False),
        ]
        for products, followers, fuses_before in attempts:
            with contextlib.suppress(Unsupported):
                _replace(block, Family(block, products, followers, fuses_before), library)
                break
        # If none succeeds, the sum is a reduction like any other.
        pending = [product for product in pending if product not in products]


def _siblings(pending: Sequence[Product]) -> list[Product]:
    first, *others = pending[: _FURTHEST_SIBLING + 1]
    left, layout = first.plain_left, first.layout

    def is_sibling(other: Product) -> bool:
        if (other.rows, other.depth) != (first.rows, first.depth) or other.plain_left is not left:
            return False
        if other.step != first.step:
            return False
        stored = [n.attr for n in ordered([other.weights]) if n.op == "buffer"]
        assert first.tensor.op is not None
        is_ready = all(exists_before(tensor.value, first.tensor.op) for tensor in stored)
        return is_ready and other.layout == layout

    return [first, *filter(is_sibling, others)][:_MOST_SIBLINGS]


def _replace(block: Definitions, family: Family, library: Library) -> None:
    """Changes nothing if it raises `Unsupported`."""
    products = family.describe()
    if family.outputs:
        _launch(products, family.step, family.anchor, library)
    block.stored.update(family.outputs)
    for tensor in family.replaced:
        assert tensor.op is not None
        tensor.op.erase()


def _launch(products: Products, step: str, anchor: ir.Operation, library: Library) -> None:
    buffers = [store.buffer for store in products.stores]
    known = words_for(products.roots, buffers)
    if len(known) > MOST_WORDS:
        raise Unsupported
    operands = {word: operand for operand, word in known.items()}
    products = products.mapped(lambda value: scalars.rewrite([value], known)[0])
    products = dataclasses.replace(products, words=tuple(operands))
    function = library.products_for(products, step)
    with ir.InsertionPoint(anchor), anchor.location:
        # A cast may have taken the sizes, which are all static, out of a type.
        outs = [
            shaped.empty_of(tensor.value.type, [size.attr for size in tensor.shape])
            for tensor in (buffer.attr for buffer in buffers)
        ]
        results = launch(function, operands, outs, SizeBuilder())
    for buffer, result in zip(buffers, results, strict=True):
        buffer.attr.value.replace_all_uses_with(result)
        buffer.attr.value = result
