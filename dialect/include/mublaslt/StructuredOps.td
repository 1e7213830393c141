// Products with a triangular, symmetric or diagonal matrix. Part of Ops.td.
#ifndef MUBLASLT_STRUCTURED_OPS_TD
#define MUBLASLT_STRUCTURED_OPS_TD

class Mublaslt_StructuredOp<string mnemonic, list<Trait> traits = []>
    : Mublaslt_Op<mnemonic, traits> {
  let extraClassDeclaration = [{
    ::mlir::MutableOperandRange getDpsInitsMutable() { return getDMutable(); }

    bool readsOperand(::mlir::OpOperand &operand) {
      return &operand != &getDMutable();
    }
  }];
}

def Mublaslt_TrsmOp : Mublaslt_StructuredOp<"trsm"> {
  let summary = "Solves a triangular system";
  let description = [{
    Finds the D for which `op(A) @ D = alpha * B`, or with `right`,
    `D @ op(A) = alpha * B`. `op` transposes if the op has `transpose`.

    ```mlir
    func.func @solve(%a: tensor<5x5xf32>, %b: tensor<5x7xf32>, %alpha: f32) -> tensor<5x7xf32> {
      %e = tensor.empty() : tensor<5x7xf32>
      %d = mublaslt.trsm ins(%a, %b : tensor<5x5xf32>, tensor<5x7xf32>) alpha(%alpha : f32)
          outs(%e : tensor<5x7xf32>) {upper, transpose} -> tensor<5x7xf32>
      return %d : tensor<5x7xf32>
    }
    ```

    Only the lower triangle of A as it is stored counts, or with `upper` the
    upper one. With `unit_diagonal` the diagonal is taken to hold ones. `alpha`
    is 1 by default, and 0 gives zeros. D may be the same memref as B.

    Here and in `mublaslt.symm` and `mublaslt.dgmm`, the operands are all f32 or
    all f64, there are no batch axes, and D is only written.
    `--mublaslt-expand-structured` lowers the three.
  }];

  let arguments = (ins
    Mublaslt_Array:$a,
    Mublaslt_Array:$b,
    Optional<AnyFloat>:$alpha,
    Mublaslt_Array:$d,
    UnitAttr:$right,
    UnitAttr:$upper,
    UnitAttr:$transpose,
    UnitAttr:$unit_diagonal
  );

  let assemblyFormat = [{
    `ins` `(` $a `,` $b `:` type($a) `,` type($b) `)`
    (`alpha` `(` $alpha^ `:` type($alpha) `)`)?
    `outs` `(` $d `:` type($d) `)` attr-dict (`->` type($results)^)?
  }];
}

def Mublaslt_SymmOp : Mublaslt_StructuredOp<"symm", [AttrSizedOperandSegments]> {
  let summary = "Multiplies by a symmetric matrix";
  let description = [{
    Computes `D = alpha * A @ B + beta * C`, or with `right`,
    `D = alpha * B @ A + beta * C`.

    ```mlir
    func.func @update(%a: memref<?x?xf64>, %b: memref<?x?xf64>, %c: memref<?x?xf64>, %beta: f64) {
      mublaslt.symm ins(%a, %b : memref<?x?xf64>, memref<?x?xf64>) c(%c : memref<?x?xf64>)
          beta(%beta : f64) outs(%c : memref<?x?xf64>) {right}
      return
    }
    ```

    A is given by its lower triangle, or with `upper` by its upper one. C is
    optional, and `alpha` and `beta` are 1 by default. D may be the same memref
    as C.
  }];

  let arguments = (ins
    Mublaslt_Array:$a,
    Mublaslt_Array:$b,
    Optional<Mublaslt_Array>:$c,
    Optional<AnyFloat>:$alpha,
    Optional<AnyFloat>:$beta,
    Mublaslt_Array:$d,
    UnitAttr:$right,
    UnitAttr:$upper
  );

  let assemblyFormat = [{
    `ins` `(` $a `,` $b `:` type($a) `,` type($b) `)`
    oilist(
        `c` `(` $c `:` type($c) `)`
      | `alpha` `(` $alpha `:` type($alpha) `)`
      | `beta` `(` $beta `:` type($beta) `)`
    )
    `outs` `(` $d `:` type($d) `)` attr-dict (`->` type($results)^)?
  }];
}

def Mublaslt_DgmmOp : Mublaslt_StructuredOp<"dgmm"> {
  let summary = "Multiplies by a diagonal matrix";
  let description = [{
    Computes `D = diag(A) @ B`, or with `right`, `D = B @ diag(A)`. A is a
    vector. D may be the same memref as B.

    ```mlir
    func.func @scale_columns(%a: memref<7xf32>, %b: memref<5x7xf32>) {
      mublaslt.dgmm ins(%a, %b : memref<7xf32>, memref<5x7xf32>)
          outs(%b : memref<5x7xf32>) {right}
      return
    }
    ```
  }];

  let arguments = (ins
    Mublaslt_Array:$a,
    Mublaslt_Array:$b,
    Mublaslt_Array:$d,
    UnitAttr:$right
  );

  let assemblyFormat = [{
    `ins` `(` $a `,` $b `:` type($a) `,` type($b) `)`
    `outs` `(` $d `:` type($d) `)` attr-dict (`->` type($results)^)?
  }];
}

#endif // MUBLASLT_STRUCTURED_OPS_TD
