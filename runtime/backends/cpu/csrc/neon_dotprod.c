// The int8 GEMM for Arm's dot product.
#include "kernels.h"

#ifdef __aarch64__
#define ADD_INT8_DOT(sum, x, w) ARM_PRODUCT("armv8.2-a+dotprod", "sdot", "16b", sum, x, w)
#include "portable.h"

#include "kernels/gemm.h"

void multiply_neon_dotprod(int threads, const Gemm *p) { multiply_int8(threads, p); }
#endif
