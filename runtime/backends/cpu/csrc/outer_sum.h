// aᵀ·b for tall matrices, as the gradient of a small layer's weights is: a split-K GEMM.
#pragma once
#include "kernels.h"

enum { OUTER_SUM_SPLITS = 8, MAX_SPLIT_RESULT_COLUMNS = 512 };

// Both matrices are contiguous. `partials` has room for OUTER_SUM_SPLITS results.
typedef struct {
    const KernelTable *table;
    Matrix a, b;
    float *partials, *out;
} OuterSum;

void outer_sum(int threads, const OuterSum *s);
