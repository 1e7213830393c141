#include "core/operands.h"
#include "emulation/emulation.h"
#include "products/products.h"

namespace mublaslt::host {
namespace {

bool multiplyWithLibrary(const Problem &problem, const Product &product,
                         Engine engine, Epilogue &epilogue) {
  if (product.depth == 0)
    return false;
  if (engine == Engine::Blas)
    return multiplyWithBlas(problem, product, epilogue);
  if (engine != Engine::OneDnn)
    return false;
  return problem.compute == Compute::I32
             ? multiplyBytesWithOneDnn(problem, product, epilogue)
             : multiplyFloatsWithOneDnn(problem, product, epilogue);
}

} // namespace

void multiply(const Problem &problem, const Product &product,
              const Algorithm &algorithm, void *workspace, Epilogue &epilogue) {
  if (multiplyWithLibrary(problem, product, algorithm.engine, epilogue))
    return;
  if (problem.isDouble())
    multiplyWithLoops(problem, product, epilogue);
  else
    multiplyWithKernels(problem, product, algorithm, workspace, epilogue);
}

void run(const Problem &problem, const Algorithm *algorithm, void *workspace) {
  Epilogue epilogue(problem);
  int mantissaBits = -1;
  if (problem.product.rows && problem.product.cols) {
    Scratch xMemory, wMemory;
    Product product = realProduct(problem, xMemory, wMemory);
    if (problem.compute == Compute::FixedPoint)
      mantissaBits = emulateFixedPoint(problem, product, epilogue);
    bool emulated =
        mantissaBits >= 0 || (problem.compute == Compute::BF16x9 &&
                              emulateBf16x9(problem, product, epilogue));
    if (!emulated)
      multiply(problem, product,
               algorithm ? *algorithm : preferredAlgorithm(problem, product),
               workspace, epilogue);
  }
  epilogue.finish();
  if (problem.emulation.bitsUsed)
    *problem.emulation.bitsUsed = mantissaBits;
}

} // namespace mublaslt::host
