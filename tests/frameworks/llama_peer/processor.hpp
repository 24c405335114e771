// conda-forge's ggml is built for a processor that repacks no weights, but has portable kernels for every layout.
// These functions take the place of its own, so that it repacks as it does on another one.
#pragma once

#include <ggml-cpu.h>

#include <string>

/// "avx2", "avx512", "dotprod" or "i8mm".
inline std::string processor;

int ggml_cpu_has_avx2() { return processor == "avx2" || processor == "avx512"; }
int ggml_cpu_has_avx512() { return processor == "avx512"; }
int ggml_cpu_has_neon() { return processor == "dotprod" || processor == "i8mm"; }
int ggml_cpu_has_dotprod() { return ggml_cpu_has_neon(); }
int ggml_cpu_has_matmul_int8() { return processor == "i8mm"; }
