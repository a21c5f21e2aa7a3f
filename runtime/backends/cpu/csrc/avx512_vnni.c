// The int8 GEMM for AVX-512 with VNNI. It replaces the one in the plain AVX-512 table.
#include "kernels.h"

#ifdef __x86_64__
#include "avx512.h"
#include "x86.h"
BEGIN_TARGET(AVX512 ",avx512vnni")

#define ADD_INT8_DOT(sum, x, w)                                                                    \
    (Mask) _mm512_dpbusd_epi32((__m512i)(sum), (__m512i)(w), (__m512i)(x))
#include "kernels/gemm.h"

void multiply_avx512_vnni(int threads, const Gemm *p) { multiply_int8(threads, p); }

END_TARGET
#endif
