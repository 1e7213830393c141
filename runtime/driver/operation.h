// A matmul descriptor. It holds the pointers of one call at a time.
#pragma once

#include "driver/library.h"

#include <optional>

namespace mublasltrt {

class Operation {
public:
  Operation(const Library &library, const GemmSpec &spec);

  void bind(const PerOperand<void *> &pointers);
  // For a library that reads descriptors late. It adds them to `inUse`, and
  // from then on they never change.
  void bindPermanently(const PerOperand<void *> &pointers,
                       std::vector<Handle> &inUse);
  // Whether `bindPermanently` can take these.
  bool accepts(const PerOperand<void *> &pointers) const;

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
  std::optional<PerOperand<void *>> permanentPointers;
};

} // namespace mublasltrt
