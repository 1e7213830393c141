// The table of activations. The dialect's checks derive from it, and so do the
// targets' features, the report's names, the legalizer's formulas, the matcher
// and the probe's checks. docs/extending.md says how to add a row.
#ifndef MUBLASLT_ACTIVATIONS_TD
#define MUBLASLT_ACTIVATIONS_TD

// The function that an activation computes. TableGen has no real numbers, so
// those are strings.
class Mublaslt_Curve<string kind_> {
  string kind = kind_;
  list<string> scales = ["1"];
  string cubic = "0";
}

// max(x, 0). Its aux is a bit mask; that of any other curve is x itself.
def Mublaslt_Ramp : Mublaslt_Curve<"ramp">;

// x * (1 + erf(x / sqrt(2))) / 2.
def Mublaslt_ErfGate : Mublaslt_Curve<"erf">;

// x * (1 + tanh(scale * (x + cubic * x^3))) / 2. The first scale is the true
// one, and the matcher also accepts the others.
class Mublaslt_TanhGate<list<string> scales_, string cubic_ = "0">
    : Mublaslt_Curve<"tanh"> {
  let scales = scales_;
  let cubic = cubic_;
}

// `value` is its number in the C++ enum. With a `backward` number it also has
// `aux`, and a derivative whose word starts with a "d". The report names that
// derivative after the `family`.
class Mublaslt_Row<string symbol_, int value_, string word_, string title_,
                   Mublaslt_Curve curve_, int backward_ = 0,
                   string family_ = word_> {
  string symbol = symbol_;
  int value = value_;
  string word = word_;
  string title = title_;
  Mublaslt_Curve curve = curve_;
  int backward = backward_;
  string family = family_;
}

def Mublaslt_Activations {
  list<Mublaslt_Row> rows = [
    Mublaslt_Row<"Relu", 1, "relu", "ReLU", Mublaslt_Ramp, 4>,
    Mublaslt_Row<"GeluErf", 2, "gelu_erf", "GELU, erf form", Mublaslt_ErfGate,
                 5, "gelu">,
    // The scale is sqrt(2 / pi). torch-mlir takes 22/7 for pi.
    Mublaslt_Row<"GeluTanh", 3, "gelu_tanh", "GELU, tanh form",
                 Mublaslt_TanhGate<["0.7978845608028654", "0.7977240352174656"],
                                   "0.044715">, 6, "gelu">
  ];
  list<Mublaslt_Row> trainable = !filter(row, rows, !ne(row.backward, 0));
}

#endif // MUBLASLT_ACTIVATIONS_TD
