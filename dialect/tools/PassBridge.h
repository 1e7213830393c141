// Makes the passes, which are written in Python, into MLIR passes.
//
// A pass sends its module to mublaslt_passes.bridge, and takes the
// reply in its place. So Python never touches the host tool's context, and can
// as well be in another process.
#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

#include <string>

namespace mlir::mublaslt {

/// Python is told this, so that halves of two releases notice.
constexpr const char *protocolVersion = "3";

/// Gives `mublaslt_passes.bridge.serve` a command and data; returns its reply.
using Transport = llvm::Expected<std::string> (*)(
    llvm::ArrayRef<std::string> command, llvm::StringRef data);

/// Asks for the list of passes, and adds each to MLIR's registry.
llvm::Error registerPasses(Transport transport);

} // namespace mlir::mublaslt
