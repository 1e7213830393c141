// The simulated device, which libmusa holds for the SDK's other libraries.
// Work runs when it is queued, unless its stream is being captured, but counts
// as unfinished until the host has waited for it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

struct MUstream_st;

namespace test_sdk {

// MUSA_TEST_SDK=faulty gives the faults of a real device; "absent", no device.
bool modeIs(const char *mode);

enum class Memory { Unknown, Device, Pinned };

// New memory is full of NaNs, and has a guard on each side.
void *allocate(size_t bytes, Memory kind);
// False if `data` is no such allocation, or if its guards were overwritten.
bool release(void *data, Memory kind);
// Unknown unless all of the bytes lie within one allocation.
Memory memoryAt(const void *data, size_t bytes);
bool guardsAreIntact(const void *data);

// Returns 0 or a MUresult.
using Work = std::function<int()>;

struct Stream {
  uint64_t captureId = 0; // 0: not being captured.
  bool invalidated = false;
  std::vector<Work> captured;
};

MUstream_st *createStream();
bool destroyStream(MUstream_st *handle);
// Null if there is no such stream.
Stream *findStream(MUstream_st *handle);

int submit(Stream &stream, Work work);

// All the work up to some point, on one stream or, if that is null, on all.
struct Position {
  const Stream *stream = nullptr;
  uint64_t number = UINT64_MAX;
};

// These two are for work that is running. `last` runs when that work finishes.
Position currentPosition();
void whenFinishing(Work last);
void finish(Position position);
// The first failure of finishing work since this was last asked, or 0.
int takeLateFailure();

// For a call that waits: it spoils any capture, and then returns false.
bool mayWaitFor(Stream &stream);

} // namespace test_sdk
