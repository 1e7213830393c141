// Parallelism on libgomp, the pool that oneDNN and PyTorch use too.
#pragma once

#include "core/types.h"

namespace mublaslt::host {

// A borrowed callable, which unlike std::function never allocates.
class Job {
public:
  template <class F>
  Job(const F &function)
      : object(&function),
        call([](const void *f) { (*static_cast<const F *>(f))(); }) {}
  void operator()() const { call(object); }

private:
  const void *object;
  void (*call)(const void *);
};

// The threads that OpenMP allows this caller, but no more than there are cores.
int availableThreads();

// The threads worth using for about `work` multiply-adds. A `limit` of 0 is
// none.
int threadsFor(double work, int limit);

// Runs `worker` on up to `threads` threads at once, and rethrows what one
// threw. It may run just once: when nested, or when other callers occupy the
// cores.
void runTeam(int threads, Job worker);

// Runs `job`, which calls a library that opens OpenMP regions of its own.
void withOpenMpThreads(int threads, Job job);

// The calling thread's place in its team.
int threadNumber();

} // namespace mublaslt::host
