// Tiles mublaslt.matmul. Its loops are the batch axes, M, N and K.
#include "Tiling.h"

#include "MatmulVerifier.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Interfaces/TilingInterface.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::mublaslt;

namespace {

using Numbers = SmallVector<OpFoldResult>;

/// The loop along an operand's dimension. An element of a blocked dimension
/// stands for several of the loop's steps.
struct Index {
  int loop;
  bool isBlocked = false;
};

using Indices = SmallVector<Index>;

struct Array {
  StringRef name;
  OpOperand *operand;
  Indices indices;

  ShapedType type() const { return cast<ShapedType>(operand->get().getType()); }
};

OpFoldResult sizeOf(OpBuilder &builder, Value array, int64_t dimension) {
  if (isa<TensorType>(array.getType()))
    return tensor::getMixedSize(builder, array.getLoc(), array, dimension);
  return memref::getMixedSize(builder, array.getLoc(), array, dimension);
}

/// Whether two sizes are known to be equal.
bool areEqual(OpFoldResult left, OpFoldResult right) {
  if (isEqualConstantIntOrValue(left, right))
    return true;
  auto asDimOp = [](OpFoldResult size) -> ShapedDimOpInterface {
    auto value = dyn_cast<Value>(size);
    return value ? value.getDefiningOp<ShapedDimOpInterface>() : nullptr;
  };
  ShapedDimOpInterface one = asDimOp(left), other = asDimOp(right);
  return one && other && one.getShapedValue() == other.getShapedValue() &&
         isEqualConstantIntOrValue(one.getDimension(), other.getDimension());
}

/// How the op's loops index each of its arrays.
class LoopNest {
public:
  explicit LoopNest(Operation *operation)
      : op(cast<MatmulOp>(operation)), m(op.getD().getType().getRank() - 2),
        n(m + 1), k(m + 2) {
    addMatrices();
    addEpilogue();
    addScale("scale_a", op.getScaleAMutable(), op.getScaleAMode(), m, k);
    addScale("scale_b", op.getScaleBMutable(), op.getScaleBMode(), n, k);
    addScale("scale_c", op.getScaleCMutable(), op.getScaleCMode(), m, n);
    addScale("scale_d", op.getScaleDMutable(), op.getScaleDMode(), m, n);
    addScale("scale_aux", op.getScaleAuxMutable(), op.getScaleAuxMode(), m, n);
    addScale("scale_d_out", op.getScaleDOutMutable(), op.getScaleDOutMode(), m,
             n);
  }

  int depth() const { return k + 1; }

  const Array &result(unsigned number) {
    OpOperand *destination = op.getDpsInitOperand(number);
    return *llvm::find_if(
        arrays, [&](const Array &each) { return each.operand == destination; });
  }

  /// M and N come from A and B, because tiling replaces the destinations before
  /// it asks for a tile.
  OpFoldResult extent(OpBuilder &builder, int loop) {
    if (loop < m)
      return sizeAlong(builder, result(0), loop);
    return sizeAlong(builder, arrays[loop == n ? 1 : 0], loop);
  }

  /// Why no tile can have these sizes; empty if one can.
  std::string refusal(OpBuilder &builder, ArrayRef<OpFoldResult> sizes) {
    for (int loop = 0; loop < depth(); ++loop) {
      std::string reason = whyWhole(loop);
      if (!reason.empty() && !areEqual(sizes[loop], extent(builder, loop)))
        return "cannot be tiled along " + nameOf(loop) + ": " + reason;
    }
    return "";
  }

  /// The part of an array that a tile reads or writes.
  void locate(OpBuilder &builder, const Array &array,
              ArrayRef<OpFoldResult> offsets, ArrayRef<OpFoldResult> sizes,
              Numbers &partOffsets, Numbers &partSizes) {
    bool isInput = !op.isDpsInit(array.operand);
    for (auto [dimension, index] : llvm::enumerate(array.indices)) {
      bool broadcasts = isInput && array.type().getDimSize(dimension) == 1;
      bool isWhole = broadcasts || index.isBlocked || index.loop == k;
      partOffsets.push_back(isWhole ? builder.getIndexAttr(0)
                                    : offsets[index.loop]);
      partSizes.push_back(isWhole
                              ? sizeOf(builder, array.operand->get(), dimension)
                              : sizes[index.loop]);
    }
  }

  TilingResult tile(OpBuilder &builder, ArrayRef<OpFoldResult> offsets,
                    ArrayRef<OpFoldResult> sizes) {
    TilingResult tiling;
    SmallVector<Value> operands = op->getOperands();
    for (const Array &array : arrays) {
      if (array.indices.empty())
        continue;
      Operation *part = slice(builder, array, offsets, sizes);
      operands[array.operand->getOperandNumber()] = part->getResult(0);
      tiling.generatedSlices.push_back(part);
    }
    ValueRange outputs = ArrayRef(operands).take_back(op->getNumResults());
    Operation *tiled = clone(builder, op, outputs.getTypes(), operands);
    tiling.tiledOps.push_back(tiled);
    llvm::append_range(tiling.tiledValues, tiled->getResults());
    return tiling;
  }

private:
  void addMatrices() {
    auto matrix = [](int rows, int columns, bool transposed) {
      return transposed ? Indices{{columns}, {rows}}
                        : Indices{{rows}, {columns}};
    };
    add("A", op.getAMutable(), matrix(m, k, op.getTransposeA()),
        op.getPermuteAAttr());
    add("B", op.getBMutable(), matrix(k, n, op.getTransposeB()),
        op.getPermuteBAttr());
    add("C", op.getCMutable(), {{m}, {n}}, op.getPermuteCAttr());
    add("D", op.getDMutable(), {{m}, {n}}, op.getPermuteDAttr());
    add("alpha", op.getAlphaValueMutable(),
        op.getAlphaVector() ? Indices{{n}} : Indices{});
    add("beta", op.getBetaValueMutable(),
        op.getBetaVector() ? Indices{{n}} : Indices{});
  }

  void addEpilogue() {
    EpilogueAttr epilogue = getEpilogueOrEmpty(op);
    bool isMask = epilogue.hasMask();
    add("bias", op.getBiasMutable(), {{n}});
    for (MutableOperandRange aux : {op.getAuxMutable(), op.getAuxInMutable()})
      add(isMask ? "the ReLU mask" : "aux", aux, {{m}, {n, isMask}});
    add("bias_grad", op.getBiasGradMutable(),
        {{epilogue.getBiasGrad() == BiasGrad::A ? m : n}});
    add("amax_d", op.getAmaxDMutable(), {});
    add("amax_aux", op.getAmaxAuxMutable(), {});
    add("mantissa_bits", op.getMantissaBitsMutable(), {});
  }

  void addScale(StringRef name, MutableOperandRange operand,
                std::optional<ScaleMode> mode, int rows, int length) {
    switch (mode.value_or(ScaleMode::Scalar)) {
    case ScaleMode::Scalar:
      return add(name, operand, {});
    case ScaleMode::Vector:
      return add(name, operand, {{rows}});
    case ScaleMode::Block16:
    case ScaleMode::Block32:
    case ScaleMode::Block128:
      return add(name, operand, {{rows}, {length, true}});
    case ScaleMode::Block128x128:
      return add(name, operand, {{rows, true}, {length, true}});
    }
  }

  /// The batch axes, if the operand has them, come before `inner`.
  void add(StringRef name, MutableOperandRange operand, const Indices &inner,
           DenseI64ArrayAttr permutation = {}) {
    if (operand.empty() || !isa<ShapedType>(operand[0].get().getType()))
      return;
    Array array{name, &operand[0], {}};
    Indices view;
    while (view.size() + inner.size() < size_t(array.type().getRank()))
      view.push_back({int(view.size())});
    view.append(inner);
    array.indices = view;
    for (int64_t axis = 0; permutation && axis < permutation.size(); ++axis)
      array.indices[permutation[axis]] = view[axis];
    arrays.push_back(std::move(array));
  }

  std::string whyWhole(int loop) {
    if (loop == k)
      return "the epilogue needs the whole sum";
    if (loop >= m &&
        op.getFillMode().value_or(FillMode::Full) != FillMode::Full)
      return "the triangle of fill_mode spans tiles";
    for (const Array &array : arrays) {
      const Index *index = indexAlong(array, loop);
      if (index && index->isBlocked)
        return "the blocks of " + array.name.str() + " span tiles";
      if (!index && op.isDpsInit(array.operand))
        return "the output " + array.name.str() + " spans tiles";
    }
    return "";
  }

  std::string nameOf(int loop) const {
    if (loop < m)
      return "batch axis " + llvm::itostr(loop);
    return loop == m ? "M" : loop == n ? "N" : "K";
  }

  static const Index *indexAlong(const Array &array, int loop) {
    const Index *found = llvm::find_if(
        array.indices, [&](Index index) { return index.loop == loop; });
    return found == array.indices.end() ? nullptr : found;
  }

  static OpFoldResult sizeAlong(OpBuilder &builder, const Array &array,
                                int loop) {
    return sizeOf(builder, array.operand->get(),
                  indexAlong(array, loop) - array.indices.begin());
  }

  Operation *slice(OpBuilder &builder, const Array &array,
                   ArrayRef<OpFoldResult> offsets,
                   ArrayRef<OpFoldResult> sizes) {
    Numbers partOffsets, partSizes;
    locate(builder, array, offsets, sizes, partOffsets, partSizes);
    Numbers strides(partSizes.size(), builder.getIndexAttr(1));
    Value whole = array.operand->get();
    if (isa<TensorType>(whole.getType()))
      return tensor::ExtractSliceOp::create(builder, op.getLoc(), whole,
                                            partOffsets, partSizes, strides);
    return memref::SubViewOp::create(builder, op.getLoc(), whole, partOffsets,
                                     partSizes, strides);
  }

  MatmulOp op;
  const int m, n, k;
  SmallVector<Array, 0> arrays; // A and B come first.
};

struct Model : TilingInterface::ExternalModel<Model, MatmulOp> {
  SmallVector<utils::IteratorType> getLoopIteratorTypes(Operation *op) const {
    SmallVector<utils::IteratorType> types(LoopNest(op).depth(),
                                           utils::IteratorType::parallel);
    types.back() = utils::IteratorType::reduction;
    return types;
  }

  SmallVector<Range> getIterationDomain(Operation *op,
                                        OpBuilder &builder) const {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPoint(op);
    LoopNest nest(op);
    SmallVector<Range> domain;
    for (int loop = 0; loop < nest.depth(); ++loop)
      domain.push_back({builder.getIndexAttr(0), nest.extent(builder, loop),
                        builder.getIndexAttr(1)});
    return domain;
  }

  FailureOr<TilingResult>
  getTiledImplementation(Operation *op, OpBuilder &builder,
                         ArrayRef<OpFoldResult> offsets,
                         ArrayRef<OpFoldResult> sizes) const {
    LoopNest nest(op);
    if (std::string refusal = nest.refusal(builder, sizes); !refusal.empty())
      return op->emitOpError(refusal);
    return nest.tile(builder, offsets, sizes);
  }

  LogicalResult getResultTilePosition(Operation *op, OpBuilder &builder,
                                      unsigned number,
                                      ArrayRef<OpFoldResult> offsets,
                                      ArrayRef<OpFoldResult> sizes,
                                      Numbers &resultOffsets,
                                      Numbers &resultSizes) const {
    LoopNest nest(op);
    resultOffsets.clear();
    resultSizes.clear();
    nest.locate(builder, nest.result(number), offsets, sizes, resultOffsets,
                resultSizes);
    return success();
  }

  LogicalResult getIterationDomainTileFromResultTile(
      Operation *op, OpBuilder &builder, unsigned number,
      ArrayRef<OpFoldResult> resultOffsets, ArrayRef<OpFoldResult> resultSizes,
      SmallVectorImpl<OpFoldResult> &offsets,
      SmallVectorImpl<OpFoldResult> &sizes) const {
    LoopNest nest(op);
    offsets.assign(nest.depth(), builder.getIndexAttr(0));
    sizes.clear();
    for (int loop = 0; loop < nest.depth(); ++loop)
      sizes.push_back(nest.extent(builder, loop));
    for (auto [axis, index] : llvm::enumerate(nest.result(number).indices)) {
      if (index.isBlocked)
        return failure();
      offsets[index.loop] = resultOffsets[axis];
      sizes[index.loop] = resultSizes[axis];
    }
    return success();
  }

  /// A refusal is no error here: the op then stays outside its consumer's loop.
  FailureOr<TilingResult>
  generateResultTileValue(Operation *op, OpBuilder &builder, unsigned number,
                          ArrayRef<OpFoldResult> resultOffsets,
                          ArrayRef<OpFoldResult> resultSizes) const {
    LoopNest nest(op);
    Numbers offsets, sizes;
    if (failed(getIterationDomainTileFromResultTile(
            op, builder, number, resultOffsets, resultSizes, offsets, sizes)) ||
        !nest.refusal(builder, sizes).empty())
      return failure();
    TilingResult tiling = nest.tile(builder, offsets, sizes);
    tiling.tiledValues = {tiling.tiledOps[0]->getResult(number)};
    return tiling;
  }
};

} // namespace

void mublaslt::attachTiling(MLIRContext &context) {
  context.loadDialect<memref::MemRefDialect>();
  MatmulOp::attachInterface<Model>(context);
}
