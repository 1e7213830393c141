// The runtime's two locks. A forked child finds both free.
#pragma once

#include <mutex>

namespace mublasltrt {

// Guards every pool, table and total. Never held across a library call.
std::unique_lock<std::mutex> lockState();

// Guards work that is slow and done once. It is taken before the other.
std::unique_lock<std::mutex> lockSetUp();

} // namespace mublasltrt
