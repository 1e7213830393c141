#include "device/profile.h"

#include "support/json.h"

#include <algorithm>
#include <chrono>

namespace mublasltrt {
namespace {

// A profile that nobody takes stops growing here.
constexpr size_t mostEntries = 200'000;

} // namespace

void Counters::add(const Counters &other) {
  calls += other.calls;
  gemmCalls += other.gemmCalls;
  kernelLaunches += other.kernelLaunches;
  copies += other.copies;
  graphCaptures += other.graphCaptures;
  graphReplays += other.graphReplays;
  tuningTrials += other.tuningTrials;
  scratchAllocations += other.scratchAllocations;
  scratchBytes = std::max(scratchBytes, other.scratchBytes);
}

std::string Counters::json() const {
  return JsonObject()
      .integer("calls", calls)
      .integer("gemm_calls", gemmCalls)
      .integer("kernel_launches", kernelLaunches)
      .integer("copies", copies)
      .integer("graph_captures", graphCaptures)
      .integer("graph_replays", graphReplays)
      .integer("tuning_trials", tuningTrials)
      .integer("scratch_allocations", scratchAllocations)
      .integer("scratch_bytes", scratchBytes)
      .str();
}

Observer &threadObserver() {
  thread_local Observer observer;
  return observer;
}

ObservedStep::ObservedStep(Observer observer, const ProfileEntry &entry)
    : observer(observer) {
  if (observer.hear)
    observer.hear(observer.user, entry.kind, entry.name.c_str(),
                  entry.location.c_str());
}

ObservedStep::~ObservedStep() {
  if (observer.hear)
    observer.hear(observer.user, nullptr, nullptr, nullptr);
}

double nowInMicroseconds() {
  return std::chrono::duration<double, std::micro>(
             std::chrono::steady_clock::now().time_since_epoch())
      .count();
}

void Stopwatch::mark(Gpu &gpu, void *stream) {
  if (marks == events.size())
    events.push_back(gpu.createEvent(/*timed=*/true));
  gpu.record(events[marks++].get(), stream);
}

void Stopwatch::start(ProfileEntry entry, Gpu *gpu, void *stream) {
  entries.push_back(std::move(entry));
  if (gpu)
    mark(*gpu, stream);
  entries.back().start = nowInMicroseconds();
}

void Stopwatch::stop(Gpu *gpu, void *stream) {
  entries.back().duration = nowInMicroseconds() - entries.back().start;
  if (gpu)
    mark(*gpu, stream);
}

std::vector<ProfileEntry> Stopwatch::finish(Gpu *gpu) {
  if (gpu && marks) {
    gpu->wait(events[marks - 1].get());
    for (size_t index = 0; index < entries.size(); ++index) {
      void *begin = events[2 * index].get();
      entries[index].start =
          entries[0].start + gpu->microsecondsBetween(events[0].get(), begin);
      entries[index].duration =
          gpu->microsecondsBetween(begin, events[2 * index + 1].get());
    }
  }
  return std::move(entries);
}

void Stopwatch::clear() noexcept {
  entries.clear();
  marks = 0;
}

void Profile::append(std::vector<ProfileEntry> call) {
  if (call.empty() || entries.size() >= mostEntries)
    return;
  if (calls == 0)
    origin = call.front().start;
  for (ProfileEntry &entry : call) {
    entry.call = calls;
    entries.push_back(std::move(entry));
  }
  ++calls;
}

std::string Profile::takeJson() {
  std::vector<JsonObject> items;
  for (const ProfileEntry &entry : entries)
    items.push_back(JsonObject()
                        .text("kind", entry.kind)
                        .text("name", entry.name)
                        .text("location", entry.location)
                        .integer("call", entry.call)
                        .real("start_us", entry.start - origin)
                        .real("duration_us", entry.duration)
                        .real("flops", entry.flops)
                        .integer("bytes", entry.bytes));
  *this = {};
  return jsonArray(items);
}

} // namespace mublasltrt
