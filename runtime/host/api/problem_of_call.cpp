// Checks a call's descriptors against one another, and turns them into a
// Problem.
#include "api/descriptors.h"
#include "api/enums.h"
#include "core/elements.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace mublaslt::host {
namespace {

using Descriptor = mublasLtMatmulDescStruct;

// A matrix after its transform, in the API's terms.
struct Matrix {
  void *data;
  Type type;
  Index rows, cols, rowStride, colStride, batch;
  bool tabled;
};

Matrix matrixOf(const mublasLtMatrixLayoutStruct &layout, const void *data,
                int32_t transform, Index batches, bool mayBroadcast = false) {
  bool byColumn = layout.order == MUBLASLT_ORDER_COL;
  require(byColumn || layout.order == MUBLASLT_ORDER_ROW,
          "unknown matrix order");
  require(transform == MUBLAS_OP_N || transform == MUBLAS_OP_T ||
              transform == MUBLAS_OP_C,
          "unknown transform");
  require(layout.batchCount == batches && batches > 0,
          "batch counts must be equal and positive");
  const bool tabled = layout.batchMode == MUBLASLT_BATCH_MODE_POINTER_ARRAY;
  require(tabled || layout.batchMode == MUBLASLT_BATCH_MODE_STRIDED,
          "unknown batch mode");
  Matrix m = {const_cast<void *>(data),
              typeOf(layout.type),
              Index(layout.rows),
              Index(layout.cols),
              byColumn ? 1 : layout.ld,
              byColumn ? layout.ld : 1,
              batches == 1 ? 0
              : tabled     ? 1
                           : layout.batchOffset,
              tabled};
  constexpr double kMostElements = 0x1p58;
  require(m.rows >= 0 && m.cols >= 0 &&
              double(layout.ld) * (byColumn ? m.cols : m.rows) < kMostElements,
          "a matrix is too large to address");
  require(layout.ld >= (byColumn ? m.rows : m.cols) ||
              (mayBroadcast && layout.ld == 0),
          "a leading dimension is less than the matrix's extent");
  if (transform != MUBLAS_OP_N) {
    std::swap(m.rows, m.cols);
    std::swap(m.rowStride, m.colStride);
  }
  return m;
}

Grid gridOf(const Matrix &m) {
  return {m.data, m.type, m.colStride, m.rowStride, m.batch, m.tabled};
}

void readMatrices(const Call &call, Problem &p) {
  const Descriptor &op = *call.operation;
  Index batches = call.layoutD->batchCount;
  requireSupported(op.transC != MUBLAS_OP_T && op.transC != MUBLAS_OP_C,
                   "C cannot be transposed");
  Matrix a = matrixOf(*call.layoutA, call.a, op.transA, batches),
         b = matrixOf(*call.layoutB, call.b, op.transB, batches);
  Matrix c = matrixOf(*(call.layoutC ? call.layoutC : call.layoutD), call.c,
                      op.transC, batches, true);
  Matrix d = matrixOf(*call.layoutD, call.d, MUBLAS_OP_N, batches);
  require(a.cols == b.rows, "op(A)'s columns and op(B)'s rows differ");
  require(a.rows == d.rows && b.cols == d.cols,
          "D's shape is not that of op(A) * op(B)");
  requireSupported(a.tabled == d.tabled && b.tabled == d.tabled &&
                       c.tabled == d.tabled,
                   "the matrices must have one batch mode");
  require(c.rows == d.rows && c.cols == d.cols, "C's shape is not D's");
  require(batches == 1 || d.batch != 0 || !d.rows || !d.cols,
          "D's batch offset is 0");
  p.product = {{b.data, b.type, b.colStride, b.rowStride, b.batch, b.tabled},
               {a.data, a.type, a.rowStride, a.colStride, a.batch, a.tabled},
               batches,
               d.cols,
               d.rows,
               a.cols};
  p.conjugateW = op.transA == MUBLAS_OP_C;
  p.conjugateX = op.transB == MUBLAS_OP_C;
  p.c = gridOf(c);
  p.d = gridOf(d);
}

void readCoefficients(const Call &call, Problem &p) {
  const Descriptor &op = *call.operation;
  const int32_t mode = op.pointerMode;
  const bool scalars = mode == MUBLASLT_POINTER_MODE_HOST ||
                       mode == MUBLASLT_POINTER_MODE_DEVICE;
  const bool betaVector = mode == MUBLASLT_POINTER_MODE_DEVICE_VECTOR,
             betaZero =
                 mode == MUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_ZERO;
  require(scalars || betaVector || betaZero ||
              mode == MUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_HOST,
          "unknown pointer mode");
  require(mode == MUBLASLT_POINTER_MODE_DEVICE || betaVector ||
              (!op.alphaBatchStride && !op.betaBatchStride),
          "batch strides for alpha and beta need a device pointer mode");
  require(!op.alphaVectorBatchStride || !(scalars || betaZero),
          "this pointer mode takes no alpha vector batch stride");
  require(!call.hasData || (call.alpha && (call.beta || betaZero)),
          "alpha or beta is NULL");
  Type type = typeOf(op.scaleType);
  p.alpha = {const_cast<void *>(call.alpha), type, 0, !scalars,
             op.alphaVectorBatchStride ? op.alphaVectorBatchStride
                                       : op.alphaBatchStride};
  p.beta = {betaZero ? nullptr : const_cast<void *>(call.beta), type, 0,
            betaVector, op.betaBatchStride};
}

Type defaultBiasType(const Problem &p) {
  if (isFp8(p.d.type))
    return p.c.type == Type::F16 ? Type::F16 : Type::BF16;
  if (isFp8(p.product.w.type) && p.d.type == Type::F32)
    return Type::BF16;
  return isByteInteger(p.d.type) ? p.alpha.type : p.d.type;
}

void readEpilogue(const Descriptor &op, Problem &p) {
  require(op.geluForm == MUBLASLT_EXT_GELU_ERF ||
              op.geluForm == MUBLASLT_EXT_GELU_TANH,
          "unknown GELU form");
  EpilogueParts parts = epilogueOf(
      op.epilogue, op.geluForm == MUBLASLT_EXT_GELU_ERF ? Activation::GeluErf
                                                        : Activation::GeluTanh);
  p.activation = parts.activation, p.biasRole = parts.biasRole,
  p.usesAux = parts.usesAux, p.backward = parts.backward;
  p.fill = lookUp(kFillModes, op.fillMode, "unknown fill mode");
  const bool batched = p.product.batches > 1;
  if (p.biasRole != BiasRole::None) {
    p.bias = {op.bias,
              op.biasType == -1 ? defaultBiasType(p) : typeOf(op.biasType), 0,
              1, op.biasBatchStride};
    require(p.biasRole == BiasRole::Add || !batched || p.bias.batch,
            "a batched bias gradient needs a batch stride");
  }
  if (!p.usesAux)
    return;
  const bool isMask = p.activation == Activation::Relu;
  p.aux = {op.aux, op.auxType == -1 || isMask ? p.d.type : typeOf(op.auxType),
           op.auxLd, 1, op.auxBatchStride};
  require(op.auxLd >= p.product.cols,
          "the aux leading dimension is less than D's rows");
  require(op.auxLd % (isMask ? 128 : 8) == 0 &&
              op.auxBatchStride % (isMask ? 128 : 8) == 0,
          "the aux leading dimension and batch stride must be multiples of 8, "
          "or of 128 for ReLU");
  require(p.backward || !batched || p.aux.batch || !p.product.rows ||
              !p.product.cols,
          "a batched aux output needs a batch stride");
}

void readScales(const Descriptor &op, Problem &p) {
  auto scaleOf = [](const Descriptor::Scale &scale) {
    return Scale{scale.pointer,
                 lookUp(kScaleModes, scale.mode, "unknown scale mode")};
  };
  p.scaleW = scaleOf(op.scaleA), p.scaleX = scaleOf(op.scaleB),
  p.scaleC = scaleOf(op.scaleC);
  p.scaleD = scaleOf(op.scaleD), p.scaleAux = scaleOf(op.scaleAux),
  p.scaleOut = scaleOf(op.scaleOut);
  p.amaxD = op.amaxD, p.amaxAux = op.amaxAux;
  require(!p.scaleC.isVector() && !p.scaleD.isVector() &&
              !p.scaleAux.isVector() && !p.scaleOut.isVector(),
          "only A and B take a vector of scales");
  bool hasAuxValues = p.usesAux && p.activation != Activation::Relu;
  require(hasAuxValues || !p.scaleAux.data,
          "an aux scale needs a GELU epilogue with aux");
  require((hasAuxValues && !p.backward) || !p.amaxAux,
          "an aux amax needs a GELU epilogue that writes aux");
  require(!p.scaleOut.data || isFp8(p.d.type) || p.d.type == Type::I8,
          "output scales need an FP8 or int8 D");
  requireSupported(!(p.scaleX.isBlocked() || p.scaleW.isBlocked()) ||
                       !(p.isDouble() || p.compute == Compute::I32),
                   "block scales for A and B need a 16- or 32-bit "
                   "floating-point compute type");
  requireSupported(p.fill == Fill::Full || !(p.usesAux || p.scaleOut.data),
                   "a triangular fill mode allows no aux and no output scales");
}

void readEmulation(const Descriptor &op, Problem &p) {
  if (!op.emulation)
    return;
  EmulationDescriptor given;
  std::memcpy(static_cast<void *>(&given), op.emulation, sizeof given);
  Emulation &e = p.emulation;
  e.eager = given.strategy == MUSA_EMULATION_STRATEGY_EAGER;
  e.fixed = given.mantissaControl == MUSA_EMULATION_MANTISSA_CONTROL_FIXED;
  require(e.eager || given.strategy == MUSA_EMULATION_STRATEGY_DEFAULT ||
              given.strategy == MUSA_EMULATION_STRATEGY_PERFORMANT,
          "unknown emulation strategy");
  require(e.fixed ||
              given.mantissaControl == MUSA_EMULATION_MANTISSA_CONTROL_DYNAMIC,
          "unknown mantissa control");
  require(given.maxMantissaBits >= 0,
          "the largest mantissa bit count is negative");
  e.keepsInfinity =
      given.specialValues & MUSA_EMULATION_SPECIAL_VALUES_SUPPORT_INFINITY;
  e.keepsNan = given.specialValues & MUSA_EMULATION_SPECIAL_VALUES_SUPPORT_NAN;
  e.maxBits = given.maxMantissaBits, e.bitOffset = given.mantissaBitOffset,
  e.bitsUsed = given.mantissaBitCount;
}

// Complex and integer arithmetic keep to one type, and have no scales.
void checkUniformTypes(const Problem &p, Type type) {
  requireSupported(p.alpha.type == type && p.c.type == type &&
                       p.d.type == type &&
                       (p.biasRole == BiasRole::None || p.bias.type == type),
                   "in complex and integer arithmetic, alpha, C, D and the "
                   "bias must have one type");
  bool relu = type == Type::I32 && p.activation == Activation::Relu;
  requireSupported((p.activation == Activation::None || relu) && !p.usesAux &&
                       p.biasRole <= BiasRole::Add,
                   "this epilogue needs real floating-point arithmetic");
  require(!(p.scaleX.data || p.scaleW.data || p.scaleC.data || p.scaleD.data ||
            p.amaxD),
          "scales and amax need real floating-point arithmetic");
}

void checkTypes(const Problem &p) {
  const Type x = p.product.x.type, w = p.product.w.type, scale = p.alpha.type;
  if (isComplex(x) || isComplex(w)) {
    requireSupported(x == w && (x == Type::C128) == p.isDouble() &&
                         p.compute != Compute::I32 && p.compute != Compute::F16,
                     "complex A and B must have the compute type's precision");
    return checkUniformTypes(p, x);
  }
  requireSupported(!isComplex(p.c.type) && !isComplex(p.d.type) &&
                       !isComplex(p.bias.type) && !isComplex(p.aux.type),
                   "complex results need complex A and B");
  if (p.compute == Compute::I32) {
    requireSupported(isByteInteger(x) && isByteInteger(w),
                     "32-bit integer compute needs 8-bit integer A and B");
    requireSupported(scale == Type::I32 || scale == Type::F32,
                     "integer compute needs an i32 or f32 scale type");
    return scale == Type::I32 ? checkUniformTypes(p, scale) : void();
  }
  requireSupported(x != Type::I32 && w != Type::I32,
                   "A and B cannot be 32-bit integers");
  requireSupported(p.isDouble() || (x != Type::F64 && w != Type::F64),
                   "f64 A or B needs a 64-bit compute type");
  requireSupported(p.compute != Compute::F16 ||
                       (x == Type::F16 && w == Type::F16),
                   "16-bit compute needs f16 A and B");
  requireSupported(p.isDouble() ? scale == Type::F64
                                : scale == Type::F32 || scale == Type::F16 ||
                                      scale == Type::BF16,
                   "the scale type does not suit the compute type");
}

void checkTables(const Problem &p) {
  const bool scaled = p.scaleX.data || p.scaleW.data || p.scaleC.data ||
                      p.scaleD.data || p.scaleOut.data;
  requireSupported(!scaled && p.biasRole == BiasRole::None &&
                       p.activation == Activation::None,
                   "a pointer array allows no epilogue and no scales");
}

// Whether a matrix's argument, or an address in its table, is NULL.
bool isMissing(const void *data, const Problem &p) {
  const auto *table = static_cast<const void *const *>(data);
  return !data || (p.d.tabled &&
                   std::count(table, table + p.product.batches, nullptr) > 0);
}

bool readsC(const Problem &p) {
  if (!p.beta.data || p.beta.col)
    return p.beta.data;
  const Type part = p.beta.type == Type::C64 ? Type::F32 : Type::F64;
  for (Index batch = 0; batch < (p.beta.batch ? p.product.batches : 1);
       ++batch) {
    const char *beta = p.beta.at<char>(batch, 0, 0);
    if (readReal(beta, p.beta.type) != 0 ||
        (isComplex(p.beta.type) && readReal(beta + sizeOf(part), part) != 0))
      return true;
  }
  return false;
}

void checkData(Problem &p) {
  const Product &size = p.product;
  const bool hasResult = size.rows && size.cols;
  require((!size.cols || !size.depth || !isMissing(size.w.data, p)) &&
              (!size.rows || !size.depth || !isMissing(size.x.data, p)),
          "A or B is NULL");
  require(!hasResult || !isMissing(p.d.data, p), "D is NULL");
  require(p.biasRole == BiasRole::None || p.bias.data ||
              !(p.biasRole == BiasRole::GradientOfX ? size.rows : size.cols),
          "the epilogue needs a bias pointer");
  require(!p.usesAux || p.aux.data || !hasResult,
          "the epilogue needs an aux pointer");
  if (!hasResult || !readsC(p)) {
    p.c.data = nullptr;
    return;
  }
  require(!isMissing(p.c.data, p), "C is NULL and beta is not 0");
  bool sameLayout = p.c.type == p.d.type && p.c.batch == p.d.batch &&
                    (p.c.row == p.d.row || size.rows == 1) &&
                    (p.c.col == p.d.col || size.cols == 1);
  require(p.c.data != p.d.data || sameLayout,
          "C and D share memory but not a layout");
}

} // namespace

Problem problemOf(const Call &call) {
  require(call.operation && call.layoutA && call.layoutB && call.layoutD,
          "a descriptor is NULL");
  Descriptor &op = *call.operation;
  require(op.smCountTarget >= 0, "the SM count target is negative");
  Problem p;
  p.compute = lookUp(kComputeTypes, op.computeType, "unknown compute type");
  p.fastAccumulation = op.fastAccum;
  p.threadLimit = op.smCountTarget;
  p.frozenToken = op.frozenToken;
  p.memo = &op.memo;
  readMatrices(call, p);
  readCoefficients(call, p);
  readEpilogue(op, p);
  readScales(op, p);
  readEmulation(op, p);
  checkTypes(p);
  if (p.d.tabled) {
    checkTables(p);
    p.frozenToken = 0; // Its promise is of A's data, not of a table.
  }
  if (call.hasData)
    checkData(p);
  return p;
}

} // namespace mublaslt::host
