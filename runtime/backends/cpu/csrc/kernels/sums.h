// Sums and scalings, each in an order that does not depend on the number of threads.
#pragma once
#include "rows.h"

enum { MAX_PARTIAL_SUMS = 1024, SUM_COLUMNS = 256 };

typedef struct {
    const float *x;
    Index grain;
    double *partial_sums;
} Squares;

static void sum_squares_piece(const void *job, Index begin, Index end) {
    const Squares *s = job;
    s->partial_sums[begin / s->grain] = dot(s->x + begin, s->x + begin, end - begin);
}

static double sum_of_squares(int threads, const float *x, Index count) {
    double partial_sums[MAX_PARTIAL_SUMS], total = 0;
    Squares s = {x, round_up(divide_up(count + 1, MAX_PARTIAL_SUMS), 4 * GRAIN), partial_sums};
    parallel_for(threads, count, s.grain, sum_squares_piece, &s);
    for (Index i = 0; i < divide_up(count, s.grain); i++)
        total += partial_sums[i];
    return total;
}

static void sum_rows_piece(const void *job, Index begin, Index end) {
    const RowSum s = *(const RowSum *)job;
    FOR_VECTORS(i, n, begin, end, store(s.out + i, s.addend ? load(s.addend + i, n) : splat(0), n));
    for (const float *x = s.x; x < s.x + s.rows * s.columns; x += s.columns)
        FOR_VECTORS(i, n, begin, end, {
            __builtin_prefetch(x + 2 * s.columns + i);
            store(s.out + i, load(s.out + i, n) + load(x + i, n), n);
        });
}

static void sum_rows(int threads, const RowSum *s) {
    parallel_for(threads, s->columns, SUM_COLUMNS, sum_rows_piece, s);
}

static void add_scaled_piece(const void *job, Index begin, Index end) {
    const ScaledSum s = *(const ScaledSum *)job;
    FOR_VECTORS(
        i, n, begin, end,
        store(s.out + i, multiply_add(splat(s.scale), load(s.b + i, n), load(s.a + i, n)), n));
}

static void add_scaled(int threads, const ScaledSum *s) {
    parallel_for(threads, s->count, 2 * GRAIN, add_scaled_piece, s);
}

static void relu_gradient_piece(const void *job, Index begin, Index end) {
    const ScaledSum s = *(const ScaledSum *)job;
    FOR_VECTORS(i, n, begin, end, {
        Mask is_active = load(s.a + i, n) > 0;
        store(s.out + i, choose(is_active, load(s.b + i, n) * s.scale, splat(0)), n);
    });
}

static void relu_gradient(int threads, const ScaledSum *s) {
    parallel_for(threads, s->count, 2 * GRAIN, relu_gradient_piece, s);
}
