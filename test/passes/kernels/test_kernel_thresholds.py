"""Both sides of each threshold in docs/kernels.md, on small integers, so that a lost term shows."""

import re

import numpy as np
import pytest
from kernel_programs import Program

import mublaslt_mlir as ml


def integers(*shape, dtype=np.float32):
    """None is zero, and every sum of them here is exact in f32."""
    return np.random.default_rng(shape).integers(1, 8, shape).astype(dtype)


def around(*limits):
    return [limit + step for limit in limits for step in (-1, 0, 1)]


def total(program, x, axis):
    return program.reduce("arith.addf", 3.0, x.data.sum(axis, keepdims=True) + 3, x, [axis])


def centred(program, x):
    """Two sweeps along each row, which share a slow value."""
    roots = program.apply("math.sqrt", x.data, program.apply("arith.mulf", x.data**2, x, x))
    sums = total(program, roots, 1)
    return program.apply("arith.subf", roots.data - sums.data, roots, sums)


def check_static(target, shapes, compute):
    program = Program()
    results = [compute(program, program.argument(integers(*shape))) for shape in shapes]
    program.check(results, target)


def check_dynamic(target, shapes, compute):
    """One compile serves every shape. An axis of the first is static only if it is 1."""
    function = None
    for shape in shapes:
        program = Program(dynamic=True)
        x = program.argument(integers(*shape))
        result = compute(program, x)
        function = function or ml.compile(program.source([result]), target=target)
        np.testing.assert_array_equal(function(x.data), result.data, err_msg=str(shape))


def row_sums(program, x):
    return total(program, x, 1)


def column_sums(program, x):
    return total(program, x, 0)


def squares(program, x):
    return program.apply("arith.mulf", x.data**2, x, x)


def transposed(program, x):
    return program.transpose(x, [1, 0])


def test_vectors_and_blocks_of_a_static_row(target):
    lengths = [2, 3, *around(8, 16, 32), 528, 529, 1024, 1056, 1536, 1568, 2048, 2052]
    check_static(target, [(3, length) for length in lengths], row_sums)


def test_static_rows_that_are_summed_in_pieces(target):
    shapes = [(2, length) for length in around(1 << 17)] + [(31, 1 << 17), (32, 1 << 17)]
    check_static(target, shapes, row_sums)


def test_static_columns_that_are_summed_in_blocks_or_pieces(target):
    heights = [*around(32, 48, 256), 1023, 1024, 4095, 4096, 4097]
    shapes = [(height, 5) for height in heights] + [(3, width) for width in around(32)]
    check_static(target, shapes, column_sums)


def test_columns_too_many_to_be_summed_in_pieces(target):
    program, results = Program(), []
    for shape in [(256, 65535), (256, 65536), (2, (1 << 18) - 4), (2, 1 << 18)]:
        x = program.argument(integers(*shape, dtype=np.int8) | 1)
        results.append(program.reduce("arith.addi", 0, x.data.sum(0, np.int8), x, [0]))
    program.check(results, target)


@pytest.mark.parametrize("rows", [1, 9])
def test_dynamic_rows(target, rows):
    lengths = [*around(16, 64, 256, 512, 1024, 8192), 68, 260, 1028, 1, 0]
    check_dynamic(target, [(rows, length) for length in lengths], row_sums)


def test_dynamic_columns(target):
    shapes = [(height, 5) for height in around(16, 64, 1024, 2048)] + [(1, 5), (0, 5)]
    check_dynamic(target, shapes + [(70, width) for width in around(32, 64)], column_sums)


def test_values_kept_between_static_sweeps(target):
    shapes = [(rows, 24) for rows in around(8)] + [(9, 128), (9, 129), (3, 512), (3, 513)]
    check_static(target, shapes + [(2, n) for n in (16384, 16385, 16388)], centred)


def test_values_kept_between_dynamic_sweeps(target):
    check_dynamic(target, [(3, length) for length in around(16, 256, 16384)], centred)


def test_teams_of_threads_for_few_and_many_rows(target):
    check_static(target, [(8191, 64), (8192, 64)], row_sums)
    for rows in (128, 129):
        program = Program(dynamic=True)
        x = program.argument(integers(rows, 1100))
        x.type = f"tensor<{rows}x?xf32>"
        program.check([row_sums(program, x)], target)


@pytest.mark.parametrize("columns", [128, 4096])
def test_more_kept_values_than_the_stack_or_the_registers_hold(target, columns):
    program = Program()
    x = program.argument(integers(9, columns))
    powers = [x]
    for _ in range(17):
        powers.append(program.apply("arith.addf", powers[-1].data + x.data, powers[-1], x))
    first = powers[0]
    for power in powers[1:]:
        first = program.apply("arith.maximumf", power.data, first, power)
    result = total(program, first, 1)
    for power in powers[::-1]:
        result = program.apply("arith.subf", power.data - result.data, power, result)
    program.check([result], target)


@pytest.mark.parametrize("check", [check_static, check_dynamic])
def test_tiles_of_a_map(target, check):
    check(target, [(2, half) for half in around(2048, 4096)] + [(3, 1365), (5, 40_001)], squares)


@pytest.mark.parametrize("check", [check_static, check_dynamic])
def test_tiles_of_a_transposition(target, check):
    shapes = list(zip(around(4, 8, 64), around(32, 8, 32), strict=True))
    check(target, shapes, transposed)


@pytest.mark.parametrize("run", [7, 8, 16, 24, 32, 33])
def test_rows_in_runs_that_a_vector_may_straddle(target, run):
    program = Program()
    x = program.argument(integers(3, 6 * run))
    data = x.data + (np.arange(6 * run) // run).astype(np.float32)
    body = f"""
        %column = linalg.index 1 : index
        %run = arith.constant {run} : index
        %quotient = arith.divui %column, %run : index
        %whole = arith.index_cast %quotient : index to i32
        %number = arith.sitofp %whole : i32 to f32
        %r = arith.addf %a, %number : f32"""
    program.check([program.map(body, data, x)], target)


def test_more_transposed_operands_than_are_staged(target):
    program, results = Program(), []
    for count in (4, 5):
        turned = [transposed(program, program.argument(integers(70, 35) + n)) for n in range(count)]
        result = turned[0]
        for term in turned[1:]:
            result = program.apply("arith.addf", result.data + term.data, result, term)
        results.append(result)
    program.check(results, target)


def test_joins_of_few_and_many_pieces(target):
    program, results = Program(), []
    pieces = [program.argument(integers(2, length)) for length in range(1, 10)]
    for some in (pieces[:8], pieces):
        names, types = (", ".join(getattr(p, part) for p in some) for part in ("name", "type"))
        joined = np.concatenate([piece.data for piece in some], 1)
        results.append(program.op(joined, f"tensor.concat dim(1) {names} : ({types}) -> TYPE"))
    program.check(results, target)


def test_lists_and_insertions_of_few_and_many_pieces(target):
    program, results = Program(), []
    piece = program.argument(integers(2))
    scalars = [program.emit(f"arith.constant {n}.0 : f32") for n in range(9)]
    for count in (8, 9):
        text = f"tensor.from_elements {', '.join(scalars[:count])} : TYPE"
        results.append(squares(program, program.op(np.arange(count, dtype=np.float32), text)))
        whole = squares(program, program.argument(integers(30)))
        for start in range(0, 3 * count, 3):
            data = np.concatenate([whole.data[:start], piece.data, whole.data[start + 2 :]])
            place = f"{whole.name}[{start}] [2] [1] : {piece.type} into TYPE"
            whole = program.op(data, f"tensor.insert_slice {piece.name} into {place}")
        results.append(whole)
    program.check(results, target)


def test_tensors_that_are_computed_again_or_stored(target):
    program, results = Program(), []

    def multiple(x, additions):
        value = x
        for _ in range(additions):
            value = program.apply("arith.addf", value.data + x.data, value, x)
        return value

    for additions, places in ((6, 2), (7, 2), (1, 4), (1, 5)):
        whole = multiple(program.argument(integers(40)), additions)
        result = program.argument(integers(32))
        for start in range(places):
            text = f"tensor.extract_slice {whole.name}[{start}] [32] [1] : {whole.type} to TYPE"
            window = program.op(whole.data[start : start + 32], text)
            result = program.apply("arith.addf", result.data + window.data, result, window)
        results.append(result)
    for rows in (128, 129):
        row, x = multiple(program.argument(integers(32)), 8), program.argument(integers(rows, 32))
        results.append(program.apply("arith.addf", row.data + x.data, row, x))
    program.check(results, target)


@pytest.mark.parametrize("count", [61, 62])
def test_an_op_with_as_many_inputs_as_a_kernel_takes(count):
    program = Program()
    ins = [program.argument(integers(5) + n) for n in range(count)]
    sums = [f"%s{n} = arith.addf %s{n - 1}, %e{n} : f32" for n in range(1, count)]
    body = "\n".join(["%s0 = math.absf %e0 : f32", *sums, f"linalg.yield %s{count - 1} : f32"])
    names, types = (", ".join(getattr(x, part) for x in ins) for part in ("name", "type"))
    arguments = ", ".join(f"%e{n}: f32" for n in range(count + 1))
    text = f"linalg.map ins({names} : {types}) outs({ins[0].name} : TYPE) ({arguments}) {{{body}}}"
    program.check([program.op(sum(x.data for x in ins), text)], "host")


def test_powers_that_are_unrolled_or_not(target):
    program, results = Program(), []
    x = program.argument(integers(20) % 4 + 1)
    for power in (8, 9):
        body = f"%n = arith.constant {power} : i32\n%r = math.fpowi %a, %n : f32, i32"
        results.append(program.map(body, x.data**power, x))
    program.check(results, target)


@pytest.mark.parametrize("count", [64, 65])
def test_an_op_on_as_many_memrefs_as_a_launch_takes(count):
    type, outs = "memref<5xi32>", range(count // 2, count)

    def listed(form, numbers):
        return ", ".join(form.format(n) for n in numbers)

    def clause(numbers):
        return f"({listed('%m{}', numbers)} : {listed(type, numbers)})"

    source = f"""func.func @main({listed("%m{}: " + type, range(count))}) {{
      linalg.generic {{indexing_maps = [{listed("affine_map<(i) -> (i)>", range(count))}],
          iterator_types = ["parallel"]}} ins{clause(range(outs[0]))} outs{clause(outs)} {{
      ^bb0({listed("%e{}: i32", range(count))}):
        linalg.yield {listed("%e{}", (n % outs[0] for n in outs))} : {listed("i32", outs)}
      }}
      return
    }}"""
    found = ml.compile(source)(*(np.full(5, n, np.int32) for n in range(count)))
    assert [each.tolist() for each in found] == [[n % outs[0]] * 5 for n in outs]


# Its large tensor is never stored.
WINDOW = """
func.func @main(%start: index) -> tensor<8xi64> {
  %table = tensor.generate {
  ^bb0(%i: index, %j: index):
    %both = arith.xori %i, %j : index
    %element = arith.index_cast %both : index to i64
    tensor.yield %element : i64
  } : tensor<70001x70001xi64>
  %flat = tensor.collapse_shape %table [[0, 1]] : tensor<70001x70001xi64>
      into tensor<4900140001xi64>
  %window = tensor.extract_slice %flat[%start] [8] [1] : tensor<4900140001xi64> to tensor<8xi64>
  return %window : tensor<8xi64>
}
"""


def test_positions_beyond_32_bits(target):
    window = ml.compile(WINDOW, target=target)
    for start in ((1 << 31) - 4, (1 << 32) - 4):
        wanted = [(n // 70001) ^ (n % 70001) for n in range(start, start + 8)]
        assert window(start).tolist() == wanted


def test_a_product_of_a_position_wraps(target):
    program, results, length = Program(), [], (1 << 23) + 8
    for factor in ((1 << 26) - 1, 1 << 26, (1 << 40) - 1, 1 << 40):
        body = f"""{{
        ^bb0(%i: index):
          %n = arith.index_cast %i : index to i64
          %factor = arith.constant {factor} : i64
          %seven = arith.constant 7 : i64
          %product = arith.muli %n, %factor : i64
          %rest = arith.remsi %product, %seven : i64
          tensor.yield %rest : i64
        }}"""
        type = f"tensor<{length}xi64>"
        every = program.emit(f"tensor.generate {body} : {type}")
        text = f"tensor.extract_slice {every}[{length - 16}] [16] [1] : {type} to TYPE"
        results.append(program.op(np.fmod(np.arange(length - 16, length) * factor, 7), text))
    program.check(results, target)


@pytest.mark.gpu
@pytest.mark.parametrize("length", [(1 << 30) - 1, (1 << 30) + 1, (1 << 32) + 1])
def test_more_threads_than_32_bits_count(length):
    source = f"""func.func @main() -> tensor<{length}xi8> {{
      %all = tensor.generate {{
      ^bb0(%i: index):
        %period = arith.constant 127 : index
        %rest = arith.remui %i, %period : index
        %element = arith.index_cast %rest : index to i8
        tensor.yield %element : i8
      }} : tensor<{length}xi8>
      return %all : tensor<{length}xi8>
    }}"""
    found = np.asarray(ml.compile(source, target="cuda")())
    for start in (0, (1 << 29) - 500, length // 2 - 500, length - 1000):
        np.testing.assert_array_equal(found[start:][:1000], np.arange(start, start + 1000) % 127)


@pytest.mark.parametrize(("columns", "is_stored"), [(15, True), (16, False)])
def test_a_few_picks_do_not_make_a_tensor_stored(target, columns, is_stored, tmp_path, monkeypatch):
    monkeypatch.setenv("MUBLASLT_DUMP", str(tmp_path))
    program = Program()
    x, places = program.argument(integers(8, columns)), program.argument(np.arange(8))
    sums = total(program, x, 1)
    shifted = program.apply("arith.subf", x.data - sums.data, x, sums)
    again = total(program, shifted, 1)
    body = f"""%i = arith.index_cast %a : i64 to index
               %r = tensor.extract {shifted.name}[%i, %i] : {shifted.type}"""
    program.check([again, program.map(body, shifted.data.diagonal(), places)], target)
    (kernels,) = tmp_path.glob("*.kernels.mlir")
    assert bool(re.search(rf"outs\(.*<8x{columns}xf32>", kernels.read_text())) == is_stored
