#include "instance/replay.h"

#include "device/copy.h"
#include "matmul/plan_cache.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace mublasltrt {
namespace {

constexpr size_t mostPrograms = 64;
constexpr size_t mostGraphsPerProgram = 6;
constexpr size_t missesRemembered = 8, missesBeforeStaging = 3;
constexpr size_t loansRemembered = 16;
constexpr int64_t fewestLaunches = 2, fewestLaunchesToStage = 8;
constexpr int64_t replaysThatPayForACapture = 16;
// A device copies about this much in the time that the host takes to launch.
constexpr int64_t stagedBytesPerLaunch = 1 << 20;
// Staging adds launches; the graph must stand for several times as many.
constexpr int64_t launchesPerStagedArray = 2;

int64_t countOf(const std::deque<const void *> &addresses, const void *one) {
  return std::count(addresses.begin(), addresses.end(), one);
}

int64_t arenaBytesOf(const Array &array) {
  return roundUp(std::max<int64_t>(packedBytes(array), 1), fullAlignment);
}

} // namespace

void Replayer::run(mublasltrt_entry newEntry, const Array *newArguments,
                   int32_t count) {
  entry = newEntry;
  arguments = newArguments;
  argumentCount = count;
  if (entry == shortEntry || !describeArguments()) {
    call.runEntry(entry, arguments, count);
    shortEntry = call.launches < fewestLaunches ? entry : nullptr;
    return;
  }
  Program *program = findProgram();
  if (!program)
    return learnProgram();
  if (const int64_t bytes = program->arenaBytes + program->stagedBytes;
      call.arena->mustBorrow(bytes))
    call.arena->borrowBuffer(bytes);
  if (program->capturable &&
      (++program->runs >= runsBeforeCapture || !program->graphs.empty())) {
    for (size_t index = 0; index < program->results.size(); ++index)
      addresses.push_back(
          call.results.provide(call.device, index, program->results[index]));
    if (const Graph *graph = chooseGraph(*program)) {
      ++program->replays;
      return launch(*program, *graph);
    }
  }
  call.runEntry(entry, arguments, count);
}

// False for arguments that the entry will refuse.
bool Replayer::describeArguments() {
  key.assign({reinterpret_cast<int64_t>(entry), call.results.count,
              call.instance.revision, PlanCache::get().generation()});
  addresses.clear();
  for (size_t index = 0; index < argumentCount; ++index) {
    const Array &array = arguments[index];
    if (uint32_t(array.rank) > MUBLASLTRT_MAX_RANK ||
        uint32_t(array.type) > MUBLASLTRT_U64 || !array.data)
      return false;
    const bool scalar = array.rank == 0 && call.gpu->isHostMemory(array.data);
    key.push_back(array.type << 8 | array.rank << 1 | scalar);
    for (int axis = 0; axis < array.rank; ++axis) {
      key.push_back(array.sizes[axis]);
      key.push_back(array.strides[axis]);
    }
    addresses.push_back(scalar ? nullptr : array.data);
    if (scalar) {
      key.resize(key.size() + 2);
      std::memcpy(&key[key.size() - 2], array.data, elementBytes(array.type));
    }
  }
  return true;
}

Replayer::Program *Replayer::findProgram() {
  const auto found =
      std::find_if(programs.begin(), programs.end(),
                   [&](const Program &program) { return program.key == key; });
  if (found == programs.end())
    return nullptr;
  programs.splice(programs.begin(), programs, found);
  return &*found;
}

void Replayer::learnProgram() {
  call.runEntry(entry, arguments, argumentCount);
  if (call.failure.status != MUBLASLTRT_OK)
    return;
  call.results.checkComplete();
  if (call.launches < fewestLaunches)
    shortEntry = entry;
  Program program;
  program.key = key;
  program.results.assign(call.results.arrays,
                         call.results.arrays + call.results.count);
  program.checkingKernels = call.checks.pending;
  program.launches = call.launches;
  program.checkingLaunches = call.checkingLaunches;
  program.arenaBytes = call.arena->needed();
  program.capturable =
      call.graphs && !call.waited && call.launches >= fewestLaunches;
  for (const Array &result : program.results)
    addresses.push_back(result.data);
  program.missed.push_front(addresses);
  // Tuning and preparing wait for the device and take memory, but only once.
  if (call.counters.tuningTrials || call.prepares)
    return;
  programs.push_front(std::move(program));
  if (programs.size() > mostPrograms)
    forgetOldestProgram();
}

// With many shapes in turn, graphs can be dropped before they have paid.
void Replayer::forgetOldestProgram() {
  const Program &oldest = programs.back();
  if (oldest.replays >= replaysThatPayForACapture)
    runsBeforeCapture = std::max<int64_t>(runsBeforeCapture / 2, 1);
  else if (!oldest.graphs.empty())
    runsBeforeCapture =
        std::min(runsBeforeCapture * 2, replaysThatPayForACapture);
  programs.pop_back();
}

const Array &Replayer::arrayAt(size_t index) const {
  return index < argumentCount ? arguments[index]
                               : call.results.arrays[index - argumentCount];
}

int64_t Replayer::bytesOf(const std::vector<size_t> &arrays) const {
  int64_t bytes = 0;
  for (const size_t index : arrays)
    bytes += arenaBytesOf(arrayAt(index));
  return bytes;
}

// A borrowed arena may come back, unless it has stayed away for long.
void Replayer::forgetGraphsOfOtherArenas(Program &program) {
  std::deque<const void *> &borrowed = program.borrowed;
  borrowed.push_back(call.arena->borrowedBuffer());
  if (borrowed.size() > loansRemembered)
    borrowed.pop_front();
  const auto isGone = [&](const Graph &graph) {
    return !call.arena->holds(graph.arenaBuffer, graph.arenaBytes) &&
           !countOf(borrowed, graph.arenaBuffer);
  };
  std::vector<Graph> &graphs = program.graphs;
  const auto gone = std::remove_if(graphs.begin(), graphs.end(), isGone);
  if (gone != graphs.end() && borrowed.back())
    program.loansBeforeCapture =
        std::min<int64_t>(program.loansBeforeCapture * 2, loansRemembered);
  graphs.erase(gone, graphs.end());
}

const Replayer::Graph *Replayer::findGraph(Program &program, bool staged) {
  for (Graph &graph : program.graphs) {
    if (graph.staged.empty() == staged ||
        !call.arena->holds(graph.arenaBuffer, graph.arenaBytes))
      continue;
    for (const size_t index : graph.staged)
      graph.addresses[index] = addresses[index];
    if (graph.addresses == addresses)
      return &graph;
  }
  return nullptr;
}

const Replayer::Graph *Replayer::chooseGraph(Program &program) {
  forgetGraphsOfOtherArenas(program);
  const std::vector<Graph> &graphs = program.graphs;
  if (const Graph *graph = findGraph(program, /*staged=*/false))
    return graph;
  std::list<Addresses> &missed = program.missed;
  // The last places are kept for graphs that stage.
  if (graphs.size() + 2 < mostGraphsPerProgram &&
      std::find(missed.begin(), missed.end(), addresses) != missed.end())
    return capture(program, {});
  if (missed.size() == missesRemembered)
    missed.splice(missed.begin(), missed, std::prev(missed.end()));
  else
    missed.emplace_front();
  missed.front() = addresses;
  if (const Graph *graph = findGraph(program, /*staged=*/true))
    return graph;
  if (graphs.size() == mostGraphsPerProgram ||
      missed.size() < missesBeforeStaging)
    return nullptr;
  std::vector<size_t> staged = arraysToStage(program);
  return staged.empty() ? nullptr : capture(program, std::move(staged));
}

// Those that have moved; none if copying them is unsafe or would not pay.
std::vector<size_t> Replayer::arraysToStage(const Program &program) const {
  if (program.launches < fewestLaunchesToStage)
    return {};
  const bool readOnly =
      call.instance.flags & MUBLASLTRT_MODULE_READS_ARGUMENTS_ONLY;
  std::vector<size_t> moving;
  for (size_t index = 0; index < addresses.size(); ++index) {
    if (std::all_of(program.missed.begin(), program.missed.end(),
                    [&](const Addresses &earlier) {
                      return earlier[index] == addresses[index];
                    }))
      continue;
    if (index < argumentCount && !(readOnly && isPacked(arguments[index])))
      return {};
    moving.push_back(index);
  }
  if (bytesOf(moving) > program.launches * stagedBytesPerLaunch ||
      int64_t(moving.size()) * launchesPerStagedArray > program.launches)
    return {};
  return moving;
}

const Replayer::Graph *Replayer::capture(Program &program,
                                         std::vector<size_t> staged) {
  const int64_t stagedBytes = bytesOf(staged);
  if (call.arena->mustBorrow(program.arenaBytes + stagedBytes)) {
    program.stagedBytes = stagedBytes; // The next call will borrow enough.
    return nullptr;
  }
  if (const void *borrowed = call.arena->borrowedBuffer();
      borrowed &&
      countOf(program.borrowed, borrowed) < program.loansBeforeCapture)
    return nullptr;
  if (!captureStream)
    captureStream = call.gpu->createStream();
  call.arena->reserve(program.arenaBytes + stagedBytes);
  Graph graph = record(program, std::move(staged));
  // Other alignments can lead to other plans, which may need more memory.
  const bool fitted = !call.arena->overflowed();
  program.arenaBytes = call.arena->needed() - stagedBytes;
  call.arena->releaseAll();
  program.capturable = bool(graph.executable);
  if (!graph.executable || !fitted)
    return nullptr;
  ++call.counters.graphCaptures;
  return &program.graphs.emplace_back(std::move(graph));
}

Replayer::Graph Replayer::record(const Program &program,
                                 std::vector<size_t> staged) {
  std::vector<Array> arrays;
  for (size_t index = 0; index < addresses.size(); ++index)
    arrays.push_back(arrayAt(index));
  for (const size_t index : staged)
    arrays[index].data = call.arena->allocate(arenaBytesOf(arrays[index]));
  Graph graph{{}, addresses, std::move(staged), {}, {}, {}, {}, {}, {}};
  if (!call.gpu->beginCapture(captureStream.get()))
    return graph;

  call.graphStream = std::exchange(call.stream, captureStream.get());
  Array *results =
      std::exchange(call.results.arrays, arrays.data() + argumentCount);
  const Counters counters = std::exchange(call.counters, {});
  std::vector<Handle> inUse = std::exchange(call.inUse, {});
  call.mode = CallMode::OwnCapture;
  call.lastCheckingLaunch = program.checkingLaunches;
  call.graphRecordsChecks = false;
  // A framework's allocator may do what a capture forbids.
  const Lender lender = std::exchange(call.arena->lender, {});
  call.runEntry(entry, arrays.data(), argumentCount);
  call.arena->lender = lender;
  call.mode = CallMode::Normal;
  inUse.swap(call.inUse);
  graph.counters = std::exchange(call.counters, counters);
  call.results.arrays = results;
  call.stream = call.graphStream;
  graph.tables = std::exchange(call.graphTables, {});
  // If it was no fault of the capture, running directly fails again.
  const bool failed = std::exchange(call.failure.status, MUBLASLTRT_OK);

  graph.executable = call.gpu->endCapture(captureStream.get());
  if (failed)
    graph.executable = nullptr;
  if (!inUse.empty())
    graph.inUse = std::make_shared<std::vector<Handle>>(std::move(inUse));
  graph.arenaBuffer = call.arena->buffer();
  graph.arenaBytes = call.arena->needed();
  graph.recordsChecks = call.graphRecordsChecks;
  return graph;
}

void Replayer::launch(const Program &program, const Graph &graph) {
  call.arena->reserve(graph.arenaBytes);
  moveStaged(graph, /*results=*/false);
  if (graph.inUse)
    call.inUse.push_back(graph.inUse);
  call.gpu->launchGraph(graph.executable.get(), call.stream);
  if (program.checkingLaunches && !graph.recordsChecks)
    call.gpu->record(call.checks.event(), call.stream);
  call.checks.pending = program.checkingKernels;
  moveStaged(graph, /*results=*/true);
  call.counters.add(graph.counters);
  ++call.counters.graphReplays;
}

// The copies lie side by side at the start of the arena.
void Replayer::moveStaged(const Graph &graph, bool results) {
  if (graph.staged.empty())
    return;
  CopyShape shapes[copiesPerLaunch];
  Copy copies[copiesPerLaunch];
  int count = 0;
  char *next = call.arena->buffer();
  for (const size_t index : graph.staged) {
    const Array &array = arrayAt(index);
    char *copy = std::exchange(next, next + arenaBytesOf(array));
    if ((index >= argumentCount) != results || packedBytes(array) == 0)
      continue;
    shapes[count] = CopyShape(packedBytes(array));
    copies[count] = results ? Copy{copy, array.data, &shapes[count]}
                            : Copy{array.data, copy, &shapes[count]};
    if (++count == copiesPerLaunch)
      runCopies(call, copies, std::exchange(count, 0));
  }
  runCopies(call, copies, count);
}

} // namespace mublasltrt
