#include "mublaslt/Dialect.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"

#include "mublaslt/Enums.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "mublaslt/Attributes.cpp.inc"

using namespace mlir;
using namespace mlir::mublaslt;

using Trainable = EpilogueAttr::Trainable;

static const Trainable *find(Activation Trainable::*column, Activation value) {
  for (const Trainable &row : EpilogueAttr::trainable)
    if (row.*column == value)
      return &row;
  return nullptr;
}

/// The words in a column, as in "a, b or c".
static std::string choices(Activation Trainable::*column) {
  SmallVector<StringRef> words;
  for (const Trainable &row : EpilogueAttr::trainable)
    words.push_back(stringifyEnum(row.*column));
  StringRef last = words.pop_back_val();
  return llvm::join(words, ", ") + " or " + last.str();
}

static std::string activationWords() {
  SmallVector<StringRef> words;
  for (unsigned value = 1; value <= getMaxEnumValForActivation(); ++value)
    if (std::optional<Activation> activation = symbolizeActivation(value))
      words.push_back(stringifyEnum(*activation));
  return llvm::join(words, ", ");
}

bool EpilogueAttr::isBackward() const {
  return find(&Trainable::backward, getActivation());
}

bool EpilogueAttr::hasMask() const {
  const Trainable *row =
      find(isBackward() ? &Trainable::backward : &Trainable::forward,
           getActivation());
  return row && row->hasMask;
}

void MublasltDialect::registerAttributes() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "mublaslt/Attributes.cpp.inc"
      >();
}

Attribute EpilogueAttr::parse(AsmParser &parser, Type) {
  SMLoc start = parser.getCurrentLocation();
  StringRef bias, activation, aux, biasGrad;
  auto slotOf = [&](StringRef word) -> StringRef * {
    if (word == "bias")
      return &bias;
    if (word == "aux")
      return &aux;
    if (symbolizeActivation(word) > Activation::None)
      return &activation;
    return symbolizeBiasGrad(word) > BiasGrad::None ? &biasGrad : nullptr;
  };
  auto parseWord = [&]() -> ParseResult {
    SMLoc location = parser.getCurrentLocation();
    StringRef word;
    if (parser.parseKeyword(&word))
      return failure();
    StringRef *slot = slotOf(word);
    if (!slot)
      return parser.emitError(location)
             << "epilogue has '" << word
             << "', but its words must be among bias, " << activationWords()
             << ", aux, bias_grad, bias_grad_a and bias_grad_b";
    if (!slot->empty())
      return parser.emitError(location)
             << "epilogue has both '" << *slot << "' and '" << word
             << "', but must have only one";
    *slot = word;
    return success();
  };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::LessGreater,
                                     parseWord))
    return {};
  return parser.getChecked<EpilogueAttr>(
      start, parser.getContext(), !bias.empty(),
      symbolizeActivation(activation).value_or(Activation::None), !aux.empty(),
      symbolizeBiasGrad(biasGrad).value_or(BiasGrad::None));
}

void EpilogueAttr::print(AsmPrinter &printer) const {
  SmallVector<StringRef> words;
  if (getBias())
    words.push_back("bias");
  if (getActivation() != Activation::None)
    words.push_back(stringifyEnum(getActivation()));
  if (getAux())
    words.push_back("aux");
  if (getBiasGrad() != BiasGrad::None)
    words.push_back(stringifyEnum(getBiasGrad()));
  printer << "<" << llvm::join(words, ", ") << ">";
}

LogicalResult EpilogueAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                   bool bias, Activation activation, bool aux,
                                   BiasGrad biasGrad) {
  bool backward = find(&Trainable::backward, activation);
  if (aux && !find(&Trainable::forward, activation))
    return emitError() << "epilogue's activation is "
                       << stringifyEnum(activation) << ", but aux needs "
                       << choices(&Trainable::forward);
  if (biasGrad == BiasGrad::D && !backward)
    return emitError() << "epilogue's activation is "
                       << stringifyEnum(activation) << ", but bias_grad needs "
                       << choices(&Trainable::backward);
  auto clash = [&](StringRef first, StringRef second) -> LogicalResult {
    return emitError() << "epilogue has both '" << first << "' and '" << second
                       << "', but must have only one";
  };
  if (bias && backward)
    return clash("bias", stringifyEnum(activation));
  if (bias && biasGrad != BiasGrad::None)
    return clash("bias", stringifyEnum(biasGrad));
  if (activation != Activation::None && biasGrad > BiasGrad::D)
    return clash(stringifyEnum(activation), stringifyEnum(biasGrad));
  return success();
}

LogicalResult
EmulationAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                      EmulationKind kind, Strategy, SpecialValues,
                      MantissaControl control, int32_t maxBits,
                      int32_t bitOffset) {
  if (maxBits < 0)
    return emitError() << "max_mantissa_bits is " << maxBits
                       << ", but must be 0 or more";
  if (kind != EmulationKind::FixedPoint &&
      (control != MantissaControl::Dynamic || maxBits || bitOffset))
    return emitError() << "emulation's kind is " << stringifyEnum(kind)
                       << ", but mantissa settings need fixed_point";
  return success();
}
