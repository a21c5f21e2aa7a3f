// The kernels for AVX2 with FMA: 16 registers of 8 floats.
#include "kernels.h"

#ifdef __x86_64__
#include <immintrin.h>
#include <math.h>
#include <string.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC target("avx2,fma")
#endif

#define KERNEL_TABLE avx2_kernels
#define KERNEL_TABLE_NAME "avx2"
#define LANES 8
#define TILE_ROWS 6
#define TILE_VECTORS 2
#define MULTIPLY_ADD _mm256_fmadd_ps
#define SQUARE_ROOT _mm256_sqrt_ps
#include "kernels/table.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
