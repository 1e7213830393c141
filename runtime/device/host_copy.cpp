// Strided copies on the CPU, in tiles, so that a transpose stays in the cache.
#include "backends/device.h"
#include "device/copy.h"

#include <algorithm>
#include <cstring>

namespace mublasltrt {
namespace {

constexpr int64_t tileSide = 32;
constexpr int64_t bytesPerTask = 128 << 10;

// Planes of rows by columns of runs. A task is a band of rows of one plane.
struct TiledCopy {
  const char *from;
  char *to;
  CopyAxis rows, columns, run;
  int64_t bands;
  int planeRank;
  CopyAxis planeAxes[MUBLASLTRT_MAX_RANK + 4];
};

template <int Bytes>
void copyRuns(const char *from, char *to, int64_t count, CopyAxis step) {
  for (int64_t index = 0; index < count; ++index)
    std::memcpy(to + index * step.toStride, from + index * step.fromStride,
                Bytes);
}

void copyRow(const TiledCopy &copy, int64_t from, int64_t to, int64_t count,
             int64_t valid) {
  const CopyAxis &run = copy.run, &step = copy.columns;
  const char *source = copy.from + (valid ? from : 0);
  switch (run.valid == run.size && valid == count ? run.size : 0) {
  case 1:
    return copyRuns<1>(source, copy.to + to, count, step);
  case 2:
    return copyRuns<2>(source, copy.to + to, count, step);
  case 4:
    return copyRuns<4>(source, copy.to + to, count, step);
  case 8:
    return copyRuns<8>(source, copy.to + to, count, step);
  }
  for (int64_t index = 0; index < count; ++index) {
    char *target = copy.to + to + index * step.toStride;
    const int64_t bytes = index < valid ? run.valid : 0;
    if (bytes)
      std::memcpy(target, source + index * step.fromStride, bytes);
    std::memset(target + bytes, 0, run.size - bytes);
  }
}

void copyBand(const TiledCopy &copy, int64_t task) {
  const CopyAxis &rows = copy.rows, &columns = copy.columns;
  const int64_t firstRow = task % copy.bands * tileSide;
  const int64_t lastRow = std::min(firstRow + tileSide, rows.size);
  int64_t plane = task / copy.bands, from = 0, to = 0;
  bool inside = copy.run.valid != 0;
  for (int index = copy.planeRank - 1; index >= 0; --index) {
    const CopyAxis &axis = copy.planeAxes[index];
    const int64_t position = plane % axis.size;
    plane /= axis.size;
    inside &= position < axis.valid;
    from += position * axis.fromStride;
    to += position * axis.toStride;
  }
  for (int64_t column = 0; column < columns.size; column += tileSide) {
    const int64_t count = std::min(tileSide, columns.size - column);
    const int64_t valid = std::clamp<int64_t>(columns.valid - column, 0, count);
    for (int64_t row = firstRow; row < lastRow; ++row)
      copyRow(copy, from + row * rows.fromStride + column * columns.fromStride,
              to + row * rows.toStride + column * columns.toStride, count,
              inside && row < rows.valid ? valid : 0);
  }
}

TiledCopy tile(const Copy &copy) {
  const CopyShape &shape = *copy.shape;
  TiledCopy tiled;
  tiled.from = static_cast<const char *>(copy.from);
  tiled.to = static_cast<char *>(copy.to);
  tiled.run = shape.run();
  tiled.rows = tiled.columns = {1, 1, 0, 0};
  CopyAxis *begin = tiled.planeAxes;
  CopyAxis *end = std::copy_n(shape.axes, shape.rank - 1, begin);
  if (end != begin)
    tiled.columns = *--end;
  if (end != begin) {
    CopyAxis *densest =
        std::min_element(begin, end, [](const auto &left, const auto &right) {
          return std::abs(left.fromStride) < std::abs(right.fromStride);
        });
    tiled.rows = *densest;
    end = std::copy(densest + 1, end, densest);
  }
  tiled.planeRank = end - begin;
  tiled.bands = divideUp(tiled.rows.size, tileSide);
  return tiled;
}

} // namespace

void copyOnHost(Device &device, const Copy &copy) {
  TiledCopy tiled = tile(copy);
  int64_t tasks = tiled.bands;
  for (int axis = 0; axis < tiled.planeRank; ++axis)
    tasks *= tiled.planeAxes[axis].size;
  device.parallelFor(
      tasks, divideUp(bytesPerTask * tasks, copy.shape->bytes()),
      [](void *context, int64_t begin, int64_t end) {
        for (int64_t task = begin; task < end; ++task)
          copyBand(*static_cast<TiledCopy *>(context), task);
      },
      &tiled);
}

} // namespace mublasltrt
