#include "streams.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <set>
#include <utility>

namespace test_sdk {
namespace {

// A device's queue is finite, so the oldest work runs unasked.
constexpr size_t kMostPending = 16384;

// Never destroyed, since exit handlers still wait for the device.
struct State {
  // Held while work runs, which may wait for another stream's.
  std::recursive_mutex mutex;
  std::map<MUstream_st *, std::shared_ptr<Stream>> streams;
  std::shared_ptr<Stream> defaultStream = std::make_shared<Stream>();
  std::set<std::shared_ptr<Stream>> busy; // Those with pending work.
  uint64_t lastNumber = 0;
  int failure = 0;
} &state = *new State;

void append(Stream &stream, Work work) {
  stream.pending.emplace_back(++state.lastNumber, std::move(work));
  state.busy.insert(stream.shared_from_this());
}

Work waitFor(Position position) {
  return [position] { return finish(position), 0; };
}

bool takeTurns(const Stream &one, const Stream &other) {
  return (&one == state.defaultStream.get() && other.blocking) ||
         (&other == state.defaultStream.get() && one.blocking);
}

void enqueue(Stream &stream, Work work) {
  std::lock_guard lock(state.mutex);
  for (const auto &other : state.busy)
    if (takeTurns(stream, *other))
      append(stream, waitFor(endOf(*other)));
  append(stream, std::move(work));
  if (stream.pending.size() > kMostPending)
    finish({stream.shared_from_this(), stream.pending[kMostPending / 2].first});
}

} // namespace

MUstream_st *createStream(bool blocking) {
  static uintptr_t last = 0x100;
  std::lock_guard lock(state.mutex);
  auto *handle = reinterpret_cast<MUstream_st *>(last += 0x10);
  (state.streams[handle] = std::make_shared<Stream>())->blocking = blocking;
  return handle;
}

bool destroyStream(MUstream_st *handle) {
  std::lock_guard lock(state.mutex);
  return state.streams.erase(handle);
}

Stream *findStream(MUstream_st *handle) {
  constexpr uintptr_t kLastBuiltIn = 2;
  if (reinterpret_cast<uintptr_t>(handle) <= kLastBuiltIn)
    return state.defaultStream.get();
  std::lock_guard lock(state.mutex);
  auto found = state.streams.find(handle);
  return found == state.streams.end() ? nullptr : found->second.get();
}

void submitStep(Stream &stream, const Step &step) {
  if (stream.capture.id)
    stream.capture.steps.push_back(step);
  else
    step(stream);
}

void submit(Stream &stream, Work work) {
  if (stream.capture.id)
    submitStep(stream, [work](Stream &later) { enqueue(later, work); });
  else
    enqueue(stream, std::move(work));
}

void submitWait(Stream &stream, Position position) {
  submit(stream, waitFor(std::move(position)));
}

Position endOf(Stream &stream) {
  std::lock_guard lock(state.mutex);
  return {stream.shared_from_this(), state.lastNumber};
}

bool hasFinished(const Position &position) {
  std::lock_guard lock(state.mutex);
  return !position.stream || position.stream->pending.empty() ||
         position.stream->pending.front().first > position.number;
}

void finish(const Position &position) {
  std::lock_guard lock(state.mutex);
  while (!hasFinished(position)) {
    auto &pending = position.stream->pending;
    const Work work = std::move(pending.front().second);
    pending.pop_front();
    if (pending.empty())
      state.busy.erase(position.stream);
    if (const int result = work(); !state.failure)
      state.failure = result;
  }
}

// The stream that began last goes first, so that luck hides no missing wait.
void finishAll() {
  std::lock_guard lock(state.mutex);
  const auto beganEarlier = [](const auto &one, const auto &other) {
    return one->pending.front().first < other->pending.front().first;
  };
  while (!state.busy.empty())
    finish(endOf(**std::max_element(state.busy.begin(), state.busy.end(),
                                    beganEarlier)));
}

int takeFailure() {
  std::lock_guard lock(state.mutex);
  return std::exchange(state.failure, 0);
}

bool mayWaitFor(Stream &stream) {
  if (stream.capture.id)
    stream.capture.invalidated = true;
  return !stream.capture.id;
}

} // namespace test_sdk
