#include "PassBridge.h"

#include "HeldConstants.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/InitAllDialects.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"
#include "mublaslt/Dialect.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/JSON.h"

#include <deque>
#include <map>
#include <mutex>

using namespace mlir;
using namespace mlir::mublaslt;
using llvm::Expected;
namespace json = llvm::json;

namespace {

struct OptionDescription {
  std::string name, help, defaultValue;
};

struct PassDescription {
  std::string name, help;
  std::vector<OptionDescription> options;
  bool nests = false; // It also runs on functions.
  Transport transport = nullptr;
  TypeID id;
};

struct Step {
  std::string name;
  std::map<std::string, std::string> options;
};

// MLIR's registry keeps references to these for the life of the process.
auto &passes = *new std::vector<PassDescription>;

bool fromJSON(const json::Value &value, Step &step, json::Path path) {
  json::ObjectMapper object(value, path);
  return object && object.map("name", step.name) &&
         object.map("options", step.options);
}

bool fromJSON(const json::Value &value, OptionDescription &option,
              json::Path path) {
  json::ObjectMapper object(value, path);
  return object && object.map("name", option.name) &&
         object.map("help", option.help) &&
         object.map("default", option.defaultValue);
}

bool fromJSON(const json::Value &value, PassDescription &pass,
              json::Path path) {
  json::ObjectMapper object(value, path);
  return object && object.map("name", pass.name) &&
         object.map("help", pass.help) && object.map("options", pass.options) &&
         object.map("nests", pass.nests);
}

/// Generic text carries the ops of dialects that Python does not have, which
/// bytecode does not. The tool's own printing flags must not abridge it.
std::string printInFull(Operation *op, HeldConstants &constants) {
  OpPrintingFlags flags;
  flags.printGenericOpForm()
      .enableDebugInfo(true, /*prettyForm=*/false)
      .elideLargeElementsAttrs(INT64_MAX)
      .elideLargeResourceString(INT64_MAX)
      .useLocalScope(false)
      .skipRegions(false);
  std::string text;
  llvm::raw_string_ostream stream(text);
  // The aliases and resources are printed only for an op without a parent.
  OwningOpRef<Operation *> detached = op->clone();
  constants.takeFrom(*detached);
  detached->print(stream, flags);
  return text;
}

/// Emits a diagnostic of the reply. Returns whether it is an error.
bool emitDiagnostic(DictionaryAttr record) {
  auto locationOf = [](DictionaryAttr each) -> Location {
    return each.getAs<LocationAttr>("location");
  };
  auto messageOf = [](DictionaryAttr each) {
    return each.getAs<StringAttr>("message").getValue();
  };
  StringAttr severity = record.getAs<StringAttr>("severity");
  Diagnostic diagnostic(locationOf(record),
                        severity == "error"     ? DiagnosticSeverity::Error
                        : severity == "warning" ? DiagnosticSeverity::Warning
                                                : DiagnosticSeverity::Remark);
  diagnostic << messageOf(record);
  for (auto note :
       record.getAs<ArrayAttr>("notes").getAsRange<DictionaryAttr>())
    diagnostic.attachNote(locationOf(note)) << messageOf(note);
  record.getContext()->getDiagEngine().emit(std::move(diagnostic));
  return severity == "error";
}

/// Whether the command line asks to see each pass: its IR, or its time.
bool passesAreWatched() {
  return llvm::any_of(llvm::cl::getRegisteredOptions(), [](const auto &entry) {
    StringRef flag = entry.second->ArgStr;
    return entry.second->getNumOccurrences() &&
           (flag.starts_with("mlir-print-ir-") || flag == "mlir-timing");
  });
}

std::optional<StringRef> anchorOf(const PassDescription &description) {
  if (description.nests)
    return std::nullopt;
  return ModuleOp::getOperationName();
}

class BridgedPass : public Pass {
public:
  explicit BridgedPass(const PassDescription &description)
      : Pass(description.id, anchorOf(description)), description(description) {
    // Python parses the values. A flag may be given without one.
    for (const OptionDescription &option : description.options)
      options.emplace_back(*this, option.name, llvm::cl::desc(option.help),
                           llvm::cl::init(option.defaultValue),
                           llvm::cl::ValueOptional);
  }

  StringRef getName() const final { return description.name; }
  StringRef getArgument() const final { return description.name; }
  StringRef getDescription() const final { return description.help; }

  bool canScheduleOn(RegisteredOperationName name) const final {
    if (description.nests)
      return name.hasTrait<OpTrait::ZeroOperands>();
    return name.getStringRef() == ModuleOp::getOperationName();
  }

  /// The reply may use any dialect, and none can be loaded while passes run.
  void getDependentDialects(DialectRegistry &registry) const final {
    registerAllDialects(registry);
    registry.insert<MublasltDialect>();
  }

  std::unique_ptr<Pass> clonePass() const final {
    return std::make_unique<BridgedPass>(description);
  }

  /// A module crosses to Python as text, so a pass that consists of others is
  /// taken apart only if someone wants to see them.
  void runOnOperation() final {
    OpPassManager steps(getOperation()->getName());
    if (passesAreWatched() && failed(addSteps(steps)))
      return signalPassFailure();
    if (steps.empty())
      return runInPython();
    if (failed(runPipeline(steps, getOperation())))
      signalPassFailure();
  }

private:
  LogicalResult addSteps(OpPassManager &manager) {
    std::optional<std::string> reply = askPython({"steps"}, "");
    if (!reply)
      return failure();
    for (Step &step : cantFail(json::parse<std::vector<Step>>(*reply))) {
      auto pass = std::make_unique<BridgedPass>(*llvm::find_if(
          passes, [&](const auto &each) { return each.name == step.name; }));
      for (Option<std::string> &option : pass->options)
        option = step.options[option.getArgStr().str()];
      manager.addPass(std::move(pass));
    }
    return success();
  }

  void runInPython() {
    Operation *op = getOperation();
    HeldConstants constants;
    std::optional<std::string> bytecode =
        askPython(runCommand(), printInFull(op, constants));
    // While it runs, the bytecode reader adds a note to every thread's remarks.
    static std::mutex reading;
    std::lock_guard lock(reading);
    ParserConfig config(&getContext(), /*verifyAfterParse=*/false);
    OwningOpRef<ModuleOp> reply =
        bytecode ? parseSourceString<ModuleOp>(*bytecode, config) : nullptr;
    if (!reply)
      return signalPassFailure();
    bool hasError = false;
    auto records =
        cast<ArrayAttr>((*reply)->removeAttr("mublaslt.diagnostics"));
    for (auto record : records.getAsRange<DictionaryAttr>())
      hasError |= emitDiagnostic(record);
    if (hasError)
      return signalPassFailure();
    constants.giveBackTo(*reply);
    Operation *changed =
        isa<ModuleOp>(op) ? *reply : &reply->getBody()->front();
    for (auto [to, from] : llvm::zip(op->getRegions(), changed->getRegions()))
      to.takeBody(from);
    op->setDiscardableAttrs(changed->getDiscardableAttrDictionary());
  }

  /// An op that is no module crosses alone, with the names of those around it.
  std::vector<std::string> runCommand() {
    if (isa<ModuleOp>(getOperation()))
      return {"run"};
    SmallVector<StringRef> names;
    for (Operation *op = getOperation(); (op = op->getParentOp());)
      names.insert(names.begin(), op->getName().getStringRef());
    return {"run-nested", llvm::join(names, " ")};
  }

  std::optional<std::string> askPython(std::vector<std::string> command,
                                       StringRef data) {
    command.push_back(description.name);
    for (const Option<std::string> &option : options)
      command.push_back(option.getArgStr().str() + "=" + option.getValue());
    Expected<std::string> reply = description.transport(command, data);
    if (reply)
      return std::move(*reply);
    emitError(getOperation()->getLoc())
        << description.name << ": " << toString(reply.takeError());
    return std::nullopt;
  }

  const PassDescription &description;
  std::deque<Option<std::string>> options;
};

} // namespace

llvm::Error mublaslt::registerPasses(Transport transport) {
  static auto &ids = *new TypeIDAllocator;
  if (!passes.empty())
    return llvm::Error::success();

  Expected<std::string> list = transport({"list", protocolVersion}, "");
  if (!list)
    return list.takeError();
  if (llvm::Error error =
          json::parse<std::vector<PassDescription>>(*list).moveInto(passes))
    return error;
  for (PassDescription &pass : passes) {
    pass.transport = transport;
    pass.id = ids.allocate();
    registerPass([&pass] { return std::make_unique<BridgedPass>(pass); });
  }
  return llvm::Error::success();
}
