#ifndef MUBLASLT_DIALECT_TD
#define MUBLASLT_DIALECT_TD

include "mlir/IR/DialectBase.td"

def Mublaslt_Dialect : Dialect {
  let name = "mublaslt";
  let cppNamespace = "::mlir::mublaslt";
  let summary = "Fused matrix multiplication on muBLASLt";
  let description = [{
    `mublaslt.matmul` is one call of an Lt library: a matrix product with its
    scales and epilogue. `mublaslt.attention` is two products with a softmax
    between them. `mublaslt.launch` runs a generated kernel, for the other
    work between products. `mublaslt.trsm`, `mublaslt.symm` and `mublaslt.dgmm`
    are the structured products. All are in destination style, on tensors or on
    memrefs, and none depends on the target.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::tensor::TensorDialect"
  ];
  let useDefaultAttributePrinterParser = 1;
  let extraClassDeclaration = [{
  private:
    void registerAttributes();
    void attachBufferization();
  }];
}

#endif // MUBLASLT_DIALECT_TD
