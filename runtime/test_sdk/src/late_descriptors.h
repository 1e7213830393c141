// The library may read a matmul's descriptors until its work has finished.
#pragma once

#include "device.h"

namespace test_sdk {

// Work that fails if one of the descriptors has since been changed or
// destroyed. Null ones are ignored.
Work readerOf(std::initializer_list<const void *> descriptors);

} // namespace test_sdk
