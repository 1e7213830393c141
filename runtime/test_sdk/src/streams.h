// The simulated device's streams. Work runs as late as it may, which is when
// something waits for it. So a caller that forgets a wait, or uses the wrong
// stream, reads what was there before.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <vector>

struct MUstream_st;

namespace test_sdk {

// Returns 0 or a MUresult.
using Work = std::function<int()>;

struct Stream;
// Queues something on a stream: at once, or whenever a graph is launched.
using Step = std::function<void(Stream &)>;

struct Capture {
  uint64_t id = 0; // 0: the stream is not being captured.
  bool invalidated = false;
  std::vector<Step> steps;
};

struct Stream : std::enable_shared_from_this<Stream> {
  // Whether it takes turns with the default stream.
  bool blocking = false;
  Capture capture;
  // Work is numbered across all streams, in the order in which it was queued.
  std::deque<std::pair<uint64_t, Work>> pending;
};

// All of a stream's work up to some point.
struct Position {
  std::shared_ptr<Stream> stream;
  uint64_t number = 0;
};

MUstream_st *createStream(bool blocking);
// Its work goes on.
bool destroyStream(MUstream_st *handle);
// Null if there is no such stream.
Stream *findStream(MUstream_st *handle);

void submitStep(Stream &stream, const Step &step);
void submit(Stream &stream, Work work);
// What is queued on `stream` from now on runs after `position`.
void submitWait(Stream &stream, Position position);

Position endOf(Stream &stream);
bool hasFinished(const Position &position);
void finish(const Position &position);
void finishAll();
// The first failure of any work since this was last asked, or 0.
int takeFailure();

// For a call that waits: it spoils any capture, and then returns false.
bool mayWaitFor(Stream &stream);

} // namespace test_sdk
