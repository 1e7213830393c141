// The Python process that runs the passes for the plugin.
#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

#include <string>

namespace mlir::mublaslt {

/// The folder of the plugin, which is PACKAGES/mublaslt_dialect/_native.
std::string pluginDirectory();

/// A `Transport`. The first call starts the child, which then serves every
/// thread, one at a time, until the tool exits.
llvm::Expected<std::string> callChild(llvm::ArrayRef<std::string> command,
                                      llvm::StringRef data);

} // namespace mlir::mublaslt
