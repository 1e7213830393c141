// Replays a function's launches as a device graph.
#pragma once

#include "instance/call.h"

#include <deque>
#include <list>

namespace mublasltrt {

// A graph holds addresses. Frameworks' allocators hand out the same few again
// and again, so a set of addresses that comes back gets a graph of its own. If
// they keep changing, one graph works on copies of the arrays that move. A
// borrowed arena cannot be copied, so a graph serves only the one that it saw.
class Replayer {
public:
  explicit Replayer(mublasltrt_call &call) : call(call) {}

  // Leaves the call as running the entry would.
  void run(mublasltrt_entry entry, const Array *arguments, int32_t count);

private:
  // The arguments' and then the results'. A scalar's is null.
  using Addresses = std::vector<const void *>;

  struct Graph {
    Handle executable;
    Addresses addresses;
    std::vector<size_t> staged; // The arrays that it has copies of.
    const void *arenaBuffer;
    int64_t arenaBytes;
    bool recordsChecks;
    Counters counters;
    std::map<std::string, Handle> tables;
    Handle inUse; // What its work reads, which may outlast it. Often null.
  };

  // What the entry does with one set of shapes, strides and scalars.
  struct Program {
    std::vector<int64_t> key;
    std::vector<Array> results;
    std::vector<int32_t> checkingKernels;
    int64_t launches = 0, checkingLaunches = 0, arenaBytes = 0;
    int64_t runs = 0, replays = 0;
    bool capturable = false;
    // What a borrowed arena needs beyond `arenaBytes`, for a graph that stages.
    int64_t stagedBytes = 0;
    std::deque<const void *> borrowed; // The last arenas, or null for our own.
    int64_t loansBeforeCapture = 2;    // Of the same arena, among those.
    std::list<Addresses> missed;       // The newest first.
    std::vector<Graph> graphs;
  };

  bool describeArguments();
  Program *findProgram();
  void learnProgram();
  void forgetOldestProgram();
  const Array &arrayAt(size_t index) const;
  int64_t bytesOf(const std::vector<size_t> &arrays) const;

  void forgetGraphsOfOtherArenas(Program &program);
  const Graph *findGraph(Program &program, bool staged);
  const Graph *chooseGraph(Program &program);
  std::vector<size_t> arraysToStage(const Program &program) const;
  const Graph *capture(Program &program, std::vector<size_t> staged);
  Graph record(const Program &program, std::vector<size_t> staged);
  void launch(const Program &program, const Graph &graph);
  void moveStaged(const Graph &graph, bool results);

  mublasltrt_call &call;
  Handle captureStream;
  std::list<Program> programs; // The most recently used first.
  // The runs that a program needs before it is captured.
  int64_t runsBeforeCapture = 1;
  // An entry that had too few launches to gain, when it last ran.
  mublasltrt_entry shortEntry = nullptr;

  // Of the invocation in progress.
  mublasltrt_entry entry = nullptr;
  const Array *arguments = nullptr;
  size_t argumentCount = 0;
  std::vector<int64_t> key;
  Addresses addresses;
};

} // namespace mublasltrt
