// The kernels for AVX2 with FMA: 16 registers of 8 floats.
#include "kernels.h"

#ifdef __x86_64__
#include "x86.h"
BEGIN_TARGET("avx2,fma")

// The instruction multiplies unsigned bytes by signed ones, so w's sign moves to x. Then no pair of
// products can overflow 16 bits.
static inline __m256i dot_int8(__m256i x, __m256i w) {
    __m256i pairs = _mm256_maddubs_epi16(_mm256_abs_epi8(w), _mm256_sign_epi8(x, w));
    return _mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
}

#define KERNEL_TABLE avx2_kernels
#define LANES 8
#define TILE_ROWS 6
#define TILE_VECTORS 2
#define INT8_TILE_ROWS 4
#define MULTIPLY_ADD _mm256_fmadd_ps
#define SQUARE_ROOT _mm256_sqrt_ps
#define ADD_INT8_DOT(sum, x, w) (sum + (Mask)dot_int8((__m256i)x, (__m256i)w))
#include "kernels/table.h"

END_TARGET
#endif
