// The bfloat16 GEMM for AVX-512 with BF16. It replaces the one in the plain AVX-512 table.
#include "kernels.h"

#ifdef HAS_BF16_INTRINSICS
#include "avx512.h"
#include "x86.h"
BEGIN_TARGET(AVX512 ",avx512bf16")

#define ADD_BFLOAT16_DOT(sum, x, w) _mm512_dpbf16_ps(sum, (__m512bh)x, (__m512bh)w)
#define PAIR_BFLOAT16 CONVERT_AND_PAIR
#include "kernels/gemm.h"

void multiply_avx512_bf16(int threads, const Gemm *p) { multiply_bfloat16(threads, p); }

END_TARGET
#endif
