// One matmul op of a module.
#pragma once

#include "driver/gemm.h"

#include <atomic>
#include <complex>
#include <memory>

namespace mublasltrt {

struct Plan;

struct Site {
  Site();

  void set(int32_t attribute, int64_t value);
  void setReal(int32_t attribute, double value);

  std::string location;
  Attributes attributes = {};
  // The candidate that the user chose, or -1.
  std::atomic<int> selected{-1};
  // Under the state lock.
  std::shared_ptr<const Plan> lastPlan;
};

// Alpha's or beta's constant, given the attribute of its real part.
std::complex<double> constantFactor(const Attributes &attributes, int real);

} // namespace mublasltrt
