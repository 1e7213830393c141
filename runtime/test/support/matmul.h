// One matmul, and the op's formula evaluated plainly to check it by.
#pragma once

#include "../host/harness.h"
#include "module.h"

#include <map>
#include <optional>

namespace role = mublasltrt::role;

constexpr int32_t f32 = MUBLASLTRT_F32, f64 = MUBLASLTRT_F64,
                  f16 = MUBLASLTRT_F16, bf16 = MUBLASLTRT_BF16;

struct Matmul {
  Matmul() = default;
  // Packed, with random A and B.
  Matmul(int32_t type, int64_t m, int64_t n, int64_t k,
         const Sizes &batch = {});

  // Adds or replaces an input, with random values.
  Tensor &input(int which, int32_t type, const Sizes &sizes,
                const Layout &layout = {});
  Tensor &output(int which, int32_t type, const Sizes &sizes,
                 const Layout &layout = {});

  void describe(mublasltrt_instance *instance, int32_t site = 0) const;
  void execute(mublasltrt_call *call, int32_t site = 0) const;
  Module module() const;

  // Each output's values, from what the inputs hold now.
  std::map<int, Values> expected() const;
  void compare(const std::map<int, Values> &expected) const;
  void runAndCheck(Module &module, void *stream = nullptr) const;
  // Runs it in a module of its own, which it returns.
  Module check() const;

  int64_t attribute(int32_t name) const;
  std::string text() const;

  std::map<int, Tensor> operands;
  std::map<int32_t, int64_t> attributes;
  Value alpha = 1, beta = 1;
  bool factorsAtRunTime = false;
};
