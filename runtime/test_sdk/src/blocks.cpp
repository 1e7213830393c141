// A block's threads take turns on fibers. One fiber runs thread after thread
// until one of them has to wait; the next fiber then goes on from there.
#include "blocks.h"

#include <algorithm>
#include <memory>
#include <mutex>
#include <ucontext.h>
#include <vector>

namespace test_sdk {
namespace {

constexpr size_t kStackBytes = 64 << 10;

using JumpBuffer = void *[5];

enum class Wait { None, Barrier, Shuffle };

struct Fiber {
  JumpBuffer resume;
  dim3 thread;
  Wait wait = Wait::None;
  unsigned index, source; // In the block: its own, and its shuffle's.
  unsigned long long value;
  std::unique_ptr<char[]> stack{new char[kStackBytes]};
};

struct Launch {
  const KernelInfo *kernel;
  KernelContext *context;
  void **parameters;
  unsigned started, threads;
} launch;

std::mutex mutex;
std::vector<std::unique_ptr<Fiber>> &fibers =
    *new std::vector<std::unique_ptr<Fiber>>;
Fiber *current;
JumpBuffer scheduler;

// These builtins, unlike swapcontext, make no system call.
[[noreturn]] __attribute__((noinline)) void jump(JumpBuffer to) {
  __builtin_longjmp(to, 1);
}

__attribute__((noinline)) void transfer(JumpBuffer from, JumpBuffer to) {
  if (!__builtin_setjmp(from))
    jump(to);
}

void fiberMain() {
  for (;;) {
    transfer(current->resume, scheduler);
    while (launch.started < launch.threads) {
      const unsigned index = launch.started++;
      const dim3 size = launch.context->blockSize;
      current->index = index;
      current->thread = {index % size.x, index / size.x % size.y,
                         index / size.x / size.y};
      launch.context->thread = current->thread;
      launch.kernel->call(launch.parameters);
    }
  }
}

void barrier() {
  current->wait = Wait::Barrier;
  transfer(current->resume, scheduler);
}

unsigned long long shuffle(unsigned long long value, unsigned lane) {
  current->wait = Wait::Shuffle;
  current->source = current->index / kShuffleLanes * kShuffleLanes + lane;
  current->value = value;
  transfer(current->resume, scheduler);
  return current->value;
}

// A lane that takes no part gives all ones, which is a NaN.
void exchangeValues(size_t used) {
  std::vector<unsigned long long> offers(launch.threads + kShuffleLanes, ~0ull);
  for (size_t i = 0; i < used; ++i)
    if (fibers[i]->wait == Wait::Shuffle)
      offers[fibers[i]->index] = fibers[i]->value;
  for (size_t i = 0; i < used; ++i)
    if (fibers[i]->wait == Wait::Shuffle)
      fibers[i]->value = offers[fibers[i]->source];
}

// A barrier opens only when no thread is still in a shuffle.
Wait nextToEnd(size_t used) {
  Wait next = Wait::None;
  for (size_t i = 0; i < used; ++i)
    next = std::max(next, fibers[i]->wait);
  return next;
}

__attribute__((noinline)) void start(ucontext_t &context) {
  if (!__builtin_setjmp(scheduler))
    setcontext(&context);
}

__attribute__((noinline)) void addFiber() {
  static ucontext_t context;
  getcontext(&context);
  fibers.push_back(std::make_unique<Fiber>());
  current = fibers.back().get();
  context.uc_stack = {current->stack.get(), 0, kStackBytes};
  context.uc_link = nullptr;
  makecontext(&context, fiberMain, 0);
  start(context);
}

void resume(Fiber &fiber) {
  current = &fiber;
  fiber.wait = Wait::None;
  launch.context->thread = fiber.thread;
  transfer(scheduler, fiber.resume);
}

void runBlock() {
  size_t used = 0;
  for (launch.started = 0; launch.started < launch.threads; ++used) {
    if (used == fibers.size())
      addFiber();
    resume(*fibers[used]);
  }
  // The order alternates, so that a missing barrier shows in either direction.
  bool backwards = false;
  for (Wait ending; (ending = nextToEnd(used)) != Wait::None;) {
    if (ending == Wait::Shuffle)
      exchangeValues(used);
    else
      backwards = !backwards;
    for (size_t i = 0; i < used; ++i) {
      Fiber &fiber = *fibers[backwards ? used - 1 - i : i];
      if (fiber.wait == ending)
        resume(fiber);
    }
  }
}

} // namespace

bool runBlocks(const KernelInfo &kernel, KernelContext &context, dim3 grid,
               dim3 block, void **parameters) {
  std::lock_guard lock(mutex);
  context = {{}, {}, block, grid, barrier, false, shuffle};
  launch = {&kernel, &context, parameters, 0, block.x * block.y * block.z};
  for (unsigned z = 0; z < grid.z; ++z)
    for (unsigned y = 0; y < grid.y; ++y)
      for (unsigned x = 0; x < grid.x; ++x) {
        context.block = {x, y, z};
        runBlock();
      }
  return !context.misaligned;
}

} // namespace test_sdk
