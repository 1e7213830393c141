#include "HeldConstants.h"

#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/SymbolTable.h"

#include <atomic>

using namespace mlir;
using namespace mlir::mublaslt;

namespace {

constexpr StringLiteral prefix = "mublaslt_held_";
// Smaller constants cross, so that upstream's patterns can fold them.
constexpr size_t mostBytesToCross = 16 << 10;

bool isLarge(Attribute attribute) {
  auto dense = dyn_cast<DenseIntOrFPElementsAttr>(attribute);
  return dense && isa<TensorType>(dense.getType()) &&
         dense.getRawData().size() > mostBytesToCross;
}

/// Another op's array, such as a switch's cases, is part of its structure.
bool holdsData(Operation *op) {
  return op->hasTrait<OpTrait::ConstantLike>() || isa<SymbolOpInterface>(op) ||
         !op->isRegistered();
}

template <typename Replace>
void replaceResources(Operation *op, Replace replace) {
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](DenseResourceElementsAttr resource) {
    return std::pair(replace(resource), WalkResult::skip());
  });
  replacer.recursivelyReplaceElementsIn(op);
}

ElementsAttr retyped(ElementsAttr constant, ShapedType type) {
  if (constant.getType() == type)
    return constant;
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(constant))
    return DenseResourceElementsAttr::get(type, resource.getRawHandle());
  return DenseElementsAttr::getFromRawBuffer(
      type, cast<DenseElementsAttr>(constant).getRawData());
}

} // namespace

Attribute HeldConstants::standInFor(ElementsAttr constant) {
  static std::atomic<uint64_t> count;
  Attribute &standIn = standIns[constant];
  if (standIn)
    return standIn;
  uint64_t number = count++;
  byNumber[number] = constant;
  auto &resources =
      DenseResourceElementsHandle::getManagerInterface(constant.getContext());
  return standIn = DenseResourceElementsAttr::get(
             constant.getShapedType(),
             resources.insert((prefix + Twine(number)).str()));
}

void HeldConstants::takeFrom(Operation *root) {
  replaceResources(root, [&](DenseResourceElementsAttr resource) {
    return standInFor(resource);
  });
  root->walk([&](Operation *op) {
    if (!holdsData(op))
      return;
    for (NamedAttribute named : op->getAttrDictionary()) {
      if (!isLarge(named.getValue()))
        continue;
      op->setAttr(named.getName(),
                  standInFor(cast<ElementsAttr>(named.getValue())));
      // A property drops an attribute that is not of its class.
      if (!op->getAttr(named.getName()))
        op->setAttr(named.getName(), named.getValue());
    }
  });
}

void HeldConstants::giveBackTo(Operation *op) const {
  if (byNumber.empty())
    return;
  replaceResources(op, [&](DenseResourceElementsAttr resource) -> Attribute {
    // Parsing has added a suffix to the name.
    StringRef name = resource.getRawHandle().getKey();
    uint64_t number;
    if (!name.consume_front(prefix) || name.consumeInteger(10, number) ||
        !byNumber.contains(number))
      return resource;
    return retyped(byNumber.at(number), resource.getType());
  });
}
