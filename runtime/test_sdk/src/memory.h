// The simulated device's memory, which libmusa holds for the other libraries.
#pragma once

#include <cstddef>

namespace test_sdk {

enum class Memory { Unknown, Device, Pinned };

// New memory is full of NaNs, and has a guard on each side.
void *allocate(size_t bytes, Memory kind);
// False if `data` is no such allocation, or if its guards were overwritten.
bool deallocate(void *data, Memory kind);
// Unknown unless all of the bytes lie within one allocation.
Memory memoryAt(const void *data, size_t bytes);
bool guardsAreIntact(const void *data);

} // namespace test_sdk
