// Keeps large constants in the tool while their module is in Python.
#pragma once

#include "mlir/IR/Operation.h"

namespace mlir::mublaslt {

/// No pass reads a constant that is not a splat, so a resource without data can
/// stand in for one.
class HeldConstants {
public:
  /// Replaces the resources and the large constants in `op` with stand-ins.
  void takeFrom(Operation *op);
  /// Replaces each stand-in in `op` with what it stands for.
  void giveBackTo(Operation *op) const;

private:
  Attribute standInFor(ElementsAttr constant);

  DenseMap<Attribute, Attribute> standIns;
  DenseMap<uint64_t, ElementsAttr> byNumber;
};

} // namespace mlir::mublaslt
