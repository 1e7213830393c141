#include "matmul.h"

#include "support/scalar.h"

using namespace mublasltrt;

namespace {

double toleranceOf(int32_t type) {
  if (isFloat8(type))
    return 0.07;
  if (type == bf16 || type == f16)
    return type == bf16 ? 0x1p-7 : 0x1p-10;
  return type == f64 || type == MUBLASLTRT_C128 ? 1e-12 : 2e-5;
}

} // namespace

Matmul::Matmul(int32_t type, int64_t m, int64_t n, int64_t k,
               const Sizes &batch) {
  const auto batched = [&](int64_t rows, int64_t columns) {
    Sizes sizes = batch;
    sizes.insert(sizes.end(), {rows, columns});
    return sizes;
  };
  input(role::a, type, batched(m, k));
  input(role::b, type, batched(k, n));
  output(role::d, type, batched(m, n));
}

Tensor &Matmul::input(int which, int32_t type, const Sizes &sizes,
                      const Layout &layout) {
  return output(which, type, sizes, layout).randomize();
}

Tensor &Matmul::output(int which, int32_t type, const Sizes &sizes,
                       const Layout &layout) {
  return operands[which] = Tensor(type, sizes, layout);
}

int64_t Matmul::attribute(int32_t name) const {
  return attributes.count(name) ? attributes.at(name) : 0;
}

void Matmul::describe(mublasltrt_instance *instance, int32_t site) const {
  mublasltrt_matmul_create(instance, site, "model.mlir:3:7");
  for (const auto &[name, value] : attributes)
    mublasltrt_matmul_set(instance, site, name, value);
  const double parts[] = {alpha.real(), alpha.imag(), beta.real(), beta.imag()};
  for (int part = 0; part < 4 && !factorsAtRunTime; ++part)
    mublasltrt_matmul_set_real(instance, site, MUBLASLTRT_ATTR_ALPHA + part,
                               parts[part]);
}

void Matmul::execute(mublasltrt_call *call, int32_t site) const {
  Array arrays[operandCount], *next = arrays;
  Value factors[] = {alpha, beta};
  int64_t present = 0;
  for (int which = 0; which < operandCount; ++which) {
    if (operands.count(which))
      *next++ = operands.at(which).array;
    else if (factorsAtRunTime &&
             (which == role::hostAlpha || which == role::hostBeta) &&
             !operands.count(which - role::hostAlpha + role::alpha))
      *next++ = {&factors[which - role::hostAlpha], MUBLASLTRT_C128, 0, {}, {}};
    else
      continue;
    present |= 1 << which;
  }
  mublasltrt_matmul(call, site, present, arrays);
}

Module Matmul::module() const {
  return Module([&](mublasltrt_instance *instance) { describe(instance); });
}

void Matmul::compare(const std::map<int, Values> &wanted) const {
  const std::string context = testContext;
  for (const auto &[which, values] : wanted) {
    testContext = concat(context, " output ", which, " of ", text());
    const Tensor &tensor = operands.at(which);
    double tolerance = toleranceOf(tensor.array.type);
    // cuBLASLt's GELU uses the hardware's approximate tanh.
    if (targetIs("cuda") && attribute(MUBLASLTRT_ATTR_ACTIVATION) % 3 != 1 &&
        attribute(MUBLASLTRT_ATTR_ACTIVATION))
      tolerance = std::max(tolerance, 1e-3);
    checkClose(tensor.get(), values,
               tensor.array.type >= MUBLASLTRT_BOOL ? 0 : tolerance);
  }
  testContext = context;
}

void Matmul::runAndCheck(Module &module, void *stream) const {
  const auto wanted = expected();
  module.run([&](mublasltrt_call *call, const Array *) { execute(call); }, {},
             {}, stream);
  try {
    compare(wanted);
  } catch (...) {
    testContext += mublasltrt_instance_matmuls(module.get());
    throw;
  }
}

Module Matmul::check() const {
  Module made = module();
  runAndCheck(made);
  return made;
}

std::string Matmul::text() const {
  std::string text;
  for (const auto &[which, tensor] : operands)
    text +=
        concat("operand ", which, ": ", layoutText(tensor.array),
               " aligned to ", alignmentOf(addressOf(tensor.array.data)), "; ");
  for (const auto &[name, value] : attributes)
    text += concat("attribute ", name, ": ", value, "; ");
  return text;
}
