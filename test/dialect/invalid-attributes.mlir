// RUN: mublaslt-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{epilogue has 'gelu', but its words must be among bias, relu, gelu_erf}}
#invalid = #mublaslt.epilogue<gelu>

// -----

// expected-error @+1 {{epilogue has 'none', but its words must be among}}
#invalid = #mublaslt.epilogue<none>

// -----

// expected-error @+1 {{epilogue has both 'relu' and 'gelu_erf', but must have only one}}
#invalid = #mublaslt.epilogue<relu, gelu_erf>

// -----

// expected-error @+1 {{epilogue has both 'bias' and 'bias_grad_a', but must have only one}}
#invalid = #mublaslt.epilogue<bias, bias_grad_a>

// -----

// expected-error @+1 {{epilogue has both 'bias' and 'drelu', but must have only one}}
#invalid = #mublaslt.epilogue<bias, drelu>

// -----

// expected-error @+1 {{epilogue has both 'relu' and 'bias_grad_b', but must have only one}}
#invalid = #mublaslt.epilogue<relu, bias_grad_b>

// -----

// expected-error @+1 {{epilogue's activation is none, but aux needs relu, gelu_erf or gelu_tanh}}
#invalid = #mublaslt.epilogue<bias, aux>

// -----

// expected-error @+1 {{epilogue's activation is drelu, but aux needs relu, gelu_erf or gelu_tanh}}
#invalid = #mublaslt.epilogue<drelu, aux>

// -----

// expected-error @+1 {{epilogue's activation is relu, but bias_grad needs drelu, dgelu_erf or dgelu_tanh}}
#invalid = #mublaslt.epilogue<relu, bias_grad>

// -----

// expected-error @+1 {{max_mantissa_bits is -1, but must be 0 or more}}
#invalid = #mublaslt.emulation<kind = fixed_point, max_mantissa_bits = -1>

// -----

// expected-error @+1 {{emulation's kind is bf16x9, but mantissa settings need fixed_point}}
#invalid = #mublaslt.emulation<kind = bf16x9, mantissa_control = fixed>

// -----

// expected-error @+1 {{struct is missing required parameter: kind}}
#invalid = #mublaslt.emulation<strategy = eager>

// -----

// expected-error @+2 {{expected one of [f16, f16_pedantic, f32,}}
// expected-error @+1 {{failed to parse}}
#invalid = #mublaslt.compute<f128>
