"""From source to machine code, by way of the passes, LLVM and the cache."""
