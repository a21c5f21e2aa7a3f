// The kernels for any processor, on vectors of 4 floats: SSE2 on x86-64, NEON on Arm.
#include "kernels.h"

#include <math.h>
#include <string.h>

#define KERNEL_TABLE portable_kernels
#define LANES 4
#ifdef __aarch64__ // 32 registers.
#define TILE_ROWS 5
#define TILE_VECTORS 4
#else
#define TILE_ROWS 4
#define TILE_VECTORS 2
#endif
#define MULTIPLY_ADD(a, b, c) ((a) * (b) + (c))
#define SQUARE_ROOT(x) {sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])}
#include "kernels/table.h"
