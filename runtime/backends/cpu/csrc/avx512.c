// The kernels for AVX-512: 32 registers of 16 floats.
#include "kernels.h"

#ifdef __x86_64__
#include <immintrin.h>
#include <math.h>
#include <string.h>

#ifdef __clang__
#pragma clang attribute push(                                                                      \
    __attribute__((target("avx512f,avx512dq,avx512bw,avx512vl,avx2,fma"))), apply_to = function)
#else
#pragma GCC target("avx512f,avx512dq,avx512bw,avx512vl,avx2,fma")
#endif

#define KERNEL_TABLE avx512_kernels
#define KERNEL_TABLE_NAME "avx512"
#define LANES 16
#define TILE_ROWS 12
#define TILE_VECTORS 2
#define MULTIPLY_ADD _mm512_fmadd_ps
#define SQUARE_ROOT _mm512_sqrt_ps
#include "kernels/table.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
