// Compiled once per instruction set, with KERNELS_TABLE and KERNELS_NAME set.
#include "kernels/few_rows.h"
#include "kernels/first_rows.h"
#include "kernels/magnitudes.h"
#include "kernels/multiply.h"
#include "kernels/packing.h"

namespace mublaslt::host {

extern const Kernels KERNELS_TABLE;
const Kernels KERNELS_TABLE = {
    KERNELS_NAME, kLanes,          kStripRows, kPanelCols,   kFirstRows,
    multiply,     packAndMultiply, dots,       weightedSums, finish,
    widen,        transpose,       spread,     narrow,       magnitudesOfBf16,
    activate,     scaleBySlope};

} // namespace mublaslt::host
