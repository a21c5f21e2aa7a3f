// The bfloat16 GEMM for Arm's BF16.
#include "kernels.h"

#ifdef HAS_ARM_MATRIX_INSTRUCTIONS
#define TILE_ROWS 6
#define ADD_MATRIX_PRODUCT(sum, x, w) ARM_PRODUCT("armv8.6-a+bf16", "bfmmla", "8h", sum, x, w)
#include "portable.h"

#include "kernels/gemm.h"

void multiply_neon_bfmmla(int threads, const Gemm *p) { multiply_bfloat16(threads, p); }
#endif
