// mublaslt.attention's verifier.
#include "CommonVerifier.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::mublaslt;

namespace {

using Shape = SmallVector<int64_t>;

class Verifier {
public:
  explicit Verifier(AttentionOp op)
      : op(op), rank(op.getOut().getType().getRank()) {}

  LogicalResult run() {
    if (rank < 2)
      return op.emitOpError()
             << "outs has rank " << rank << ", but must have at least 2";
    Shape q, k, v, out;
    if (failed(view("outs", op.getOut(), op.getPermuteOut(), out)) ||
        failed(view("Q", op.getQuery(), op.getPermuteQuery(), q)) ||
        failed(view("K", op.getKey(), op.getPermuteKey(), k)) ||
        failed(view("V", op.getValue(), op.getPermuteValue(), v)))
      return failure();
    Type queryType = op.getQuery().getType().getElementType(),
         keyType = op.getKey().getType().getElementType();
    if (queryType != keyType)
      return op.emitOpError()
             << "K has element type " << keyType << ", but must have "
             << queryType << ", as Q has";

    auto endingIn = [&](int64_t rows, int64_t columns) {
      Shape shape = out;
      shape[rank - 2] = rows, shape[rank - 1] = columns;
      return shape;
    };
    int64_t queries = out[rank - 2], keys = k[rank - 2];
    if (failed(fits("Q", q, endingIn(queries, q.back()), rank - 2)) ||
        failed(fits("K", k, endingIn(keys, q.back()), rank - 2)) ||
        failed(fits("V", v, endingIn(keys, out.back()), rank - 2)))
      return failure();
    return verifyRegion(endingIn(queries, keys));
  }

private:
  LogicalResult hasRank(const Twine &name, ShapedType type) {
    if (type.getRank() == rank)
      return success();
    return op.emitOpError() << name << " has rank " << type.getRank()
                            << ", but must have " << rank << ", as outs has";
  }

  LogicalResult view(StringRef name, TypedValue<ShapedType> operand,
                     std::optional<ArrayRef<int64_t>> permutation,
                     Shape &shape) {
    ShapedType type = operand.getType();
    if (!isa<Float32Type, Float16Type, BFloat16Type>(type.getElementType()))
      return op.emitOpError()
             << name << " has element type " << type.getElementType()
             << ", but must have f32, f16 or bf16";
    if (failed(hasRank(name, type)))
      return failure();
    shape.assign(type.getShape().begin(), type.getShape().end());
    if (!permutation)
      return success();
    if (int64_t(permutation->size()) != rank ||
        !llvm::all_of(llvm::seq(rank), [&](int64_t axis) {
          return llvm::is_contained(*permutation, axis);
        }))
      return op.emitOpError()
             << "the permutation of " << name << " is [" << *permutation
             << "], but must hold each number below " << rank << " once";
    shape = applyPermutation(shape, *permutation);
    return success();
  }

  /// The first `sharedAxes` may also have a size of 1.
  LogicalResult fits(const Twine &name, ArrayRef<int64_t> found,
                     ArrayRef<int64_t> wanted, int64_t sharedAxes) {
    for (int64_t axis : llvm::seq(rank)) {
      if (ShapedType::isDynamic(found[axis]) ||
          ShapedType::isDynamic(wanted[axis]) || found[axis] == wanted[axis] ||
          (axis < sharedAxes && found[axis] == 1))
        continue;
      return op.emitOpError()
             << "axis " << axis << " of " << name << " has size " << found[axis]
             << ", but must have " << wanted[axis]
             << (axis < sharedAxes ? " or 1" : "");
    }
    return success();
  }

  LogicalResult verifyRegion(ArrayRef<int64_t> scores) {
    Builder builder(op.getContext());
    SmallVector<Type> wanted(1 + rank, builder.getIndexType());
    wanted[0] = builder.getF32Type();
    for (auto [number, extra] : llvm::enumerate(op.getExtras())) {
      auto array = dyn_cast<ShapedType>(extra.getType());
      std::string name = "with operand " + std::to_string(number);
      wanted.push_back(array ? array.getElementType() : extra.getType());
      if (!wanted.back().isIntOrIndexOrFloat())
        return op.emitOpError() << name << " has element type " << wanted.back()
                                << ", but must have integers or floats";
      if (array && (failed(hasRank(name, array)) ||
                    failed(fits(name, array.getShape(), scores, rank))))
        return failure();
    }
    Block &body = op.getBody().front();
    if (!llvm::equal(body.getArgumentTypes(), wanted))
      return op.emitOpError() << "its region takes (" << body.getArgumentTypes()
                              << "), but must take (" << wanted << ")";
    if (body.empty() || !isa<YieldOp>(body.back()))
      return op.emitOpError() << "its region must end in mublaslt.yield";
    for (Operation &inner : body)
      if (!isMemoryEffectFree(&inner))
        return op.emitOpError() << "its region holds " << inner.getName()
                                << ", but must have no side effects";
    return success();
  }

  AttentionOp op;
  int64_t rank;
};

} // namespace

LogicalResult AttentionOp::verify() {
  if (failed(verifyAllTensorsOrMemRefs(*this)) ||
      failed(verifyNoStrayAttribute(*this)))
    return failure();
  return Verifier(*this).run();
}
