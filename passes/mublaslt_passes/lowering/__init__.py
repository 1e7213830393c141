"""From `mublaslt` ops and what lies between them to runtime calls and the LLVM dialect."""
