// What the two files for AVX2 share: 16 registers of 8 floats.
#pragma once

#define LANES 8
#define TILE_ROWS 6
#define TILE_VECTORS 2
#define MULTIPLY_ADD _mm256_fmadd_ps
#define MAXIMUM _mm256_max_ps
#define MINIMUM _mm256_min_ps
#define SQUARE_ROOT _mm256_sqrt_ps
#define SIGN_BITS(x) _mm256_movemask_ps((__m256)(x))
#define MAX_FLOAT_DENSITY 55
