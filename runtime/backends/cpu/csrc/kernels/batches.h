// Products of many small pairs of matrices, as in attention. Neither side is worth packing.
#pragma once
#include "vector.h"

enum { BATCH_VECTORS = 4 }; // Sums in flight.

// A row times a matrix whose rows are contiguous: a weighted sum of those rows.
INLINE void weigh_rows(const float *row, Index step, const Matrix *b, const float *data,
                       float *out) {
    Index j = 0;
    for (; j + BATCH_VECTORS * LANES <= b->columns; j += BATCH_VECTORS * LANES) {
        Vector sums[BATCH_VECTORS] = {0};
        for (Index k = 0; k < b->rows; k++)
            UNROLL for (int i = 0; i < BATCH_VECTORS; i++) {
                Vector values = load(data + k * b->row_stride + j + i * LANES, LANES);
                sums[i] = multiply_add(splat(row[k * step]), values, sums[i]);
            }
        UNROLL for (int i = 0; i < BATCH_VECTORS; i++) store(out + j + i * LANES, sums[i], LANES);
    }
    FOR_VECTORS(i, n, j, b->columns, {
        Vector sum = splat(0);
        for (Index k = 0; k < b->rows; k++)
            sum = multiply_add(splat(row[k * step]), load(data + k * b->row_stride + i, n), sum);
        store(out + i, sum, n);
    });
}

INLINE float dot(const float *a, const float *b, Index count) {
    Vector sums[BATCH_VECTORS] = {0};
    Index k = 0;
    for (; k + BATCH_VECTORS * LANES <= count; k += BATCH_VECTORS * LANES)
        UNROLL for (int i = 0; i < BATCH_VECTORS; i++) sums[i] =
            multiply_add(load(a + k + i * LANES, LANES), load(b + k + i * LANES, LANES), sums[i]);
    Vector sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    FOR_VECTORS(i, n, k, count, sum = multiply_add(load(a + i, n), load(b + i, n), sum));
    return sum_lanes(sum);
}

static void multiply_pairs(const void *job, Index pair, Index end) {
    const Products *p = job;
    const Matrix a = p->a, b = p->b;
    for (; pair < end; pair++) {
        const float *data = b.data + pair * p->b_stride;
        for (Index r = 0; r < a.rows; r++) {
            const float *row = a.data + pair * p->a_stride + r * a.row_stride;
            float *out = p->out + (pair * a.rows + r) * b.columns;
            if (b.row_stride == 1 && a.column_stride == 1) {
                for (Index j = 0; j < b.columns; j++)
                    out[j] = dot(row, data + j * b.column_stride, b.rows);
            } else if (b.column_stride == 1) {
                weigh_rows(row, a.column_stride, &b, data, out);
            } else {
                for (Index j = 0; j < b.columns; j++) {
                    out[j] = 0;
                    for (Index k = 0; k < b.rows; k++)
                        out[j] +=
                            row[k * a.column_stride] * data[k * b.row_stride + j * b.column_stride];
                }
            }
        }
    }
}

static void multiply_batches(int threads, const Products *p) {
    Index work = p->a.rows * p->b.rows * p->b.columns;
    parallel_for(threads, p->count, row_grain(work / 4), multiply_pairs, p);
}
