#ifndef MUBLASLT_OPS_TD
#define MUBLASLT_OPS_TD

include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/DestinationStyleOpInterface.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "mublaslt/Attributes.td"

def Mublaslt_Array : AnyTypeOf<[AnyRankedTensor, AnyStridedMemRef],
                               "ranked tensor or strided memref",
                               "::mlir::ShapedType">;

def Mublaslt_Factor : AnyTypeOf<[AnyFloat, AnyInteger, AnyComplex,
                                 Mublaslt_Array], "number or array">;

def Mublaslt_Word : AnyTypeOf<[AnyFloat, AnyInteger, Index, Mublaslt_Array],
                              "integer, index, float or array">;

class Mublaslt_Op<string mnemonic, list<Trait> traits = []>
    : Op<Mublaslt_Dialect, mnemonic, traits # [
        DestinationStyleOpInterface,
        DeclareOpInterfaceMethods<MemoryEffectsOpInterface>,
        DeclareOpInterfaceMethods<ReifyRankedShapedTypeOpInterface,
                                  ["reifyResultShapes"]>]> {
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    ::mlir::MutableOperandRange getDpsInitsMutable();

    /// Whether the op depends on what an array operand holds beforehand.
    bool readsOperand(::mlir::OpOperand &operand);
  }];
  let extraClassDefinition = [{
    void $cppClass::getEffects(Effects &effects) { addEffects(*this, effects); }

    LogicalResult $cppClass::reifyResultShapes(
        OpBuilder &builder, ReifiedRankedShapedTypeDims &shapes) {
      return reifyFromOutputs(*this, builder, shapes);
    }
  }];
}

def Mublaslt_MatmulOp : Mublaslt_Op<"matmul", [AttrSizedOperandSegments]> {
  let summary = "A matrix product with its scales and epilogue";
  let description = [{
    Computes, on row-major matrices:

    ```
    D = scale_d * act(alpha * op(scale_a * A) @ op(scale_b * B) + beta * scale_c * C + bias)
    ```

    ```mlir
    func.func @linear_gelu(%x: tensor<5x7xf32>, %w: tensor<11x7xf32>, %b: tensor<11xf32>)
        -> tensor<5x11xf32> {
      %e = tensor.empty() : tensor<5x11xf32>
      %d = mublaslt.matmul ins(%x, %w : tensor<5x7xf32>, tensor<11x7xf32>)
          bias(%b : tensor<11xf32>) outs(%e : tensor<5x11xf32>)
          {transpose_b, epilogue = #mublaslt.epilogue<bias, gelu_erf>} -> tensor<5x11xf32>
      return %d : tensor<5x11xf32>
    }
    ```

    **Order of evaluation.** A missing factor is 1 and a missing term is 0.

    1. The products are summed over K in the compute type, in any order. That is
       f64 for f64 and `complex<f64>`, i32 for i8, and otherwise f32, unless
       `compute` says otherwise. Scalar and vector scales may be applied to the
       sum instead of its terms.
    2. The sum is multiplied by alpha. C's term is added, and then the bias.
       This is the pre-activation, x. If beta is 0, C need not be read.
    3. `aux` receives x times `scale_aux`, and `amax_aux` the largest magnitude
       in x. For ReLU, `aux` is a mask: bit `n % 8` of byte `n / 8` is set
       unless x <= 0.
    4. The activation gives y. ReLU keeps NaN. A backward activation multiplies
       x by the derivative at `aux_in`, the `aux` of the forward op.
    5. `amax_d` receives the largest magnitude in y, and `bias_grad` its sum.
    6. y is multiplied by `scale_d` and rounded to D's type; FP8 saturates. With
       `scale_d_out`, the op picks a scale for each block of D, stores it there,
       and divides by it.

    Nothing is rounded to less than the compute type before it is stored.

    **Layout.** `permute_a`, `permute_b`, `permute_c` and `permute_d` give the
    formula a view of the operand, as `numpy.transpose(operand, permute)` does.
    op() then acts on the last two axes: `transpose_a` swaps those of A, and
    `conjugate_a`, with it, also conjugates. Likewise for B.

    **Shapes**, after those views. `batch...` is any number of axes.

    | Operand | Shape | Note |
    |---|---|---|
    | A, B | `[batch..., M, K]`, `[batch..., K, N]` | |
    | `c` | `[batch..., M, N]` | M or N may be a static 1, which broadcasts; may be D's buffer |
    | `bias` | `[batch..., N]` | |
    | `alpha`, `beta` | a number, or `[batch...]`; `[batch..., N]` with `alpha_vector` or `beta_vector` | a number is a host value, an array is in the target's memory |
    | `scale_a`, `scale_b`, `scale_c`, `scale_d`, `scale_aux`, `scale_d_out` | by its mode, such as `scale_a_mode` | |
    | D (`outs`) | `[batch..., M, N]` | |
    | `aux`, `aux_in` | `[batch..., M, N]`; for ReLU, i8 `[batch..., M, 16 * ceil(N / 128)]` | |
    | `bias_grad` | `[batch..., N]`; `[batch..., M]` for `bias_grad_a` | |
    | `amax_d`, `amax_aux` | f32 `[]` | |
    | `mantissa_bits` | i32 `[]` | the bits that fixed-point emulation kept, or -1 if it was not used |

    An input may leave out all of the batch axes, or have a static size of 1 in
    some; it is then shared. Dynamic sizes that disagree are an error at run time.

    **Outputs** are `outs` and the operands after it. They are written and not
    read, so `tensor.empty` serves, and they overlap no other operand but C. On
    tensors the results are in the order D, `aux`, `bias_grad`, `amax_d`,
    `amax_aux`, `scale_d_out`, `mantissa_bits`.

    **Other attributes.** A constant factor is the f64 attribute `alpha` or `beta`,
    with `alpha_imag` or `beta_imag` if it is complex. `fast_accum` lets FP8
    products be summed with less precision. `sm_count_target` is the number of
    multiprocessors to plan for. `frozen_b` promises that the data at B's address
    never changes, so that it can be packed once.
  }];

  let arguments = (ins
    Mublaslt_Array:$a,
    Mublaslt_Array:$b,
    Optional<Mublaslt_Array>:$c,
    Optional<Mublaslt_Array>:$bias,
    Optional<Mublaslt_Factor>:$alpha_value,
    Optional<Mublaslt_Factor>:$beta_value,
    Optional<Mublaslt_Array>:$scale_a,
    Optional<Mublaslt_Array>:$scale_b,
    Optional<Mublaslt_Array>:$scale_c,
    Optional<Mublaslt_Array>:$scale_d,
    Optional<Mublaslt_Array>:$scale_aux,
    Optional<Mublaslt_Array>:$aux_in,
    Mublaslt_Array:$d,
    Optional<Mublaslt_Array>:$aux,
    Optional<Mublaslt_Array>:$bias_grad,
    Optional<Mublaslt_Array>:$amax_d,
    Optional<Mublaslt_Array>:$amax_aux,
    Optional<Mublaslt_Array>:$scale_d_out,
    Optional<Mublaslt_Array>:$mantissa_bits,

    UnitAttr:$transpose_a,
    UnitAttr:$transpose_b,
    UnitAttr:$conjugate_a,
    UnitAttr:$conjugate_b,
    OptionalAttr<DenseI64ArrayAttr>:$permute_a,
    OptionalAttr<DenseI64ArrayAttr>:$permute_b,
    OptionalAttr<DenseI64ArrayAttr>:$permute_c,
    OptionalAttr<DenseI64ArrayAttr>:$permute_d,
    OptionalAttr<F64Attr>:$alpha,
    OptionalAttr<F64Attr>:$alpha_imag,
    OptionalAttr<F64Attr>:$beta,
    OptionalAttr<F64Attr>:$beta_imag,
    UnitAttr:$alpha_vector,
    UnitAttr:$beta_vector,
    OptionalAttr<Mublaslt_EpilogueAttr>:$epilogue,
    OptionalAttr<Mublaslt_ComputeTypeAttr>:$compute,
    OptionalAttr<Mublaslt_EmulationAttr>:$emulation,
    OptionalAttr<Mublaslt_FillModeAttr>:$fill_mode,
    OptionalAttr<Mublaslt_ScaleModeAttr>:$scale_a_mode,
    OptionalAttr<Mublaslt_ScaleModeAttr>:$scale_b_mode,
    OptionalAttr<Mublaslt_ScaleModeAttr>:$scale_c_mode,
    OptionalAttr<Mublaslt_ScaleModeAttr>:$scale_d_mode,
    OptionalAttr<Mublaslt_ScaleModeAttr>:$scale_aux_mode,
    OptionalAttr<Mublaslt_ScaleModeAttr>:$scale_d_out_mode,
    UnitAttr:$fast_accum,
    OptionalAttr<I64Attr>:$sm_count_target,
    UnitAttr:$frozen_b
  );

  let assemblyFormat = [{
    `ins` `(` $a `,` $b `:` type($a) `,` type($b) `)`
    oilist(
        `c` `(` $c `:` type($c) `)`
      | `bias` `(` $bias `:` type($bias) `)`
      | `alpha` `(` $alpha_value `:` type($alpha_value) `)`
      | `beta` `(` $beta_value `:` type($beta_value) `)`
      | `scale_a` `(` $scale_a `:` type($scale_a) `)`
      | `scale_b` `(` $scale_b `:` type($scale_b) `)`
      | `scale_c` `(` $scale_c `:` type($scale_c) `)`
      | `scale_d` `(` $scale_d `:` type($scale_d) `)`
      | `scale_aux` `(` $scale_aux `:` type($scale_aux) `)`
      | `aux_in` `(` $aux_in `:` type($aux_in) `)`
    )
    `outs` `(` $d `:` type($d) `)`
    oilist(
        `aux` `(` $aux `:` type($aux) `)`
      | `bias_grad` `(` $bias_grad `:` type($bias_grad) `)`
      | `amax_d` `(` $amax_d `:` type($amax_d) `)`
      | `amax_aux` `(` $amax_aux `:` type($amax_aux) `)`
      | `scale_d_out` `(` $scale_d_out `:` type($scale_d_out) `)`
      | `mantissa_bits` `(` $mantissa_bits `:` type($mantissa_bits) `)`
    )
    attr-dict (`->` type($results)^)?
  }];
  let hasCanonicalizeMethod = 1;
}

def Mublaslt_LaunchOp : Mublaslt_Op<"launch", [AttrSizedOperandSegments,
    DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Runs a generated kernel";
  let description = [{
    Runs a function of the module that has the attribute `mublaslt.kernel`. On
    the CPU, threads share out `items`, at least `group` at a time. On a device
    there are `items` blocks of `group` threads.

    ```mlir
    func.func private @scale() attributes {mublaslt.kernel, mublaslt.source = "..."}

    func.func @main(%x: tensor<?xf32>, %n: index, %g: index) -> tensor<?xf32> {
      %e = tensor.empty(%n) : tensor<?xf32>
      %r = mublaslt.launch @scale items(%n) group(%g)
          ins(%x, %n : tensor<?xf32>, index) outs(%e : tensor<?xf32>) -> tensor<?xf32>
      return %r : tensor<?xf32>
    }
    ```

    The kernel gets an 8-byte word for each of at most 64 operands, `ins` first.
    An integer or index is sign-extended, and a float is its bits, zero-extended.
    An array is the address of its elements, packed in row-major order, with one
    byte for an i1. With `strided`, which is for memrefs, it is the address of
    the first element as it lies, and the strides are the caller's to pass.

    `outs` never overlap `ins`. They are written whole and not read, unless the
    op has `reads_outs`. Memory planning may later give the only output the
    place of an input whose position is in `mublaslt.may_overwrite`.

    A CPU kernel has the type `(words: !llvm.ptr, begin: i64, end: i64) -> i32`. A
    device kernel is a declaration with its code in `mublaslt.source`, which can
    use the module's `mublaslt.kernel_prelude`. The function's `mublaslt.checks`
    lists the messages of the checks that can fail. An op with `checked`, or with
    no `outs`, runs for those checks even if nothing uses its results.
  }];

  let arguments = (ins
    FlatSymbolRefAttr:$kernel,
    Index:$items,
    Index:$group,
    Variadic<Mublaslt_Word>:$inputs,
    Variadic<Mublaslt_Array>:$outputs,
    UnitAttr:$reads_outs,
    UnitAttr:$strided,
    UnitAttr:$checked
  );

  let assemblyFormat = [{
    $kernel `items` `(` $items `)` `group` `(` $group `)`
    (`ins` `(` $inputs^ `:` type($inputs) `)`)?
    (`outs` `(` $outputs^ `:` type($outputs) `)`)?
    attr-dict (`->` type($results)^)?
  }];
}

include "mublaslt/AttentionOps.td"
include "mublaslt/StructuredOps.td"

#endif // MUBLASLT_OPS_TD
