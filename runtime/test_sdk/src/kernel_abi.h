// What a compiled module and libmusa agree on. Kernels are compiled with this
// text too, so it includes nothing.

struct dim3 {
  unsigned x, y, z;
};

namespace test_sdk {

// A warp may have 128 threads, but a shuffle reaches only a group of this many.
constexpr unsigned kShuffleLanes = 32;

// A module exports one as `test_sdk_context`.
struct KernelContext {
  dim3 thread, block, blockSize, gridSize;
  void (*barrier)();
  bool misaligned;
  // Offers `value`, and returns what `lane` of the caller's group offered.
  unsigned long long (*shuffle)(unsigned long long value, unsigned lane);
};

// Each kernel NAME exports one as `test_sdk_kernel_NAME`.
struct KernelInfo {
  void (*call)(void **parameters);
  const int *parameterBytes; // Negative for a pointer; the last is 0.
};

// An image is this, and then a shared library.
struct ImageHeader {
  unsigned long long format, bytes;
  long long architecture, sharedBytes;
};
constexpr unsigned long long kImageFormat = 0x74657374'73646b03;

} // namespace test_sdk
