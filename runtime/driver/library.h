// The matmul library on one device.
#pragma once

#include "driver/gemm.h"
#include "driver/names.h"

#include <map>
#include <mutex>

namespace mublasltrt {

enum class GeluForms {
  Both,     // By the host library's extension.
  TanhOnly, // cuBLASLt.
  Unknown   // The device's profile says which, when a program is compiled.
};

struct LibraryTraits {
  GeluForms gelu;
  bool handlePerStream;
  int64_t workspaceLimit;
  // Descriptors must stay alive and unchanged until the queued work finishes.
  bool readsDescriptorsLate;
};

class Library {
public:
  explicit Library(LibraryTraits traits);

  mublasLtHandle_t handleFor(void *stream) {
    return traits.handlePerStream && stream ? ownHandleOf(stream) : handle;
  }

  static std::string version();
  // What the SDK lacks of the names that the back end uses, between spaces.
  static std::string undeclaredNames();
  static std::string unexportedNames();
  static bool takesBatchedScalars();
  static bool takesPointerTables();

  const LibraryTraits traits;

private:
  mublasLtHandle_t ownHandleOf(void *stream);

  mublasLtHandle_t handle = nullptr;
  std::mutex mutex;
  std::map<void *, mublasLtHandle_t> streamHandles;
};

std::unique_ptr<Gemm> makeLibraryGemm(Library &library, const GemmSpec &spec);

// As in "mublasLtMatmul returned MUBLAS_STATUS_NOT_SUPPORTED".
std::string describeStatus(const char *function, mublasStatus_t status);

bool isOutOfMemory(mublasStatus_t status);
// The device has failed, perhaps after writing part of a result.
bool isExecutionFailure(mublasStatus_t status);
void checkStatus(const char *function, mublasStatus_t status);

#define CALL_LIBRARY(function, ...)                                            \
  checkStatus(SPELLING(function), function(__VA_ARGS__))

} // namespace mublasltrt
