// The bfloat16 and int8 GEMMs for Intel's AMX. They replace those in the AVX-512 tables.
#include "kernels.h"

#ifdef HAS_AMX_INTRINSICS
#define HAS_AMX 1
#define TILE_ROWS 32
#include "avx512.h"
#include "x86.h"
BEGIN_TARGET(AVX512 ",avx512bf16,amx-tile,amx-bf16,amx-int8")

#define PAIR_BFLOAT16 CONVERT_AND_PAIR
#include "kernels/gemm.h"

enum { MIN_INT8_ROWS = 12 };

void multiply_amx(int threads, const Gemm *p) {
    // Sums of int8 are exact, so a few rows may take the kernel that suits them.
    if (p->format == INT8 && p->x.rows < MIN_INT8_ROWS)
        multiply_avx512_vnni(threads, p);
    else
        multiply(threads, p, p->format == INT8 ? int8_amx_tile : bfloat16_amx_tile, NULL);
}

END_TARGET
#endif
