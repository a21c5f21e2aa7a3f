// Adam's step, in one pass over the weights and both moments.
#pragma once
#include "vector.h"

INLINE void adam_step(const Adam *a, Index i, Index n, Vector gradient) {
    Vector g = gradient * a->scale, m = load(a->m + i, n), v = load(a->v + i, n);
    m = multiply_add(g - m, splat(a->decay1), m);
    v = multiply_add(g * g - v, splat(a->decay2), v);
    store(a->m + i, m, n);
    store(a->v + i, v, n);
    store(a->weights + i, load(a->weights + i, n) - a->rate * m / (square_root(v) + a->epsilon), n);
}

static void adam_dense(const void *job, Index begin, Index end) {
    const Adam a = *(const Adam *)job;
    FOR_VECTORS(i, n, begin, end, adam_step(&a, i, n, load(a.gradient + i, n)));
}

static void adam_sparse(const void *job, Index row, Index end) {
    const Adam a = *(const Adam *)job;
    for (; row < end; row++)
        if (!a.lazy || a.first[row] >= 0)
            FOR_VECTORS(column, n, 0, a.columns, {
                Vector sum = splat(0);
                for (Index i = a.first[row]; i >= 0; i = a.next[i])
                    sum += load(a.gradient + i * a.columns + column, n);
                adam_step(&a, row * a.columns + column, n, sum);
            });
}

static void adam(int threads, const Adam *a) {
    if (a->first)
        parallel_for(threads, a->rows, divide_up(COLD_GRAIN, max_index(a->columns, 1)), adam_sparse,
                     a);
    else
        parallel_for(threads, a->rows * a->columns, COLD_GRAIN, adam_dense, a);
}
