// A block's threads take turns on fibers. One fiber runs thread after thread
// until one of them reaches a barrier; the next fiber then goes on from there.
#include "blocks.h"

#include <memory>
#include <mutex>
#include <ucontext.h>
#include <vector>

namespace test_sdk {
namespace {

constexpr size_t kStackBytes = 64 << 10;

using JumpBuffer = void *[5];

struct Fiber {
  JumpBuffer resume;
  dim3 thread;
  bool waiting = false;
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
      current->thread = {index % size.x, index / size.x % size.y,
                         index / size.x / size.y};
      launch.context->thread = current->thread;
      launch.kernel->call(launch.parameters);
    }
  }
}

void barrier() {
  current->waiting = true;
  transfer(current->resume, scheduler);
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
  fiber.waiting = false;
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
  for (bool any = true, backwards = true; any; backwards = !backwards) {
    any = false;
    for (size_t i = 0; i < used; ++i) {
      Fiber &fiber = *fibers[backwards ? used - 1 - i : i];
      if (fiber.waiting)
        resume(fiber);
      any |= fiber.waiting;
    }
  }
}

} // namespace

bool runBlocks(const KernelInfo &kernel, KernelContext &context, dim3 grid,
               dim3 block, void **parameters) {
  std::lock_guard lock(mutex);
  context = {{}, {}, block, grid, barrier, false};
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
