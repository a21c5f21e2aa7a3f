// The int8 GEMM for AVX-VNNI, which Intel's laptops have without AVX-512.
#include "kernels.h"

#ifdef HAS_AVX_VNNI_INTRINSICS
#include "avx2.h"
#include "x86.h"
BEGIN_TARGET("avx2,fma,avxvnni")

#define ADD_INT8_DOT(sum, x, w)                                                                    \
    (Mask) _mm256_dpbusd_avx_epi32((__m256i)(sum), (__m256i)(w), (__m256i)(x))
#include "kernels/gemm.h"

void multiply_avx2_vnni(int threads, const Gemm *p) { multiply_int8(threads, p); }

END_TARGET
#endif
