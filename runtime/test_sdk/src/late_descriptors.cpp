#include "late_descriptors.h"

#include <algorithm>
#include <cstdio>
#include <map>
#include <memory>
#include <mublasLt.h>
#include <musa.h>
#include <mutex>

extern "C" {
decltype(mublasLtMatmulDescSetAttribute) hostMatmulDescSetAttribute;
decltype(mublasLtMatmulDescDestroy) hostMatmulDescDestroy;
decltype(mublasLtMatrixLayoutSetAttribute) hostMatrixLayoutSetAttribute;
decltype(mublasLtMatrixLayoutDestroy) hostMatrixLayoutDestroy;
decltype(mublasLtEmulationDescSetAttribute) hostEmulationDescSetAttribute;
decltype(mublasLtEmulationDescDestroy) hostEmulationDescDestroy;
}

namespace {

// Never destroyed, since exit handlers still destroy descriptors.
struct Contents {
  std::mutex mutex;
  // Each token stands for what its descriptor holds at present.
  std::map<const void *, std::shared_ptr<void>> tokens;
} &contents = *new Contents;

template <class Descriptor> Descriptor changing(Descriptor descriptor) {
  std::lock_guard lock(contents.mutex);
  contents.tokens.erase(descriptor);
  return descriptor;
}

} // namespace

test_sdk::Work
test_sdk::readerOf(std::initializer_list<const void *> descriptors) {
  std::vector<std::weak_ptr<void>> tokens;
  std::lock_guard lock(contents.mutex);
  for (const void *descriptor : descriptors)
    if (descriptor)
      tokens.push_back(
          contents.tokens.emplace(descriptor, std::make_shared<char>())
              .first->second);
  return [tokens] {
    if (std::none_of(tokens.begin(), tokens.end(),
                     [](const auto &token) { return token.expired(); }))
      return MUSA_SUCCESS;
    std::fprintf(stderr, "MUSA test SDK: a descriptor was changed or destroyed "
                         "before its matmul had finished\n");
    return MUSA_ERROR_INVALID_HANDLE;
  };
}

mublasStatus_t
mublasLtMatmulDescSetAttribute(mublasLtMatmulDesc_t desc,
                               mublasLtMatmulDescAttributes_t attribute,
                               const void *value, size_t bytes) {
  return hostMatmulDescSetAttribute(changing(desc), attribute, value, bytes);
}

mublasStatus_t mublasLtMatmulDescDestroy(mublasLtMatmulDesc_t desc) {
  return hostMatmulDescDestroy(changing(desc));
}

mublasStatus_t
mublasLtMatrixLayoutSetAttribute(mublasLtMatrixLayout_t layout,
                                 mublasLtMatrixLayoutAttribute_t attribute,
                                 const void *value, size_t bytes) {
  return hostMatrixLayoutSetAttribute(changing(layout), attribute, value,
                                      bytes);
}

mublasStatus_t mublasLtMatrixLayoutDestroy(mublasLtMatrixLayout_t layout) {
  return hostMatrixLayoutDestroy(changing(layout));
}

mublasStatus_t
mublasLtEmulationDescSetAttribute(mublasLtEmulationDesc_t desc,
                                  mublasLtEmulationDescAttributes_t attribute,
                                  const void *value, size_t bytes) {
  return hostEmulationDescSetAttribute(changing(desc), attribute, value, bytes);
}

mublasStatus_t mublasLtEmulationDescDestroy(mublasLtEmulationDesc_t desc) {
  return hostEmulationDescDestroy(changing(desc));
}
