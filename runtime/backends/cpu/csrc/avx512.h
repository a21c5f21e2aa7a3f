// What the three files for AVX-512 share: 32 registers of 16 floats.
#pragma once

#define LANES 16
#define TILE_ROWS 12
#define TILE_VECTORS 2
#define MULTIPLY_ADD _mm512_fmadd_ps
#define MAXIMUM _mm512_max_ps
#define MINIMUM _mm512_min_ps
#define SQUARE_ROOT _mm512_sqrt_ps
