// The host library as a device's: it checks memory, and queues its work. The
// host's own versions of the functions here are compiled under other names.
#include "api/descriptors.h"
#include "core/failure.h"
#include "core/scales.h"
#include "memory.h"
#include "streams.h"
#include "variant.h"

#include <algorithm>
#include <cstdio>
#include <map>
#include <musa.h>
#include <mutex>
#include <string>
#include <thread>

using namespace mublaslt::host;
using namespace test_sdk;

extern "C" {
decltype(mublasLtCreate) hostCreate;
decltype(mublasLtMatmul) hostMatmul;
decltype(mublasLtMatmulPreferenceSetAttribute) hostSetPreference;
}

namespace {

struct StrayPointer {
  const char *name;
};

void checkBytes(const char *name, const void *data, Index first, Index end) {
  if (data && end > first &&
      memoryAt(static_cast<const char *>(data) + first, end - first) ==
          Memory::Unknown)
    throw StrayPointer{name};
}

// `bits` is the size of an element.
void checkGrid(const char *name, const Grid &grid, Index batches, Index rows,
               Index cols, Index bits = 0) {
  bits = bits ? bits : 8 * sizeOf(grid.type);
  Index across = (batches - 1) * grid.batch,
        within = (rows - 1) * grid.row + (cols - 1) * grid.col + 1;
  if (rows && cols)
    checkBytes(name, grid.data, std::min<Index>(across, 0) * bits / 8,
               ceilDiv((std::max<Index>(across, 0) + within) * bits, 8));
}

void checkScale(const char *name, const Scale &scale, Index batches,
                Index lines, Index length) {
  Index count = scale.isVector()
                    ? lines
                    : ScaleLayout(scale.mode, lines, length).count(batches);
  checkBytes(name, scale.data, 0,
             count * (scale.mode == ScaleMode::Block16 ||
                              scale.mode == ScaleMode::Block32
                          ? 1
                          : 4));
}

void checkMemory(const Problem &p, int32_t pointerMode) {
  const auto [x, w, batches, rows, cols, depth] = p.product;
  checkGrid("A", {const_cast<void *>(w.data), w.type, w.line, w.step, w.batch},
            batches, cols, depth);
  checkGrid("B", {const_cast<void *>(x.data), x.type, x.line, x.step, x.batch},
            batches, rows, depth);
  checkGrid("C", p.c, batches, rows, cols);
  checkGrid("D", p.d, batches, rows, cols);
  checkGrid("the bias", p.bias, batches, 1,
            p.biasRole == BiasRole::GradientOfX ? rows : cols);
  checkGrid("aux", p.aux, batches, rows, cols,
            p.activation == Activation::Relu);
  if (pointerMode != MUBLASLT_POINTER_MODE_HOST)
    checkGrid("alpha", p.alpha, batches, 1, cols);
  if (pointerMode == MUBLASLT_POINTER_MODE_DEVICE ||
      pointerMode == MUBLASLT_POINTER_MODE_DEVICE_VECTOR)
    checkGrid("beta", p.beta, batches, 1, cols);
  checkScale("A's scale", p.scaleW, w.batch ? batches : 1, cols, depth);
  checkScale("B's scale", p.scaleX, x.batch ? batches : 1, rows, depth);
  for (const Scale &scale : {p.scaleC, p.scaleD, p.scaleAux, p.scaleOut})
    checkScale("a scale of C, D or aux", scale, batches, rows, cols);
  for (void *amax : {p.amaxD, p.amaxAux})
    checkBytes("an amax", amax, 0, p.isDouble() ? 8 : 4);
  checkBytes("the mantissa bit count", p.emulation.bitsUsed, 0, 4);
}

// Never destroyed, since exit handlers still destroy descriptors.
struct Contents {
  std::mutex mutex;
  // Each token stands for what its descriptor holds at present.
  std::map<const void *, std::shared_ptr<void>> tokens;
} &contents = *new Contents;

void forget(const void *descriptor) {
  std::lock_guard lock(contents.mutex);
  contents.tokens.erase(descriptor);
}

[[maybe_unused]] const auto watcher = descriptorWatcher = forget;

// The library may read a matmul's descriptors until its work has finished. This
// work fails if one has since been changed or destroyed. Null ones are ignored.
Work readerOf(std::initializer_list<const void *> descriptors) {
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

// A call with its own copy of its descriptors, so that a caller that changes
// them too early gets an error and not a crash.
Work workOf(mublasLtHandle_t handle, Call call, Type factorType,
            const mublasLtMatmulAlgo_t *algo, void *workspace, size_t bytes) {
  std::vector<std::shared_ptr<void>> copies;
  const auto keep = [&](auto *&pointer) {
    if (!pointer)
      return;
    auto copy = std::make_shared<std::decay_t<decltype(*pointer)>>(*pointer);
    pointer = copy.get();
    copies.push_back(copy);
  };
  const auto keepFactor = [&](const void *&factor) {
    auto copy = std::make_shared<std::string>(static_cast<const char *>(factor),
                                              sizeOf(factorType));
    factor = copy->data();
    copies.push_back(copy);
  };
  keep(handle);
  keep(algo);
  keep(call.operation);
  keep(call.operation->emulation);
  for (auto *layout :
       {&call.layoutA, &call.layoutB, &call.layoutC, &call.layoutD})
    keep(*layout);
  const int32_t mode = call.operation->pointerMode;
  if (mode == MUBLASLT_POINTER_MODE_HOST)
    keepFactor(call.alpha);
  if (mode == MUBLASLT_POINTER_MODE_HOST ||
      mode == MUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_HOST)
    keepFactor(call.beta);
  return [=, copies = std::move(copies)] {
    const mublasStatus_t status =
        hostMatmul(handle, call.operation, call.alpha, call.a, call.layoutA,
                   call.b, call.layoutB, call.beta, call.c, call.layoutC,
                   call.d, call.layoutD, algo, workspace, bytes, nullptr);
    return status ? MUSA_ERROR_INVALID_VALUE : MUSA_SUCCESS;
  };
}

bool deviceLacks(Type input) {
  return (isFp8(input) && (hasWord("mp_21") || hasWord("mp_22"))) ||
         (input == Type::BF16 && hasWord("mp_21"));
}

// Far longer than a kernel takes over the result, even on this device.
Work delayOfEpilogue(const Problem &problem) {
  const Product &product = problem.product;
  const std::chrono::microseconds delay(product.batches * product.rows *
                                        product.cols);
  return [delay] { return std::this_thread::sleep_for(delay), MUSA_SUCCESS; };
}

} // namespace

// No public client sets any other attribute.
mublasStatus_t mublasLtMatmulPreferenceSetAttribute(
    mublasLtMatmulPreference_t preference,
    mublasLtMatmulPreferenceAttributes_t attribute, const void *value,
    size_t bytes) {
  return release && attribute != MUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES
             ? MUBLAS_STATUS_NOT_SUPPORTED
             : hostSetPreference(preference, attribute, value, bytes);
}

mublasStatus_t mublasLtCreate(mublasLtHandle_t *handle) {
  if (hasWord("absent"))
    return MUBLAS_STATUS_NOT_INITIALIZED;
  mublasStatus_t status = hostCreate(handle);
  return status == MUBLAS_STATUS_SUCCESS && isFaulty()
             ? mublasLtExtSimulateDevice(*handle)
             : status;
}

mublasStatus_t
mublasLtMatmul(mublasLtHandle_t handle, mublasLtMatmulDesc_t desc,
               const void *alpha, const void *A, mublasLtMatrixLayout_t Adesc,
               const void *B, mublasLtMatrixLayout_t Bdesc, const void *beta,
               const void *C, mublasLtMatrixLayout_t Cdesc, void *D,
               mublasLtMatrixLayout_t Ddesc, const mublasLtMatmulAlgo_t *algo,
               void *workspace, size_t workspaceBytes,
               musaStream_t streamHandle) {
  if (!handle)
    return MUBLAS_STATUS_NOT_INITIALIZED;
  const Call call = {desc,  Adesc, Bdesc, Cdesc, Ddesc, true,
                     alpha, A,     B,     beta,  C,     D};
  Stream *stream = findStream(streamHandle);
  try {
    require(stream, "no such stream");
    Problem problem = problemOf(call);
    checkMemory(problem, desc->pointerMode);
    checkBytes("the workspace", workspace, 0, workspaceBytes);
    requireSupported(!deviceLacks(problem.product.w.type),
                     "the device lacks this type");
    mublasLtContext checker = *handle;
    checker.onlyChecks = true;
    if (const mublasStatus_t status = hostMatmul(
            &checker, desc, alpha, A, Adesc, B, Bdesc, beta, C, Cdesc, D, Ddesc,
            algo, workspace, workspaceBytes, nullptr))
      return status;
    // With f32 inputs, the real library waits for the stream inside the call.
    if (handle->simulatesDevice && problem.product.w.type == Type::F32 &&
        !mayWaitFor(*stream))
      return MUBLAS_STATUS_EXECUTION_FAILED;
    submit(*stream, workOf(handle, call, problem.alpha.type, algo, workspace,
                           workspaceBytes));
    submit(*stream,
           readerOf({desc, desc->emulation, Adesc, Bdesc, Cdesc, Ddesc}));
    if (hasWord("slow-epilogues") &&
        desc->epilogue != MUBLASLT_EPILOGUE_DEFAULT)
      submit(*stream, delayOfEpilogue(problem));
    return MUBLAS_STATUS_SUCCESS;
  } catch (const Failure &failure) {
    return failure.kind == Failure::Invalid ? MUBLAS_STATUS_INVALID_VALUE
                                            : MUBLAS_STATUS_NOT_SUPPORTED;
  } catch (const StrayPointer &stray) {
    std::fprintf(stderr,
                 "MUSA test SDK: %s does not lie within device memory\n",
                 stray.name);
    return MUBLAS_STATUS_EXECUTION_FAILED;
  }
}
