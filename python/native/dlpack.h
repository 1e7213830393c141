// The memory layout of the parts of DLPack 1.x that we read.
#pragma once

#include <cstdint>

namespace mublaslt::dlpack {

constexpr int32_t kCpu = 1;
constexpr int32_t kPinned = 3;
constexpr uint32_t kMajorVersion = 1;
constexpr uint64_t kReadOnly = 1, kIsCopied = 2; // Flags.

struct Tensor {
  void *data;
  int32_t deviceType;
  int32_t device;
  int32_t rank;
  uint8_t typeCode;
  uint8_t bits;
  uint16_t lanes;
  const int64_t *sizes;
  const int64_t *strides; // Null means packed row-major.
  uint64_t byteOffset;
};

/// What a capsule named "dltensor_versioned" holds. One named "dltensor" starts
/// with a plain Tensor.
struct VersionedTensor {
  uint32_t major;
  uint32_t minor;
  void *context;
  void (*release)(VersionedTensor *);
  uint64_t flags;
  Tensor tensor;
};

/// What a type's `__dlpack_c_exchange_api__` capsule holds.
struct Exchange {
  uint32_t major;
  uint32_t minor;
  const Exchange *older;
  void *unused[3];
  int (*view)(void *object, Tensor *tensor); // May be null.
};

} // namespace mublaslt::dlpack
