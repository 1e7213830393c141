#ifndef MUBLASLT_ATTRIBUTES_TD
#define MUBLASLT_ATTRIBUTES_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mublaslt/Activations.td"
include "mublaslt/Dialect.td"

class Mublaslt_Enum<string name, string summary, list<I32EnumCase> cases>
    : I32Enum<name, summary, cases> {
  let cppNamespace = "::mlir::mublaslt";
}

class Mublaslt_EnumAttr<EnumInfo info, string mnemonic>
    : EnumAttr<Mublaslt_Dialect, info, mnemonic> {
  let assemblyFormat = "`<` $value `>`";
}

def Mublaslt_Activation : Mublaslt_Enum<"Activation", "activation", !listconcat(
  [I32EnumCase<"None", 0, "none">],
  !foreach(row, Mublaslt_Activations.rows,
           I32EnumCase<row.symbol, row.value, row.word>),
  !foreach(row, Mublaslt_Activations.trainable,
           I32EnumCase<"D" # row.symbol, row.backward, "d" # row.word>))>;

def Mublaslt_BiasGrad : Mublaslt_Enum<"BiasGrad", "bias gradient", [
  I32EnumCase<"None", 0, "none">,
  I32EnumCase<"D", 1, "bias_grad">,
  I32EnumCase<"A", 2, "bias_grad_a">,
  I32EnumCase<"B", 3, "bias_grad_b">
]>;

def Mublaslt_EpilogueAttr : AttrDef<Mublaslt_Dialect, "Epilogue"> {
  let mnemonic = "epilogue";
  let summary = "What follows the product";
  let description = [{
    A list with at most one word from each row, as in
    `#mublaslt.epilogue<bias, gelu_erf, aux>`.

    | Word | Effect | Needs |
    |---|---|---|
    | `bias` | adds the bias | `bias` |
    | }] # !interleave(!foreach(row, Mublaslt_Activations.rows, "`" # row.word # "`"), ", ")
  # "; " # !interleave(!foreach(row, Mublaslt_Activations.trainable, "`d" # row.word # "`"), ", ")
  # [{ | the activation; those after the semicolon are backward | `aux_in`, if backward |
    | `aux` | saves what the backward activation will need | a forward activation that has one, `aux` |
    | `bias_grad`, `bias_grad_a`, `bias_grad_b` | sums the activation's result over M, op(A) over K, or op(B) over K | `bias_grad`; the first also needs a backward activation |

    As in the library, `bias` goes only with a forward activation and `aux`, and
    `bias_grad_a` and `bias_grad_b` stand alone.
  }];
  let parameters = (ins
    "bool":$bias,
    EnumParameter<Mublaslt_Activation>:$activation,
    "bool":$aux,
    EnumParameter<Mublaslt_BiasGrad>:$biasGrad
  );
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    /// An activation that has `aux`, and its derivative.
    struct Trainable {
      Activation forward, backward;
      bool hasMask;
    };
    static constexpr Trainable trainable[] = {
  }] # !interleave(!foreach(row, Mublaslt_Activations.trainable,
         "{Activation::" # row.symbol # ", Activation::D" # row.symbol # ", " #
         !eq(row.curve.kind, "ramp") # "}"), ", ") # [{
    };

    bool isBackward() const;
    /// Whether `aux` or `aux_in` is a bit mask, as ReLU's is.
    bool hasMask() const;
  }];
}

def Mublaslt_ComputeType : Mublaslt_Enum<"ComputeType", "compute type", [
  I32EnumCase<"F16", 1, "f16">,
  I32EnumCase<"F16Pedantic", 2, "f16_pedantic">,
  I32EnumCase<"F32", 3, "f32">,
  I32EnumCase<"F32Pedantic", 4, "f32_pedantic">,
  I32EnumCase<"F32FastF16", 5, "f32_fast_f16">,
  I32EnumCase<"F32FastBF16", 6, "f32_fast_bf16">,
  I32EnumCase<"F32FastTF32", 7, "f32_fast_tf32">,
  I32EnumCase<"F64", 8, "f64">,
  I32EnumCase<"F64Pedantic", 9, "f64_pedantic">,
  I32EnumCase<"I32", 10, "i32">,
  I32EnumCase<"I32Pedantic", 11, "i32_pedantic">
]>;

def Mublaslt_ComputeTypeAttr
    : Mublaslt_EnumAttr<Mublaslt_ComputeType, "compute"> {
  let summary = "The precision of the products and their sum";
  let description = [{
    As in `#mublaslt.compute<f32_fast_tf32>`. A `_pedantic` type forbids the
    library's shortcuts. A `_fast_` type lets it round A and B to the narrower
    type that it names.

    | Compute type | A and B |
    |---|---|
    | `f16`, `f16_pedantic` | f16 |
    | `f32`, `f32_pedantic` | f32, f16, bf16, FP8, i8, `complex<f32>` |
    | `f32_fast_f16`, `f32_fast_bf16`, `f32_fast_tf32` | f32, `complex<f32>` |
    | `f64`, `f64_pedantic` | f64, `complex<f64>` |
    | `i32`, `i32_pedantic` | i8 |
  }];
}

def Mublaslt_FillMode : Mublaslt_Enum<"FillMode", "fill mode", [
  I32EnumCase<"Full", 0, "full">,
  I32EnumCase<"Lower", 1, "lower">,
  I32EnumCase<"Upper", 2, "upper">
]>;

def Mublaslt_FillModeAttr : Mublaslt_EnumAttr<Mublaslt_FillMode, "fill_mode"> {
  let summary = "The part of D that is written";
  let description = [{
    `full`, `lower` or `upper`, as in `#mublaslt.fill_mode<lower>`. A triangle
    includes the diagonal. The rest of D keeps the values of its destination.
  }];
}

def Mublaslt_ScaleMode : Mublaslt_Enum<"ScaleMode", "scale mode", [
  I32EnumCase<"Scalar", 0, "scalar">,
  I32EnumCase<"Vector", 1, "vector">,
  I32EnumCase<"Block16", 2, "block16">,
  I32EnumCase<"Block32", 3, "block32">,
  I32EnumCase<"Block128", 4, "block128">,
  I32EnumCase<"Block128x128", 5, "block128x128">
]>;

def Mublaslt_ScaleModeAttr
    : Mublaslt_EnumAttr<Mublaslt_ScaleMode, "scale_mode"> {
  let summary = "Which elements share a scale factor";
  let description = [{
    As in `#mublaslt.scale_mode<block32>`. Take a matrix as R rows of length L:
    M by K for A, N by K for B, and M by N for C, D and aux. Divisions round up.

    | Mode | Shape of the scale |
    |---|---|
    | `scalar` (the default) | `[]` |
    | `vector`, for A and B only | `[R]` |
    | `block16`, `block32`, `block128` | `[R, L/16]`, `[R, L/32]`, `[R, L/128]` |
    | `block128x128` | `[R/128, L/128]` |

    A scale that is not a scalar may have D's batch axes in front. Scales are
    f32; block scales may also be f8E4M3FN or f8E8M0FNU.
  }];
}

def Mublaslt_EmulationKind : Mublaslt_Enum<"EmulationKind", "emulation kind", [
  I32EnumCase<"BF16x9", 1, "bf16x9">,
  I32EnumCase<"FixedPoint", 2, "fixed_point">
]>;

def Mublaslt_Strategy : Mublaslt_Enum<"Strategy", "emulation strategy", [
  I32EnumCase<"Default", 0, "default">,
  I32EnumCase<"Performant", 1, "performant">,
  I32EnumCase<"Eager", 2, "eager">
]>;

def Mublaslt_SpecialValues : Mublaslt_Enum<"SpecialValues", "special values", [
  I32EnumCase<"None", 0, "none">,
  I32EnumCase<"Infinity", 1, "infinity">,
  I32EnumCase<"NaN", 2, "nan">,
  I32EnumCase<"All", 3, "all">
]>;

def Mublaslt_MantissaControl
    : Mublaslt_Enum<"MantissaControl", "mantissa control", [
  I32EnumCase<"Dynamic", 0, "dynamic">,
  I32EnumCase<"Fixed", 1, "fixed">
]>;

class Mublaslt_DefaultEnum<EnumInfo info, string case> : EnumParameter<info> {
  let defaultValue = info.cppNamespace # "::" # info.className # "::" # case;
}

def Mublaslt_EmulationAttr : AttrDef<Mublaslt_Dialect, "Emulation"> {
  let mnemonic = "emulation";
  let summary = "Wide arithmetic built from narrow products";
  let description = [{
    As in `#mublaslt.emulation<kind = fixed_point, strategy = eager,
    mantissa_control = fixed, max_mantissa_bits = 39>`. Only `kind` is required.

    | Key | Values, the default first |
    |---|---|
    | `kind` | `bf16x9` for f32, `fixed_point` for f64, and for their complex types |
    | `strategy` | `default`: the library's choice; `performant`: where it is faster; `eager`: always |
    | `special_values` | those that must survive: `all`, `infinity`, `nan`, `none` |
    | `mantissa_control` | `dynamic`: enough bits to match f64 on the data at hand; `fixed`: `max_mantissa_bits` |
    | `max_mantissa_bits` | 0: the library's limit; or a number of bits |
    | `mantissa_bit_offset` | 0; or bits to add to the dynamic count |

    The last three keys are for `fixed_point`.
  }];
  let parameters = (ins
    EnumParameter<Mublaslt_EmulationKind>:$kind,
    Mublaslt_DefaultEnum<Mublaslt_Strategy, "Default">:$strategy,
    Mublaslt_DefaultEnum<Mublaslt_SpecialValues, "All">:$special_values,
    Mublaslt_DefaultEnum<Mublaslt_MantissaControl, "Dynamic">:$mantissa_control,
    DefaultValuedParameter<"int32_t", "0">:$max_mantissa_bits,
    DefaultValuedParameter<"int32_t", "0">:$mantissa_bit_offset
  );
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

#endif // MUBLASLT_ATTRIBUTES_TD
