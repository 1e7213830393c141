// A matmul descriptor. It holds the pointers of one call at a time.
#ifndef MUBLASLTRT_DRIVER_OPERATION_H
#define MUBLASLTRT_DRIVER_OPERATION_H

#include "driver/library.h"

namespace mublasltrt {

class Operation {
public:
  Operation(const Library &library, const GemmSpec &spec);

  void bind(const PerOperand<void *> &pointers);

  mublasLtMatmulDesc_t get() const {
    return static_cast<mublasLtMatmulDesc_t>(descriptor.get());
  }

private:
  using Attribute = mublasLtMatmulDescAttributes_t;

  // Attributes have exact widths, so the caller names the type.
  template <typename Value>
  void set(Attribute attribute, std::common_type_t<Value> value) {
    CALL_LIBRARY(mublasLtMatmulDescSetAttribute, get(), attribute, &value,
                 sizeof value);
  }

  void describeFactors(const GemmSpec &spec);
  void describeEpilogue(const GemmSpec &spec);
  void describeGelu(const Library &library, const GemmSpec &spec);
  void describeScales(const GemmSpec &spec);
  void describeEmulation(const GemmSpec &spec);
  void bindMantissaBits(void *pointer);

  Handle emulation, descriptor;
  std::vector<std::pair<int, Attribute>> pointerAttributes;
  bool reportsMantissaBits = false;
};

} // namespace mublasltrt

#endif
