// Sums, scalings and copies, each in an order that does not depend on the number of threads.
#pragma once
#include "rows.h"

enum {
    MAX_PARTIAL_SUMS = 1024,
    SUM_COLUMNS = 256,
    MIN_ROWS_TO_SPLIT = 64,
    MAX_SPLITS = 8,
    MAX_SPLIT_COLUMNS = 2048
};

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

static void sum_columns(const void *job, Index begin, Index end) {
    const RowSum s = *(const RowSum *)job;
    FOR_VECTORS(i, n, begin, end, store(s.out + i, s.addend ? load(s.addend + i, n) : splat(0), n));
    for (Index row = 0; row < s.rows; row += IN_FLIGHT)
        FOR_VECTORS(i, n, begin, end, {
            Vector sum = load(s.out + i, n);
            UNROLL for (int r = 0; r < IN_FLIGHT; r++) if (row + r < s.rows) {
                prefetch_to_level2(s.x + (row + r + IN_FLIGHT) * s.columns + i, 1);
                sum += load(s.x + (row + r) * s.columns + i, n);
            }
            store(s.out + i, sum, n);
        });
}

// Sums one of MAX_SPLITS runs of rows into its own row of `out`.
static void sum_split(const void *job, Index split, Index end) {
    const RowSum s = *(const RowSum *)job;
    const Index first = s.rows * split / MAX_SPLITS, last = s.rows * end / MAX_SPLITS;
    RowSum part = {last - first, s.columns, s.x + first * s.columns, NULL,
                   s.out + split * s.columns};
    sum_columns(&part, 0, s.columns);
}

// Threads take runs of short rows, which are likely to be in their caches, or parts of long ones.
static void sum_rows(int threads, const RowSum *s) {
    if (s->rows < MIN_ROWS_TO_SPLIT || s->columns > MAX_SPLIT_COLUMNS) {
        parallel_for(threads, s->columns, SUM_COLUMNS, sum_columns, s);
        return;
    }
    _Static_assert(sizeof(float[MAX_SPLITS * MAX_SPLIT_COLUMNS]) <= SCRATCH_BYTES, "sums fit");
    float *sums = thread_scratch();
    parallel_for(s->rows * s->columns < GRAIN ? 1 : threads, MAX_SPLITS, 1, sum_split,
                 &(RowSum){s->rows, s->columns, s->x, NULL, sums});
    sum_columns(&(RowSum){MAX_SPLITS, s->columns, sums, s->addend, s->out}, 0, s->columns);
}

static void copy_rows_piece(const void *job, Index row, Index end) {
    const RowCopy c = *(const RowCopy *)job;
    for (; row < end; row++) {
        const float *x = c.x.data + (c.indices ? c.indices[row] : row) * c.x.row_stride;
        FOR_VECTORS(i, n, 0, c.x.columns, store(c.out + row * c.out_stride + i, load(x + i, n), n));
    }
}

// For adjacent rows: at most a cache line of them.
static void transpose_piece(const void *job, Index first, Index end) {
    const RowCopy c = *(const RowCopy *)job;
    const Index step = c.x.column_stride, whole = (end - first) % 4 ? 0 : c.x.columns / 4 * 4;
    for (Index j = 0; j < whole; j += 4) {
        const float *x = c.x.data + j * step;
        UNROLL for (int i = 0; i < 4; i++)
            __builtin_prefetch(x + (CACHE_LINE_FLOATS + i) * step + first);
        for (Index row = first; row < end; row += 4)
            transpose_quads(load_quad(x + row), load_quad(x + step + row),
                            load_quad(x + 2 * step + row), load_quad(x + 3 * step + row),
                            c.out + row * c.out_stride + j, c.out_stride);
    }
    for (Index j = whole; j < c.x.columns; j++)
        for (Index row = first; row < end; row++)
            c.out[row * c.out_stride + j] = c.x.data[j * step + row];
}

static void copy_rows(int threads, const RowCopy *c) {
    if (c->x.column_stride != 1 && c->x.row_stride == 1 && !c->indices)
        parallel_for(threads, c->rows, CACHE_LINE_FLOATS, transpose_piece, c);
    else
        parallel_for(threads, c->rows, row_grain(c->x.columns / 2), copy_rows_piece, c);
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

static void interpolate_piece(const void *job, Index begin, Index end) {
    const ScaledSum s = *(const ScaledSum *)job;
    FOR_VECTORS(i, n, begin, end, {
        const Vector a = load(s.a + i, n);
        store(s.out + i, multiply_add(splat(s.scale), load(s.b + i, n) - a, a), n);
    });
}

static void interpolate(int threads, const ScaledSum *s) {
    parallel_for(threads, s->count, COLD_GRAIN, interpolate_piece, s);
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
