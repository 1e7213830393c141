from mublaslt_passes.kernels.algebra.nodes import Node


def expand(value: Node) -> Node:
    return value
