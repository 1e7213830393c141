#include "mublaslt/Dialect.h"
using namespace mlir;
using namespace mlir::mublaslt;
LogicalResult MatmulOp::verify() { return success(); }
LogicalResult LaunchOp::verify() { return success(); }
LogicalResult LaunchOp::verifySymbolUses(SymbolTableCollection &) { return success(); }
LogicalResult MatmulOp::canonicalize(MatmulOp, PatternRewriter &) { return failure(); }
