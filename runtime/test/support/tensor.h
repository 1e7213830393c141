// Strided arrays on the target under test, which MUBLASLT_TARGET names.
#pragma once

#include "support/array.h"

#include <complex>
#include <functional>
#include <memory>
#include <random>
#include <vector>

using mublasltrt::Array;
using Sizes = std::vector<int64_t>;
using Value = std::complex<double>;
using Values = std::vector<Value>;

bool targetIs(const std::string &name);
bool onDevice();
// Throws the last error unless the status is MUBLASLTRT_OK.
void succeed(mublasltrt_status status);

// Seeded once for each process.
std::mt19937 &generator();
int64_t pick(const Sizes &choices);

int64_t countOf(const Sizes &sizes);
// The position of a row-major index on each axis.
Sizes unravel(int64_t index, const Sizes &sizes);
Value rounded(int32_t type, Value value);

struct Layout {
  Sizes strides;      // Empty for packed.
  int64_t offset = 0; // Elements before the lowest one.
};

// Axes in any order, with gaps, sometimes backwards or off alignment.
Layout randomLayout(const Sizes &sizes);

// Memory starts as NaN, and stays so between the elements.
class Tensor {
public:
  Tensor() = default;
  Tensor(int32_t type, Sizes sizes, Layout layout = {});

  Tensor &set(const Values &values);
  Tensor &fill(Value value) { return set(Values(countOf(sizes), value)); }
  // Small numbers that every type holds exactly.
  Tensor &randomize();
  // Row-major. Throws if anything between the elements was written.
  Values get() const;

  Array array = {};
  Sizes sizes;

private:
  int64_t byteOffset(int64_t index) const;

  std::shared_ptr<char> memory;
  int64_t bytes = 0;
};

// Relative to the largest expected value.
void checkClose(const Values &found, const Values &expected,
                double tolerance = 0);
