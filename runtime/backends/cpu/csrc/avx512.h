// What the files for AVX-512 share: 32 registers of 16 floats.
#pragma once

// These versions of Clang name the vectors' width as a feature of its own.
#if defined(__clang__) && __clang_major__ >= 18 && __clang_major__ < 22
#define AVX512 "avx2,fma,avx512f,avx512dq,avx512bw,avx512vl,evex512"
#else
#define AVX512 "avx2,fma,avx512f,avx512dq,avx512bw,avx512vl"
#endif

#define LANES 16
#ifndef TILE_ROWS
#define TILE_ROWS 12
#endif
#define TILE_VECTORS 2
#define MAX_FLOAT_DENSITY 55
#define MULTIPLY_ADD _mm512_fmadd_ps
#define MAXIMUM _mm512_max_ps
#define MINIMUM _mm512_min_ps
#define SQUARE_ROOT _mm512_sqrt_ps
#define LOW_BYTES(x) _mm512_cvtepi32_epi8((__m512i)(x))
#define SIGN_BITS(x) _mm512_movepi32_mask((__m512i)(x))
#define FIRST_LANES(count) ((__mmask16)((1u << (count)) - 1))
#define LOAD_PART(source, count, rest) _mm512_mask_loadu_ps(rest, FIRST_LANES(count), source)
#define STORE_PART(target, count, x) _mm512_mask_storeu_ps(target, FIRST_LANES(count), x)

// BF16's conversion puts all low values first, so each is then moved next to its partner.
#define CONVERT_AND_PAIR(low, high)                                                                \
    _mm512_permutexvar_epi16((__m512i)(lane_numbers() * 0x10001 + (LANES << 16)),                  \
                             (__m512i)_mm512_cvtne2ps_pbh(high, low))
