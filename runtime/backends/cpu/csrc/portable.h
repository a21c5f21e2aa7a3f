// Vectors of 4 floats: SSE2 on x86-64, NEON on Arm.
#pragma once
#include <math.h>
#include <string.h>

#define LANES 4
#ifdef __aarch64__ // 32 registers.
#ifndef TILE_ROWS
#define TILE_ROWS 5
#endif
#define TILE_VECTORS 4
#else
#define TILE_ROWS 4
#define TILE_VECTORS 2
#endif
#define WEIGHT_OFFSET 0
#define MULTIPLY_ADD(a, b, c) ((a) * (b) + (c))
#define SQUARE_ROOT(x) {sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])}

// Adds to `sum` by one of Arm's optional instructions. Assembly needs no flags for the compiler.
#define ARM_PRODUCT(architecture, instruction, lanes, sum, x, w)                                   \
    ({                                                                                             \
        Mask result = (sum);                                                                       \
        __asm__(".arch " architecture "\n" instruction " %0.4s, %1." lanes ", %2." lanes           \
                : "+w"(result)                                                                     \
                : "w"(x), "w"(w));                                                                 \
        result;                                                                                    \
    })
