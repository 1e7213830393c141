// Each of these computes a product of real numbers and feeds the epilogue.
#pragma once

#include "core/epilogue.h"
#include "products/algorithm.h"

namespace mublaslt::host {

// Runs the whole problem. Without an algorithm it takes the preferred one.
void run(const Problem &problem, const Algorithm *algorithm, void *workspace);

void multiply(const Problem &problem, const Product &product,
              const Algorithm &algorithm, void *workspace, Epilogue &epilogue);

// In f32, whatever the operands' types; integer sums are exact.
void multiplyWithKernels(const Problem &problem, Product product,
                         const Algorithm &algorithm, void *workspace,
                         Epilogue &epilogue);

// These return false, having done nothing, if the library cannot serve.
bool multiplyFloatsWithOneDnn(const Problem &problem, Product product,
                              Epilogue &epilogue);
bool multiplyBytesWithOneDnn(const Problem &problem, const Product &product,
                             Epilogue &epilogue);
bool multiplyWithBlas(const Problem &problem, Product product,
                      Epilogue &epilogue);

void multiplyWithLoops(const Problem &problem, const Product &product,
                       Epilogue &epilogue);

// The CPU's bf16 instructions take subnormal operands, products and sums for
// zero. They also work on pairs, and some of oneDNN's kernels pair an odd
// element with zero, which turns an infinity into NaN. This reads both operands
// and says whether none of that can happen.
bool suitsBf16Instructions(const Product &product, int threadLimit);

// Whether oneDNN is there, and exact for int8 values in [-64, 64].
bool oneDnnTakesSmallBytes();

// Sets sums[r * line + c] for one tile of a product of int8 values in [-64,
// 64], on the calling thread. Lines are contiguous and the depth is at most
// 2^16.
void multiplySmallBytes(const Product &product, const Tile &tile, int32_t *sums,
                        Index line);

} // namespace mublaslt::host
