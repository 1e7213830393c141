// The mublaslt dialect: its attributes and ops.
#pragma once

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "mublaslt/Dialect.h.inc"
#include "mublaslt/Enums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "mublaslt/Attributes.h.inc"

#define GET_OP_CLASSES
#include "mublaslt/Ops.h.inc"
