// The CPU time that control groups allow this process.
#pragma once

#include <string>

namespace mublaslt::host {

// The tightest quota of the process's group and of those above it, in cgroup
// v1 or v2, rounded up to whole cores. It is 0 if there is none. Every path is
// looked for under `root`.
int quotaCores(const std::string &root = "");

} // namespace mublaslt::host
