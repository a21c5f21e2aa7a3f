// The kernels for AVX2 with FMA.
#include "kernels.h"

#ifdef __x86_64__
#include "avx2.h"
#include "avx2_tile.h"
#include "x86.h"
BEGIN_TARGET("avx2,fma")

#define KERNEL_TABLE avx2_kernels
#define BYTE_PRODUCTS(x, w) _mm256_maddubs_epi16((__m256i)(w), (__m256i)(x))
#define WIDEN(halves) _mm256_madd_epi16((__m256i)halves, _mm256_set1_epi16(1))
// GCC would pick each byte out on its own.
#define LOW_BYTES(x)                                                                               \
    _mm_cvtsi128_si64(_mm256_castsi256_si128(_mm256_permutevar8x32_epi32(                          \
        _mm256_shuffle_epi8((__m256i)x, _mm256_set1_epi32(0x0C080400)),                            \
        _mm256_set1_epi64x(4LL << 32))))
#include "kernels/table.h"

END_TARGET
#endif
