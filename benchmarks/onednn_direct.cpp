// The peer that calls oneDNN directly: y = gelu_erf(x @ w.T + bias) in f32 as
// one fused primitive, on row-major data and with the weights as they are.
#include <oneapi/dnnl/dnnl.hpp>

#include <cstdint>
#include <unordered_map>

namespace {

struct Plan {
  dnnl::engine engine{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream{engine};
  dnnl::matmul matmul;
  std::unordered_map<int, dnnl::memory> arguments;

  Plan(int64_t m, int64_t n, int64_t k) {
    using Tag = dnnl::memory::format_tag;
    constexpr auto f32 = dnnl::memory::data_type::f32;
    const dnnl::memory::desc x({m, k}, f32, Tag::ab), w({k, n}, f32, Tag::ba),
        bias({1, n}, f32, Tag::ab), y({m, n}, f32, Tag::ab);
    dnnl::post_ops epilogue;
    epilogue.append_eltwise(dnnl::algorithm::eltwise_gelu_erf, 0, 0);
    dnnl::primitive_attr attributes;
    attributes.set_post_ops(epilogue);
    matmul = dnnl::matmul(
        dnnl::matmul::primitive_desc(engine, x, w, bias, y, attributes));
    for (const auto &[role, layout] : {std::pair{DNNL_ARG_SRC, x},
                                       {DNNL_ARG_WEIGHTS, w},
                                       {DNNL_ARG_BIAS, bias},
                                       {DNNL_ARG_DST, y}})
      arguments[role] = dnnl::memory(layout, engine, DNNL_MEMORY_NONE);
  }
};

} // namespace

extern "C" {

// Returns NULL on failure.
void *direct_create(int64_t m, int64_t n, int64_t k) {
  try {
    return new Plan(m, n, k);
  } catch (const std::exception &) {
    return nullptr;
  }
}

// Returns 0 on success.
int direct_run(void *handle, const void *x, const void *w, const void *bias,
               void *y, void * /*stream*/) {
  Plan &plan = *static_cast<Plan *>(handle);
  try {
    plan.arguments[DNNL_ARG_SRC].set_data_handle(const_cast<void *>(x));
    plan.arguments[DNNL_ARG_WEIGHTS].set_data_handle(const_cast<void *>(w));
    plan.arguments[DNNL_ARG_BIAS].set_data_handle(const_cast<void *>(bias));
    plan.arguments[DNNL_ARG_DST].set_data_handle(y);
    plan.matmul.execute(plan.stream, plan.arguments);
    plan.stream.wait();
    return 0;
  } catch (const std::exception &) {
    return 1;
  }
}

void direct_destroy(void *handle) { delete static_cast<Plan *>(handle); }
}
