#include "products/tiling.h"

namespace mublaslt::host {

Tiling::Tiling(const Product &p, int threads, const Limits &limits)
    : batches(p.batches), rows(p.rows), cols(p.cols), rowUnit(limits.rowUnit),
      colUnit(limits.colUnit), rowUnits(ceilDiv(rows, rowUnit)),
      colUnits(ceilDiv(cols, colUnit)), bands(limits.bands), rowBlocks(bands) {
  if (rows > limits.mostRows)
    rowBlocks =
        ceilDiv(rowUnits, std::max<Index>(limits.mostRows / rowUnit, 1));
  if (cols > limits.mostCols)
    colBlocks =
        ceilDiv(colUnits, std::max<Index>(limits.mostCols / colUnit, 1));
  if (threads == 1)
    return;
  const Index wanted = limits.tasksPerThread * threads;
  Index mostColBlocks = std::min(colUnits, cols / limits.leastCols);
  Index mostRowBlocks = std::min(rowUnits, rows / limits.leastRows);
  colBlocks = std::max(
      colBlocks, std::min(mostColBlocks, ceilDiv(wanted, batches * rowBlocks)));
  rowBlocks = std::max(
      rowBlocks, std::min(mostRowBlocks, ceilDiv(wanted, batches * colBlocks)));
  if (count() % threads == 0)
    return;
  if (colBlocks >= threads && roundUp(colBlocks, threads) <= colUnits)
    colBlocks = roundUp(colBlocks, threads);
  else if (rowBlocks >= threads && roundUp(rowBlocks, threads) <= rowUnits)
    rowBlocks = roundUp(rowBlocks, threads);
}

Tile Tiling::operator[](Index task) const {
  if (rowBlocks * colBlocks == 1)
    return {task, 0, rows, 0, cols};
  // Larger blocks come first, so that the last tasks are the short ones.
  auto start = [](Index block, Index units, Index blocks) {
    return block * (units / blocks) + std::min(block, units % blocks);
  };
  const Index inBand = rowBlocks % bands ? rowBlocks : rowBlocks / bands,
              place = task % (rowBlocks * colBlocks),
              colBlock = place / inBand % colBlocks,
              rowBlock = place / (inBand * colBlocks) * inBand + place % inBand;
  Index row = start(rowBlock, rowUnits, rowBlocks) * rowUnit,
        col = start(colBlock, colUnits, colBlocks) * colUnit;
  Index rowEnd =
      std::min(rows, start(rowBlock + 1, rowUnits, rowBlocks) * rowUnit);
  Index colEnd =
      std::min(cols, start(colBlock + 1, colUnits, colBlocks) * colUnit);
  return {task / (rowBlocks * colBlocks), row, rowEnd - row, col, colEnd - col};
}

} // namespace mublaslt::host
