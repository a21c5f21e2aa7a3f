// The int8 GEMM for Arm's I8MM.
#include "kernels.h"

#ifdef HAS_ARM_MATRIX_INSTRUCTIONS
#define TILE_ROWS 6
#define ADD_MATRIX_PRODUCT(sum, x, w) ARM_PRODUCT("armv8.6-a+i8mm", "smmla", "16b", sum, x, w)
#include "portable.h"

#include "kernels/gemm.h"

void multiply_neon_i8mm(int threads, const Gemm *p) { multiply_int8(threads, p); }
#endif
