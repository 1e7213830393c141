"""The Python builders and op classes, against what the C++ parser and printer make of the IR."""

import inspect
from pathlib import Path

import pytest
from mlir import ir

from mublaslt_dialect import new_context, ops, register
from mublaslt_dialect.attributes import Emulation, Epilogue
from mublaslt_dialect.errors import CompileError
from mublaslt_dialect.remarks import emit_remark

KEYWORDS = [name for name in inspect.signature(ops.matmul).parameters if name not in ("loc", "ip")]


@pytest.fixture(autouse=True)
def context():
    with new_context() as context, ir.Location.unknown():
        yield context


def body(module):
    return module.body.operations[-1].regions[0].blocks[0]


def function_of(*types):
    arguments = ", ".join(f"%arg{index}: {type}" for index, type in enumerate(types))
    return ir.Module.parse(f"func.func @f({arguments}) {{ return }}")


def every_op(kind):
    module = ir.Module.parse(Path(__file__).with_name("roundtrip.mlir").read_text())
    blocks = [block for function in module.body for block in function.regions[0]]
    return module, [op for block in blocks for op in block if isinstance(op, kind)]


def assert_same(copy, op):
    assert copy.verify()
    assert list(copy.operands) == list(op.operands)
    assert [result.type for result in copy.results] == [result.type for result in op.results]
    assert {name: copy.attributes[name] for name in copy.attributes if name != "alpha"} == {
        name: op.attributes[name] for name in op.attributes if name != "alpha"
    }


def test_matmul_is_rebuilt_from_its_properties():
    _module, found = every_op(ops.MatmulOp)
    assert len(found) == 11
    for op in found:
        copy = ops.matmul(
            **{name: getattr(op, name) for name in KEYWORDS}, ip=ir.InsertionPoint(op)
        )
        assert_same(copy, op)
        assert copy.alpha == op.alpha


def test_launch_is_rebuilt_from_its_properties():
    _module, found = every_op(ops.LaunchOp)
    assert len(found) == 2
    for op in found:
        flags = {"reads_outs": op.reads_outs, "strided": op.strided, "checked": op.checked}
        arguments = (op.kernel, op.items, op.group, op.inputs, op.outputs)
        assert_same(ops.launch(*arguments, **flags, ip=ir.InsertionPoint(op)), op)


def test_operand_names_are_those_of_the_syntax():
    _module, found = every_op(ops.MatmulOp)
    seen = set()
    for op in found:
        for name, value in op.named_operands.items():
            keyword = {"a": "ins", "d": "outs"}.get(name, name)
            assert name == "b" or f" {keyword}({value.get_name()}" in str(op)
            seen.add(name)
    assert seen == set(ops.matmul_op.OPERANDS)


def test_defaults_leave_no_attribute():
    module = function_of("tensor<5x7xf32>", "tensor<7x11xf32>", "tensor<5x11xf32>")
    with ir.InsertionPoint.at_block_begin(body(module)):
        op = ops.matmul(*body(module).arguments, alpha=1, permute_a=(0, 1), epilogue=Epilogue())
    assert list(op.attributes) == ["operandSegmentSizes"]
    assert (op.alpha, op.c, op.compute, op.emulation, op.permute_a) == (None,) * 5
    assert (op.fill_mode, op.scale_a_mode, op.epilogue) == ("full", "scalar", Epilogue())
    assert op.named_results == {"d": op.result}


@pytest.mark.parametrize("beta", [0, -2.5, 3j, 1 + 2j])
def test_constant_factor(beta):
    module = function_of("memref<4x4xcomplex<f32>>", "memref<4xcomplex<f32>>")
    x, bias = body(module).arguments
    op = ops.matmul(
        x, x, x, c=x, beta=beta, bias=bias, ip=ir.InsertionPoint.at_block_begin(x.owner)
    )
    assert op.verify()
    assert op.beta == beta
    assert op.epilogue == Epilogue(bias=True)


def test_an_operand_of_the_wrong_kind_is_not_dropped():
    module = function_of("memref<4x4xf32>")
    (x,) = body(module).arguments
    with pytest.raises(TypeError, match="bias is a float, but must be an MLIR value"):
        ops.matmul(x, x, x, bias=0.5)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (Epilogue(), "epilogue<>"),
        (Epilogue(bias=True, activation="gelu_tanh", aux=True), "epilogue<bias, gelu_tanh, aux>"),
        (Epilogue(activation="drelu", bias_grad="bias_grad"), "epilogue<drelu, bias_grad>"),
        (Emulation("bf16x9", "performant"), "emulation<kind = bf16x9, strategy = performant>"),
        (
            Emulation("fixed_point", mantissa_bit_offset=-4, special_values="none"),
            "emulation<kind = fixed_point, special_values = none, mantissa_bit_offset = -4>",
        ),
    ],
)
def test_attribute_round_trip(value, text):
    attribute = value.to_attribute()
    assert str(attribute) == f"#mublaslt.{text}"
    assert type(value).from_attribute(attribute) == value


def test_emulation_as_a_pass_option():
    emulation = Emulation("fixed_point", "eager", "fixed", 39)
    assert " " not in str(emulation)
    assert Emulation.parse(str(emulation)) == emulation
    assert Emulation.parse("bf16x9, strategy = eager") == Emulation("bf16x9", "eager")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Epilogue(activation="gelu"), "activation is 'gelu', but must be one of relu"),
        (lambda: Epilogue(aux=True).to_attribute(), "aux needs relu, gelu_erf or gelu_tanh"),
        (lambda: Epilogue.from_attribute(ir.UnitAttr.get()), "must be a #mublaslt.epilogue"),
        (lambda: Emulation("tf32"), "kind is 'tf32', but must be one of bf16x9, fixed_point"),
        (lambda: Emulation("bf16x9", max_mantissa_bits=8), "mantissa settings need fixed_point"),
        (lambda: Emulation("fixed_point", max_mantissa_bits=-1), "is -1, but must be an integer"),
        (lambda: Emulation.parse("fixed_point,max_mantissa_bits=x"), "is 'x', but must be an"),
        (lambda: Emulation.parse("strategy=eager"), "kind is None"),
        (lambda: Emulation.parse("bf16x9,speed=1"), "key is 'speed'"),
        (lambda: Emulation.parse("bf16x9,fixed_point"), "gives kind twice"),
    ],
)
def test_invalid_attribute(make, message):
    with pytest.raises(CompileError, match=message):
        make()


def test_registering_twice_in_a_context_of_the_user():
    with ir.Context() as context:
        assert not context.is_registered_operation("mublaslt.matmul")
        register(context)
        register(context)
        assert context.is_registered_operation("mublaslt.matmul")


def test_remark_reaches_a_handler(context):
    seen = []

    def handle(diagnostic):
        seen.append((diagnostic.severity, str(diagnostic.location), diagnostic.message))
        return True

    with context.attach_diagnostic_handler(handle):
        emit_remark(ir.Location.file("model.py", 3, 4), "fusé")
    assert seen == [(ir.DiagnosticSeverity.REMARK, 'loc("model.py":3:4)', "fusé")]


def test_structured_products():
    module = function_of("tensor<5x5xf64>", "tensor<5x7xf64>", "tensor<7xf64>")
    a, b, diagonal = body(module).arguments
    ip = ir.InsertionPoint.at_block_begin(body(module))
    solve = ops.trsm(a, b, b, alpha=2, upper=True, ip=ip)
    product = ops.symm(a, b, b, c=solve.result, beta=solve.alpha, ip=ip)
    scaled = ops.dgmm(diagonal, b, product.result, right=True, ip=ip)
    assert module.operation.verify()
    assert "arith.constant 2.0" in str(solve.alpha.owner)
    assert (solve.a, solve.d, solve.upper, solve.transpose) == (a, b, True, False)
    assert product.alpha is None
    assert (product.c, product.beta) == (solve.result, solve.alpha)
    assert (scaled.a, scaled.d, scaled.right) == (diagonal, product.result, True)


@pytest.mark.parametrize("builder", [ops.matmul, ops.trsm, ops.symm, ops.dgmm])
@pytest.mark.parametrize("keyword", ["transposed", "alpha_imag", "alpha_constant"])
def test_an_unknown_keyword_is_not_dropped(builder, keyword):
    module = function_of("memref<4x4xf32>")
    (x,) = body(module).arguments
    with pytest.raises(TypeError, match=f"unexpected keyword argument '{keyword}'"):
        builder(x, x, x, **{keyword: 1})


def test_properties_are_plain_python_values():
    module = function_of("memref<4x4xf32>")
    (x,) = body(module).arguments
    settings = {
        "alpha": 2.0,
        "transpose_a": True,
        "transpose_b": False,
        "permute_a": (1, 0),
        "compute": "f32_pedantic",
        "sm_count_target": 7,
    }
    op = ops.matmul(x, x, x, **settings, ip=ir.InsertionPoint.at_block_begin(x.owner))
    for name, value in settings.items():
        assert (getattr(op, name), type(getattr(op, name))) == (value, type(value))
    with pytest.raises(AttributeError):
        op.transpose_a = False
