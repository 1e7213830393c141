#include "products/tiling.h"

namespace mublaslt::host {

Tiling::Tiling(const Product &p, int threads, const Limits &limits)
    : batches(p.batches), bands(limits.bands), rows(p.rows), cols(p.cols),
      rowUnit(limits.rowUnit), colUnit(limits.colUnit),
      rowUnits(ceilDiv(rows / bands, rowUnit)),
      colUnits(ceilDiv(cols, colUnit)) {
  if (rows / bands > limits.mostRows)
    rowBlocks =
        ceilDiv(rowUnits, std::max<Index>(limits.mostRows / rowUnit, 1));
  if (cols > limits.mostCols)
    colBlocks =
        ceilDiv(colUnits, std::max<Index>(limits.mostCols / colUnit, 1));
  if (threads == 1)
    return;
  const Index wanted = limits.tasksPerThread * threads;
  Index mostColBlocks = std::min(colUnits, cols / limits.leastCols);
  Index mostRowBlocks = std::min(rowUnits, rows / bands / limits.leastRows);
  colBlocks = std::max(
      colBlocks,
      std::min(mostColBlocks, ceilDiv(wanted, batches * bands * rowBlocks)));
  rowBlocks = std::max(
      rowBlocks,
      std::min(mostRowBlocks, ceilDiv(wanted, batches * bands * colBlocks)));
  if (count() % threads == 0)
    return;
  if (colBlocks >= threads && roundUp(colBlocks, threads) <= colUnits)
    colBlocks = roundUp(colBlocks, threads);
  else if (rowBlocks >= threads && roundUp(rowBlocks, threads) <= rowUnits)
    rowBlocks = roundUp(rowBlocks, threads);
}

Tile Tiling::operator[](Index task) const {
  if (bands * rowBlocks * colBlocks == 1)
    return {task, 0, rows, 0, cols};
  // Larger blocks come first, so that the last tasks are the short ones.
  auto start = [](Index block, Index units, Index blocks) {
    return block * (units / blocks) + std::min(block, units % blocks);
  };
  const Index rowBlock = task % rowBlocks,
              colBlock = task / rowBlocks % colBlocks,
              band = task / (rowBlocks * colBlocks) % bands;
  const Index top = start(band, rows, bands);
  const Index row = top + start(rowBlock, rowUnits, rowBlocks) * rowUnit,
              col = start(colBlock, colUnits, colBlocks) * colUnit;
  const Index rowEnd =
      rowBlock + 1 < rowBlocks
          ? top + start(rowBlock + 1, rowUnits, rowBlocks) * rowUnit
          : start(band + 1, rows, bands);
  const Index colEnd =
      std::min(cols, start(colBlock + 1, colUnits, colBlocks) * colUnit);
  return {task / (bands * rowBlocks * colBlocks), row, rowEnd - row, col,
          colEnd - col};
}

} // namespace mublaslt::host
