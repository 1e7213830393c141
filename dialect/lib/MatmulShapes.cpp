// Verifies the shapes of mublaslt.matmul.
#include "MatmulVerifier.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::mublaslt;

namespace {

/// One of M, N, K and the batch axes, with its first static size.
struct Axis {
  std::string name;
  int64_t size = ShapedType::kDynamic;
  StringRef source = {};
};

/// An operand's axis, of size `unit * ceil(axis / block)`.
struct Extent {
  Axis *axis;
  int64_t block = 1;
  int64_t unit = 1;
  bool broadcasts = false;

  std::string name() const {
    if (block == 1)
      return axis->name;
    std::string blocks = "ceil(" + axis->name + "/" + llvm::itostr(block) + ")";
    return unit == 1 ? blocks : llvm::itostr(unit) + "*" + blocks;
  }
};

using Extents = SmallVector<Extent>;

enum class Batch {
  None,
  Required,
  /// The batch axes may be absent, or have a size of 1.
  Shareable
};

/// Each check does nothing once one has failed.
class ShapeVerifier {
public:
  explicit ShapeVerifier(MatmulOp op) : op(op) {}

  LogicalResult run() {
    int64_t rank = op.getD().getType().getRank();
    if (rank < 2)
      return op.emitOpError()
             << "D has rank " << rank << ", but must have rank 2 or more";
    for (int64_t index = 0; index < rank - 2; ++index)
      batch.push_back({"batch axis " + llvm::itostr(index)});
    checkMatrices();
    checkEpilogue();
    checkFactor("alpha", op.getAlphaValue(), op.getAlphaVector());
    checkFactor("beta", op.getBetaValue(), op.getBetaVector());
    for (auto [index, scale] : llvm::enumerate(getScales(op)))
      checkScale(scale, index == 1 ? n : m, index < 2 ? k : n);
    check("amax_d", op.getAmaxD(), Batch::None, {});
    check("amax_aux", op.getAmaxAux(), Batch::None, {});
    check("mantissa_bits", op.getMantissaBits(), Batch::None, {});
    return result;
  }

private:
  void checkMatrices() {
    auto matrix = [](Axis &rows, Axis &columns, bool transposed) {
      return transposed ? Extents{{&columns}, {&rows}}
                        : Extents{{&rows}, {&columns}};
    };
    check("D", op.getD(), Batch::Required, {{&m}, {&n}}, op.getPermuteDAttr());
    check("A", op.getA(), Batch::Shareable, matrix(m, k, op.getTransposeA()),
          op.getPermuteAAttr());
    check("B", op.getB(), Batch::Shareable, matrix(k, n, op.getTransposeB()),
          op.getPermuteBAttr());
    check("C", op.getC(), Batch::Shareable,
          {{&m, 1, 1, true}, {&n, 1, 1, true}}, op.getPermuteCAttr());
  }

  void checkEpilogue() {
    EpilogueAttr epilogue = getEpilogueOrEmpty(op);
    check("bias", op.getBias(), Batch::Shareable, {{&n}});
    Extents aux = {{&m}, epilogue.hasMask() ? Extent{&n, 128, 16} : Extent{&n}};
    check("aux", op.getAux(), Batch::Required, aux);
    check("aux_in", op.getAuxIn(), Batch::Required, aux);
    bool sumsA = epilogue.getBiasGrad() == BiasGrad::A;
    check("bias_grad", op.getBiasGrad(), Batch::Required, {{sumsA ? &m : &n}});
  }

  void checkFactor(StringRef name, Value factor, bool isVector) {
    if (factor && isa<ShapedType>(factor.getType()))
      check(name, factor, Batch::Shareable,
            isVector ? Extents{{&n}} : Extents{});
  }

  void checkScale(const Scale &scale, Axis &rows, Axis &length) {
    auto checkAs = [&](const Extents &extents) {
      check(scale.name, scale.value,
            extents.empty() ? Batch::None : Batch::Shareable, extents);
    };
    switch (scale.mode()) {
    case ScaleMode::Scalar:
      return checkAs({});
    case ScaleMode::Vector:
      return checkAs({{&rows}});
    case ScaleMode::Block16:
      return checkAs({{&rows}, {&length, 16}});
    case ScaleMode::Block32:
      return checkAs({{&rows}, {&length, 32}});
    case ScaleMode::Block128:
      return checkAs({{&rows}, {&length, 128}});
    case ScaleMode::Block128x128:
      return checkAs({{&rows, 128}, {&length, 128}});
    }
  }

  void check(StringRef name, Value value, Batch rule, const Extents &inner,
             DenseI64ArrayAttr permutation = {}) {
    if (failed(result) || !value)
      return;
    SmallVector<int64_t> shape(cast<ShapedType>(value.getType()).getShape());
    if (permutation && failed(result = permute(name, shape, permutation)))
      return;
    if (failed(result = checkRank(name, shape.size(), rule, inner)))
      return;
    Extents extents;
    if (shape.size() > inner.size())
      for (Axis &axis : batch)
        extents.push_back({&axis, 1, 1, rule == Batch::Shareable});
    extents.append(inner);
    for (auto [size, extent] : llvm::zip_equal(shape, extents))
      if (failed(result = checkSize(name, size, extent)))
        return;
  }

  LogicalResult permute(StringRef name, SmallVector<int64_t> &shape,
                        ArrayRef<int64_t> permutation) {
    auto axes = llvm::to_vector(llvm::seq<int64_t>(shape.size()));
    if (!std::is_permutation(axes.begin(), axes.end(), permutation.begin(),
                             permutation.end()))
      return op.emitOpError()
             << "permute_" << name.lower() << " is [" << permutation
             << "], but must be a permutation of [" << axes << "]";
    shape = llvm::map_to_vector(permutation,
                                [&](int64_t axis) { return shape[axis]; });
    return success();
  }

  LogicalResult checkRank(StringRef name, size_t rank, Batch rule,
                          const Extents &inner) {
    bool allowsPlain = rule != Batch::Required || batch.empty();
    bool allowsBatch = rule != Batch::None && !batch.empty();
    size_t batchedRank = batch.size() + inner.size();
    if ((allowsPlain && rank == inner.size()) ||
        (allowsBatch && rank == batchedRank))
      return success();
    auto names = llvm::map_to_vector<3>(
        inner, [](const Extent &extent) { return extent.name(); });
    InFlightDiagnostic error = op.emitOpError();
    error << name << " has rank " << rank << ", but must have ";
    if (allowsPlain)
      error << "rank " << inner.size() << ", [" << llvm::join(names, ", ")
            << (allowsBatch ? "], or " : "]");
    names.insert(names.begin(), "batch...");
    if (allowsBatch)
      error << "rank " << batchedRank << ", [" << llvm::join(names, ", ")
            << "]";
    return error;
  }

  LogicalResult checkSize(StringRef name, int64_t size, const Extent &extent) {
    Axis &axis = *extent.axis;
    if (ShapedType::isDynamic(size) || (extent.broadcasts && size == 1))
      return success();
    if (ShapedType::isDynamic(axis.size)) {
      if (extent.block == 1) {
        axis.size = size;
        axis.source = name;
      }
      return success();
    }
    int64_t required =
        extent.unit * llvm::divideCeilSigned(axis.size, extent.block);
    if (size == required)
      return success();
    return op.emitOpError()
           << extent.name() << " is " << size << " in " << name
           << ", but must be " << required
           << (extent.broadcasts && required != 1 ? " or 1" : "") << ", since "
           << axis.name << " is " << axis.size << " in " << axis.source;
  }

  MatmulOp op;
  LogicalResult result = success();
  SmallVector<Axis> batch;
  Axis m{"M"}, n{"N"}, k{"K"};
};

} // namespace

LogicalResult mublaslt::verifyShapes(MatmulOp op) {
  return ShapeVerifier(op).run();
}
