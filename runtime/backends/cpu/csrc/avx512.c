// The kernels for AVX-512.
#include "kernels.h"

#ifdef __x86_64__
#include "avx512.h"
#include "x86.h"
BEGIN_TARGET(AVX512)

#define KERNEL_TABLE avx512_kernels
#define BYTE_PRODUCTS(x, w) _mm512_maddubs_epi16((__m512i)(w), (__m512i)(x))
#define WIDEN(halves) _mm512_madd_epi16((__m512i)halves, _mm512_set1_epi16(1))
#include "kernels/table.h"

END_TARGET
#endif
