// Attention, as one op. Part of Ops.td.
#ifndef MUBLASLT_ATTENTION_OPS_TD
#define MUBLASLT_ATTENTION_OPS_TD

def Mublaslt_AttentionOp : Mublaslt_Op<"attention", [IsolatedFromAbove]> {
  let summary = "Two products with a softmax between them";
  let description = [{
    Computes `softmax(f(Q @ Kᵀ)) @ V`, where the softmax runs over the keys and
    the region is f.

    ```mlir
    func.func @causal(%q: tensor<2x4x9x16xf32>, %k: tensor<2x1x9x16xf32>, %v: tensor<2x1x9x8xf32>,
                      %scale: f32) -> tensor<2x4x9x8xf32> {
      %e = tensor.empty() : tensor<2x4x9x8xf32>
      %o = mublaslt.attention
          ins(%q, %k, %v : tensor<2x4x9x16xf32>, tensor<2x1x9x16xf32>, tensor<2x1x9x8xf32>)
          with(%scale : f32) outs(%e : tensor<2x4x9x8xf32>) {
      ^bb0(%score: f32, %group: index, %head: index, %row: index, %column: index, %s: f32):
        %hidden = arith.constant 0xFF800000 : f32
        %scaled = arith.mulf %score, %s : f32
        %visible = arith.cmpi ule, %column, %row : index
        %masked = arith.select %visible, %scaled, %hidden : f32
        mublaslt.yield %masked : f32
      } -> tensor<2x4x9x8xf32>
      return %o : tensor<2x4x9x8xf32>
    }
    ```

    **The region** takes a score, its index on each axis of `[batch..., M, N]`,
    and the element that each `with` operand has there. A number stands for
    itself. The region yields the new score, and has no side effects.

    **Shapes**, after the views that `permute_query`, `permute_key`,
    `permute_value` and `permute_out` give, as in `mublaslt.matmul`.

    | Operand | Shape | Elements |
    |---|---|---|
    | Q | `[batch..., M, D]` | f32, f16 or bf16 |
    | K | `[batch..., N, D]` | as Q |
    | V | `[batch..., N, E]` | f32, f16 or bf16 |
    | a `with` array | `[batch..., M, N]` | any integers or floats |
    | `outs` | `[batch..., M, E]` | f32, f16 or bf16 |

    An input with a static size of 1 on a batch axis is shared along it, and a
    `with` array may also have that size for M or N. Grouped heads are two batch
    axes, with a size of 1 in K and V on the second, as above. Dynamic sizes that
    disagree are an error at run time. `outs` is written and not read, and
    overlaps no other operand.

    **Order of evaluation.** Scores, the softmax and all sums are f32, in any
    order. The weights may be rounded to V's type, before or after they are
    divided by their total. A row whose scores are all -inf gives NaN, or zeros
    with `zero_masked_rows`. If there are no keys, the result is zeros. A key
    that the region [hides](numerics.md#attention) from a query need not be read,
    nor its value.
  }];

  let arguments = (ins
    Mublaslt_Array:$query,
    Mublaslt_Array:$key,
    Mublaslt_Array:$value,
    Variadic<Mublaslt_Word>:$extras,
    Mublaslt_Array:$out,
    OptionalAttr<DenseI64ArrayAttr>:$permute_query,
    OptionalAttr<DenseI64ArrayAttr>:$permute_key,
    OptionalAttr<DenseI64ArrayAttr>:$permute_value,
    OptionalAttr<DenseI64ArrayAttr>:$permute_out,
    UnitAttr:$zero_masked_rows
  );
  let regions = (region SizedRegion<1>:$body);

  let assemblyFormat = [{
    `ins` `(` $query `,` $key `,` $value `:`
              type($query) `,` type($key) `,` type($value) `)`
    (`with` `(` $extras^ `:` type($extras) `)`)?
    `outs` `(` $out `:` type($out) `)` attr-dict-with-keyword $body
    (`->` type($results)^)?
  }];
}

def Mublaslt_YieldOp : Op<Mublaslt_Dialect, "yield", [
    Pure, Terminator, HasParent<"AttentionOp">]> {
  let summary = "Gives `mublaslt.attention` its score";
  let description = [{
    It ends the region of a `mublaslt.attention`.
  }];
  let arguments = (ins F32:$score);
  let assemblyFormat = "$score attr-dict `:` type($score)";
}

def Mublaslt_MayWaitOp : Op<Mublaslt_Dialect, "may_wait", [Pure]> {
  let summary = "Whether the host may wait for the device";
  let description = [{
    It is false while the call is being captured in a graph. Attention in blocks
    asks before it reads back which keys are hidden, and otherwise skips none.
  }];
  let results = (outs I1:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
}

#endif // MUBLASLT_ATTENTION_OPS_TD
