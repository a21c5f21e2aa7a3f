// The kernels for AVX2 with FMA: 16 registers of 8 floats.
#include "kernels.h"

#ifdef __x86_64__
#include "x86.h"
BEGIN_TARGET("avx2,fma")

#define KERNEL_TABLE avx2_kernels
#define LANES 8
#define TILE_ROWS 6
#define TILE_VECTORS 2
#define INT8_TILE_ROWS 4
#define MULTIPLY_ADD _mm256_fmadd_ps
#define MAXIMUM _mm256_max_ps
#define MINIMUM _mm256_min_ps
#define SQUARE_ROOT _mm256_sqrt_ps
#define BYTE_PRODUCTS(x, w) _mm256_maddubs_epi16((__m256i)x, (__m256i)w)
#define WIDEN(halves) _mm256_madd_epi16((__m256i)halves, _mm256_set1_epi16(1))
#include "kernels/table.h"

END_TARGET
#endif
