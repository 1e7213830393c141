// The formula of mublaslt.matmul, element by element.
#include "matmul.h"

using namespace mublasltrt;

namespace {

double gelu(double x, bool tanh) {
  const double inner = std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x);
  return 0.5 * x * (1 + (tanh ? std::tanh(inner) : std::erf(x / M_SQRT2)));
}

class Reference {
public:
  explicit Reference(const Matmul &matmul)
      : matmul(matmul), batch(matmul.operands.at(role::d).sizes),
        activation(matmul.attribute(MUBLASLTRT_ATTR_ACTIVATION)),
        gradient(matmul.attribute(MUBLASLTRT_ATTR_BIAS_GRAD)) {
    n = batch.back();
    m = batch.end()[-2];
    batch.resize(batch.size() - 2);
    k = matmul.operands.at(role::a)
            .sizes
            .end()[matmul.attribute(MUBLASLTRT_ATTR_TRANSPOSE_A) ? -2 : -1];
    for (const auto &[which, tensor] : matmul.operands) {
      sizes[which] = &tensor.sizes;
      values[which] = tensor.get();
    }
    for (const int which : {role::aux, role::biasGrad, role::amaxD})
      if (sizes[which] && (which != role::aux || !isBackward()))
        outputs.push_back(which);
    for (const int which : outputs)
      values[which].assign(values[which].size(), 0);
  }

  std::map<int, Values> evaluate() {
    for (int64_t index = 0; index < countOf(batch); ++index) {
      entry = unravel(index, batch);
      a = linesOf(role::a, m);
      b = linesOf(role::b, n);
      for (int64_t row = 0; row < m; ++row)
        for (int64_t column = 0; column < n; ++column)
          evaluateElement(row, column);
      sumInput();
    }
    std::map<int, Values> result{{role::d, values[role::d]}};
    for (const int which : outputs)
      result[which] = values[which];
    return result;
  }

private:
  bool isBackward() const {
    return activation == MUBLASLTRT_ACTIVATION_DRELU ||
           activation == MUBLASLTRT_ACTIVATION_DGELU_ERF ||
           activation == MUBLASLTRT_ACTIVATION_DGELU_TANH;
  }

  // In the current batch entry, with broadcasting.
  Value &at(int which, std::initializer_list<int64_t> inner) {
    const Sizes &shape = *sizes[which];
    const size_t batchRank = shape.size() - inner.size();
    int64_t index = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis)
      index =
          index * shape[axis] +
          (axis < batchRank ? entry[axis] : inner.begin()[axis - batchRank]) %
              shape[axis];
    return values[which][index];
  }

  Value scale(int which, int64_t line, int64_t along) {
    if (!sizes[which])
      return 1;
    constexpr int64_t blocks[] = {0, 0, 16, 32, 128, 128};
    const int64_t mode =
        matmul.attribute(MUBLASLTRT_ATTR_SCALE_A_MODE + which - role::scaleA);
    if (mode <= MUBLASLTRT_SCALE_VECTOR)
      return mode ? at(which, {line}) : at(which, {});
    return at(which, {mode == MUBLASLTRT_SCALE_BLOCK128X128 ? line / 128 : line,
                      along / blocks[mode]});
  }

  // op(A) at (line, along), or op(B) at (along, line).
  Value input(int which, int64_t line, int64_t along) {
    const int64_t transpose =
        matmul.attribute(MUBLASLTRT_ATTR_TRANSPOSE_A + which);
    const Value value = (transpose != 0) == (which == role::b)
                            ? at(which, {line, along})
                            : at(which, {along, line});
    return (transpose == 2 ? std::conj(value) : value) *
           scale(role::scaleA + which, line, along);
  }

  Values linesOf(int which, int64_t lines) {
    Values result;
    for (int64_t index = 0; index < lines * k; ++index)
      result.push_back(input(which, index / k, index % k));
    return result;
  }

  Value factor(int which, int64_t column) {
    if (!sizes[which])
      return which == role::alpha ? matmul.alpha : matmul.beta;
    return matmul.attribute(MUBLASLTRT_ATTR_ALPHA_VECTOR + which - role::alpha)
               ? at(which, {column})
               : at(which, {});
  }

  Value activate(Value x, int64_t row, int64_t column) {
    // The library's one GELU on a MUSA device is the erf form.
    const bool tanh = activation % 3 == 0 && !targetIs("musa");
    const int bit = 1 << column % 8;
    switch (activation) {
    case MUBLASLTRT_ACTIVATION_NONE:
      return x;
    case MUBLASLTRT_ACTIVATION_RELU:
      if (sizes[role::aux] && x.real() > 0)
        at(role::aux, {row, column / 8}) += bit;
      return x.real() < 0 ? 0 : x;
    case MUBLASLTRT_ACTIVATION_DRELU:
      return int(at(role::aux, {row, column / 8}).real()) & bit ? x : 0;
    }
    if (isBackward()) {
      const double kept = at(role::aux, {row, column}).real(), step = 1e-4;
      const auto rise = [&](double by) {
        return gelu(kept + by, tanh) - gelu(kept - by, tanh);
      };
      return x * (8 * rise(step) - rise(2 * step)) / (12 * step);
    }
    if (sizes[role::aux])
      at(role::aux, {row, column}) = x;
    return gelu(x.real(), tanh);
  }

  void evaluateElement(int64_t row, int64_t column) {
    const int64_t fill = matmul.attribute(MUBLASLTRT_ATTR_FILL_MODE);
    if ((fill == 1 && column > row) || (fill == 2 && column < row))
      return;
    Value x = 0;
    for (int64_t along = 0; along < k; ++along)
      x += a[row * k + along] * b[column * k + along];
    x *= factor(role::alpha, column);
    if (sizes[role::c] && factor(role::beta, column) != 0.0)
      x += factor(role::beta, column) * scale(role::scaleC, row, column) *
           at(role::c, {row, column});
    if (sizes[role::bias])
      x += at(role::bias, {column});
    const Value y = activate(x, row, column);
    if (sizes[role::amaxD])
      values[role::amaxD][0] =
          std::max(values[role::amaxD][0].real(), std::abs(y));
    if (gradient == MUBLASLTRT_BIAS_GRAD_D)
      at(role::biasGrad, {column}) += y;
    at(role::d, {row, column}) = y * scale(role::scaleD, row, column);
  }

  void sumInput() {
    if (gradient <= MUBLASLTRT_BIAS_GRAD_D)
      return;
    const int which = gradient == MUBLASLTRT_BIAS_GRAD_A ? role::a : role::b;
    for (int64_t line = 0; line < (which == role::a ? m : n); ++line)
      for (int64_t along = 0; along < k; ++along)
        at(role::biasGrad, {line}) += input(which, line, along);
  }

  const Matmul &matmul;
  Sizes batch, entry;
  Values a, b; // Of the entry, scaled, with K innermost.
  int64_t m, n, k, activation, gradient;
  PerOperand<const Sizes *> sizes = {};
  PerOperand<Values> values;
  std::vector<int> outputs;
};

} // namespace

std::map<int, Values> Matmul::expected() const {
  return Reference(*this).evaluate();
}
