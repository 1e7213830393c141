// f32 and bf16 products on oneDNN's matmul. Its own epilogues lose NaN and
// infinity, so ours follows as a second pass.
#include "core/failure.h"
#include "core/operands.h"
#include "products/libraries.h"
#include "products/products.h"
#include "products/tiling.h"

#include <array>
#include <climits>
#include <numeric>
#include <vector>

namespace mublaslt::host {

#ifndef MUBLASLT_ONEDNN_PATH

bool multiplyFloatsWithOneDnn(const Problem &, Product, Epilogue &) {
  return false;
}

#else

template <class T> using Owned = std::unique_ptr<T, dnnl_status_t (*)(T *)>;

namespace {

void check(dnnl_status_t status) {
  if (status == dnnl_out_of_memory)
    throw std::bad_alloc();
  requireSupported(status != dnnl_unimplemented,
                   "oneDNN has no kernel for this product");
  if (status != dnnl_success)
    throw Failure{Failure::Execution, "oneDNN reported an error"};
}

template <class T, class Create, class... Arguments>
Owned<T> make(dnnl_status_t (*destroy)(T *), Create create,
              Arguments... arguments) {
  T *object = nullptr;
  check(create(&object, arguments...));
  return {object, destroy};
}

// Three sizes, three strides and a type.
using Tensor = std::array<dnnl_dim_t, 7>;

Tensor tensorOf(const Operand &operand, const OperandShape &shape,
                bool linesFirst) {
  BlasLayout layout(operand, shape.lines, shape.depth);
  Index line = layout.linesAreRows ? layout.leading : 1,
        step = layout.linesAreRows ? 1 : layout.leading;
  Index batch =
      shape.batches > 1
          ? operand.batch
          : layout.leading * (layout.linesAreRows ? shape.lines : shape.depth);
  Index type = operand.type == Type::BF16 ? dnnl_bf16 : dnnl_f32;
  return linesFirst ? Tensor{shape.batches, shape.lines, shape.depth, batch,
                             line,          step,        type}
                    : Tensor{shape.batches, shape.depth, shape.lines, batch,
                             step,          line,        type};
}

std::array<Tensor, 3> tensorsOf(const Product &p) {
  return {
      tensorOf(p.x, shapeOfX(p), true), tensorOf(p.w, shapeOfW(p), false),
      Tensor{p.batches, p.rows, p.cols, p.rows * p.cols, p.cols, 1, dnnl_f32}};
}

// oneDNN's fast kernels assume packed batches, and offsets that fit 32 bits.
bool isPlain(const Tensor &t) {
  Index extent = std::max(t[1] * t[4], t[2] * t[5]);
  return extent < INT_MAX / 4 &&
         (t[0] == 1 || (t[3] == extent && extent == t[1] * t[2]));
}

} // namespace

struct OneDnnPrimitive {
  std::array<Tensor, 3> tensors; // X, W and the sums.
  int threads;
  Owned<dnnl_primitive_desc> description;
  Owned<dnnl_primitive> primitive;
};

namespace {

// Null if oneDNN has no implementation.
std::shared_ptr<const OneDnnPrimitive>
create(const OneDnn &api, const std::array<Tensor, 3> &tensors, int threads) {
  auto describe = [&](const Tensor &t) {
    return make(api.memory_desc_destroy, api.memory_desc_create_with_strides, 3,
                &t[0], dnnl_data_type_t(t[6]), &t[3]);
  };
  auto x = describe(tensors[0]), w = describe(tensors[1]),
       sums = describe(tensors[2]);
  auto attributes = make(api.primitive_attr_destroy, api.primitive_attr_create);
  // With the library's own scratchpad a primitive belongs to one thread.
  check(api.primitive_attr_set_scratchpad_mode(attributes.get(),
                                               dnnl_scratchpad_mode_user));
  check(api.primitive_attr_set_fpmath_mode(attributes.get(),
                                           dnnl_fpmath_mode_strict));
  dnnl_primitive_desc_t found = nullptr;
  if (api.matmul_primitive_desc_create(&found, api.engine, x.get(), w.get(),
                                       nullptr, sums.get(),
                                       attributes.get()) != dnnl_success)
    return nullptr;
  Owned<dnnl_primitive_desc> description(found, api.primitive_desc_destroy);
  auto primitive = make(api.primitive_destroy, api.primitive_create, found);
  return std::shared_ptr<const OneDnnPrimitive>(new OneDnnPrimitive{
      tensors, threads, std::move(description), std::move(primitive)});
}

void execute(const OneDnn &api, const OneDnnPrimitive &matmul, const Product &p,
             void *sums) {
  auto layoutOf = [&](dnnl_query_t what) {
    return api.primitive_desc_query_md(matmul.description.get(), what, 0);
  };
  auto wrap = [&](dnnl_query_t what, const void *data) {
    return make(api.memory_destroy, api.memory_create, layoutOf(what),
                api.engine, const_cast<void *>(data));
  };
  Scratch padMemory;
  auto x = wrap(dnnl_query_src_md, p.x.data),
       w = wrap(dnnl_query_weights_md, p.w.data),
       out = wrap(dnnl_query_dst_md, sums);
  auto pad = wrap(dnnl_query_scratchpad_md,
                  padMemory.take<char>(api.memory_desc_get_size(
                      layoutOf(dnnl_query_scratchpad_md))));
  const dnnl_exec_arg_t arguments[] = {{DNNL_ARG_SRC, x.get()},
                                       {DNNL_ARG_WEIGHTS, w.get()},
                                       {DNNL_ARG_DST, out.get()},
                                       {DNNL_ARG_SCRATCHPAD, pad.get()}};
  auto stream = make(api.stream_destroy, api.stream_create, api.engine,
                     unsigned(dnnl_stream_default_flags));
  check(api.primitive_execute(matmul.primitive.get(), stream.get(), 4,
                              arguments));
  check(api.stream_wait(stream.get()));
}

// oneDNN picks its kernels by CPU, so each type is tried on a product of small
// integers before it is trusted.
bool multipliesRightly(const OneDnn &api, Type type) {
  constexpr Index kRows = 33, kCols = 35, kDepth = 38;
  std::vector<float> values(kCols * kDepth), stored(values.size()),
      sums(kRows * kCols);
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = float(i * i % 13) - 6;
  kernels().narrow(values.data(), values.size(), type, stored.data());
  const Operand both = {stored.data(), type, kDepth, 1};
  const Product p = {both, both, 1, kRows, kCols, kDepth};
  withOpenMpThreads(1, [&] {
    if (auto matmul = create(api, tensorsOf(p), 1))
      execute(api, *matmul, p, sums.data());
  });
  for (Index i = 0; i < kRows * kCols; ++i) {
    const float *x = &values[i / kCols * kDepth],
                *w = &values[i % kCols * kDepth];
    if (sums[i] != std::inner_product(x, x + kDepth, w, 0.0f))
      return false;
  }
  return true;
}

template <Type T> bool isTrusted(const OneDnn &api) {
  static const bool trusted = multipliesRightly(api, T);
  return trusted;
}

} // namespace

bool multiplyFloatsWithOneDnn(const Problem &problem, Product p,
                              Epilogue &epilogue) {
  if (problem.d.tabled)
    return false;
  const OneDnn &api = *oneDnn();
  bool inBf16 = api.hasBf16 && p.x.type == Type::BF16 && p.w.type == Type::BF16;
  if (!(inBf16 ? isTrusted<Type::BF16>(api) : isTrusted<Type::F32>(api)))
    return false;
  Scratch xMemory, wMemory, sumsMemory;
  if (!inBf16 && p.x.type != Type::F32)
    p.x = widened(p.x, shapeOfX(p), Type::F32, problem.threadLimit, xMemory);
  if (!inBf16 && p.w.type != Type::F32)
    p.w = widened(p.w, shapeOfW(p), Type::F32, problem.threadLimit, wMemory);
  const std::array<Tensor, 3> tensors = tensorsOf(p);
  if (!std::all_of(tensors.begin(), tensors.end(), isPlain) ||
      std::max(tensors[0][0], tensors[1][0]) != p.batches)
    return false;
  if (inBf16 && !suitsBf16Instructions(p, problem.threadLimit))
    return false;

  const Grid &d = problem.d;
  bool intoD = epilogue.isFused() && problem.c.data != d.data &&
               d.row == p.cols &&
               (p.batches == 1 || d.batch == p.rows * p.cols);
  float *sums = intoD ? static_cast<float *>(d.data)
                      : sumsMemory.take<float>(p.batches, p.rows, p.cols);
  const int threads = threadsFor(problem, p);
  std::shared_ptr<const OneDnnPrimitive> matmul =
      std::atomic_load(&problem.memo->primitive);
  withOpenMpThreads(threads, [&] {
    if (!matmul || matmul->tensors != tensors || matmul->threads != threads)
      std::atomic_store(&problem.memo->primitive,
                        matmul = create(api, tensors, threads));
    if (matmul)
      execute(api, *matmul, p, sums);
  });
  if (!matmul)
    return false;

  const Tiling tiling(p, threads, {1, 16, 1, p.cols, p.rows, p.cols});
  const int copiers =
      threadsToCopy({p.batches, p.rows, p.cols}, problem.threadLimit);
  parallelForEach(copiers, tiling.count(), [&](Index task) {
    const Tile tile = tiling[task];
    const Index row = tile.batch * p.rows + tile.row;
    epilogue.apply(tile, sums + row * p.cols + tile.col, p.cols);
  });
  return true;
}

#endif

} // namespace mublaslt::host
