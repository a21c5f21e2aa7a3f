// The kernels for AVX2 with FMA.
#include "kernels.h"

#ifdef __x86_64__
#include "avx2.h"
#include "x86.h"
BEGIN_TARGET("avx2,fma")

#define KERNEL_TABLE avx2_kernels
#define INT8_TILE_ROWS 4
#define BYTE_PRODUCTS(x, w) _mm256_maddubs_epi16((__m256i)x, (__m256i)w)
#define WIDEN(halves) _mm256_madd_epi16((__m256i)halves, _mm256_set1_epi16(1))
#include "kernels/table.h"

END_TARGET
#endif
