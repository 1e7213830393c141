#include "support/disjoint.h"

#include "support/error.h"

#include <algorithm>
#include <cstdlib>
#include <vector>

namespace mublasltrt {
namespace {

// The search is exponential at worst. After this many steps it assumes a hit.
constexpr int64_t mostSteps = 1 << 16;

// Stands for any multiple of `stride` bytes from 0 to `most`.
struct Term {
  int64_t stride, most;
};

// One term for each distinct stride, the largest first.
void addTerm(std::vector<Term> &terms, Term term) {
  const auto place =
      std::find_if(terms.begin(), terms.end(), [&](const Term &each) {
        return each.stride <= term.stride;
      });
  if (place != terms.end() && place->stride == term.stride)
    place->most += term.most;
  else if (term.stride && term.most)
    terms.insert(place, term);
}

// Their sums are the distances of the array's bytes from its lowest.
void addTerms(std::vector<Term> &terms, const Array &array) {
  const int64_t bytes = elementBytes(array.type);
  addTerm(terms, {1, bytes - 1});
  for (int axis = 0; axis < array.rank; ++axis)
    addTerm(terms,
            {std::abs(array.strides[axis]) * bytes, array.sizes[axis] - 1});
}

bool maySumTo(const std::vector<Term> &terms, size_t first, int64_t total,
              int64_t &steps) {
  if (first == terms.size())
    return total == 0;
  int64_t rest = 0;
  for (size_t later = first + 1; later < terms.size(); ++later)
    rest += terms[later].stride * terms[later].most;
  const auto [stride, most] = terms[first];
  for (int64_t times = divideUp(std::max<int64_t>(total - rest, 0), stride);
       times <= std::min(most, total / stride); ++times)
    if (++steps > mostSteps ||
        maySumTo(terms, first + 1, total - times * stride, steps))
      return true;
  return false;
}

// A shared byte lies some way above the lowest of one array, and the rest of
// the distance below the highest of the other.
bool mayShareBytes(const Array &left, const Array &right) {
  std::vector<Term> terms;
  addTerms(terms, left);
  addTerms(terms, right);
  int64_t steps = 0;
  return maySumTo(terms, 0, extentOf(right).second - 1 - extentOf(left).first,
                  steps);
}

// False if each axis steps over all those with smaller strides.
bool mayRepeatElements(const Array &array) {
  for (int axis = 0; axis < array.rank; ++axis) {
    const int64_t stride = std::abs(array.strides[axis]);
    int64_t reach = 0;
    for (int other = 0; other < array.rank; ++other)
      if (other != axis && std::abs(array.strides[other]) <= stride)
        reach += std::abs(array.strides[other]) * (array.sizes[other] - 1);
    if (array.sizes[axis] > 1 && stride <= reach)
      return true;
  }
  return false;
}

struct Extent {
  uint64_t begin, end;
  int32_t argument;
};

} // namespace

void requireDisjoint(const Array *arguments, int32_t count,
                     const int32_t *written, int32_t writtenCount) {
  std::vector<bool> isWritten(count);
  for (int32_t at = 0; at < writtenCount; ++at) {
    require(written[at] >= 0 && written[at] < count, "there is no argument ",
            written[at]);
    isWritten[written[at]] = true;
  }
  std::vector<Extent> extents;
  extents.reserve(count);
  for (int32_t index = 0; index < count; ++index) {
    const Array &array = arguments[index];
    if (elementCount(array) == 0)
      continue;
    if (isWritten[index] && mayRepeatElements(array))
      fail(MUBLASLTRT_INVALID_ARGUMENT, "argument ", index,
           " is in_place, but its elements overlap one another: it is ",
           layoutText(array));
    const auto [begin, end] = extentOf(array);
    extents.push_back({begin, end, index});
  }
  std::sort(extents.begin(), extents.end(),
            [](const Extent &a, const Extent &b) { return a.begin < b.begin; });
  for (auto low = extents.begin(); low != extents.end(); ++low)
    for (auto high = low + 1; high != extents.end() && high->begin < low->end;
         ++high) {
      int32_t one = low->argument, other = high->argument;
      if (!isWritten[one])
        std::swap(one, other);
      if (isWritten[one] && mayShareBytes(arguments[one], arguments[other]))
        fail(MUBLASLTRT_INVALID_ARGUMENT, "argument ", one,
             " is in_place, but overlaps argument ", other,
             "; pass a copy of one of them");
    }
}

} // namespace mublasltrt
