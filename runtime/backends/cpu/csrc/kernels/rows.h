// One vector against a list of rows: its dot product with each, and their weighted sum.
#pragma once
#include "vector.h"

// Row j is at `data + stride * (table ? table[j] : j)`.
typedef struct {
    const float *data;
    Index stride;
    const int64_t *table;
    Index count, depth;
} RowList;

INLINE const float *row_at(RowList rows, Index j) {
    return rows.data + rows.stride * (rows.table ? rows.table[j] : j);
}

// Rows may lie too far apart for the hardware prefetcher.
INLINE void prefetch_rows(RowList rows) {
    for (Index j = 0; j < rows.count; j++)
        for (Index k = 0; k < rows.depth; k += CACHE_LINE_FLOATS)
            __builtin_prefetch(row_at(rows, j) + k);
}

INLINE float dot(const float *a, const float *b, Index count) {
    Vector sums[IN_FLIGHT] = {0};
    Index k = 0;
    for (; k + IN_FLIGHT * LANES <= count; k += IN_FLIGHT * LANES) {
        UNROLL for (int i = 0; i < IN_FLIGHT; i++) {
            sums[i] = multiply_add(load(a + k + i * LANES, LANES), load(b + k + i * LANES, LANES),
                                   sums[i]);
        }
    }
    Vector sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    FOR_VECTORS(i, n, k, count, sum = multiply_add(load(a + i, n), load(b + i, n), sum));
    return sum_lanes(sum);
}

// These two take floats or integers. The first adds up the quads of a vector.
#define FOLD_TO_QUAD(Type, x)                                                                      \
    ({                                                                                             \
        Type sum_ = {(x)[0], (x)[1], (x)[2], (x)[3]};                                              \
        UNROLL for (int i_ = 4; i_ < LANES; i_ += 4) sum_ +=                                       \
            (Type){(x)[i_], (x)[i_ + 1], (x)[i_ + 2], (x)[i_ + 3]};                                \
        sum_;                                                                                      \
    })

// Lane i gets the sum of quad i of four, which share their shuffles.
#define SUM_EACH_QUAD(q)                                                                           \
    ({                                                                                             \
        const __auto_type ab_ = SHUFFLE(q[0], q[1], 0, 4, 1, 5) + SHUFFLE(q[0], q[1], 2, 6, 3, 7); \
        const __auto_type cd_ = SHUFFLE(q[2], q[3], 0, 4, 1, 5) + SHUFFLE(q[2], q[3], 2, 6, 3, 7); \
        SHUFFLE(ab_, cd_, 0, 1, 4, 5) + SHUFFLE(ab_, cd_, 2, 3, 6, 7);                             \
    })

// Four rows at a time, whose sums across lanes then share their shuffles. As it reads a
// value, it prefetches the one that lies `ahead` of it.
static void dot_each(const float *x, RowList rows, Index ahead, float *out) {
    for (Index j = 0; j < rows.count; j += 4) {
        const float *row[4];
        UNROLL for (int i = 0; i < 4; i++) row[i] = row_at(rows, min_index(j + i, rows.count - 1));
        Vector sums[4] = {0};
        FOR_VECTORS(k, n, 0, rows.depth, {
            Vector values = load(x + k, n);
            UNROLL for (int i = 0; i < 4; i++) __builtin_prefetch(row[i] + k + ahead);
            UNROLL for (int i = 0; i < 4; i++) sums[i] =
                multiply_add(values, load(row[i] + k, n), sums[i]);
        });
        Quad folded[4];
        UNROLL for (int i = 0; i < 4; i++) folded[i] = FOLD_TO_QUAD(Quad, sums[i]);
        const Quad totals = SUM_EACH_QUAD(folded);
        if (j + 4 <= rows.count)
            *(Quad *)(out + j) = totals;
        else
            for (Index i = 0; j + i < rows.count; i++)
                out[j + i] = totals[i];
    }
}

// The columns from `first` on: `vectors` of them, each `n` wide.
INLINE void weigh_columns(const float *weights, Index step, RowList rows, Index ahead, float *out,
                          Index first, const int vectors, Index n) {
    Vector sums[2 * IN_FLIGHT];
    UNROLL for (int i = 0; i < vectors; i++) sums[i] = splat(0);
    for (Index j = 0; j < rows.count; j++) {
        const float *row = row_at(rows, j) + first;
        UNROLL for (int i = 0; i < vectors * LANES; i += CACHE_LINE_FLOATS)
            __builtin_prefetch(row + i + ahead);
        UNROLL for (int i = 0; i < vectors; i++) {
            sums[i] = multiply_add(splat(weights[j * step]), load(row + i * LANES, n), sums[i]);
        }
    }
    UNROLL for (int i = 0; i < vectors; i++) store(out + first + i * LANES, sums[i], n);
}

// out = the sum of weights[j * step] * row j. It prefetches as `dot_each` does.
static void weigh_rows(const float *weights, Index step, RowList rows, Index ahead, float *out) {
    Index k = 0;
    UNROLL for (int vectors = 2 * IN_FLIGHT; vectors > 1; vectors /= 2) {
        for (; k + vectors * LANES <= rows.depth; k += vectors * LANES)
            weigh_columns(weights, step, rows, ahead, out, k, vectors, LANES);
    }
    FOR_VECTORS(i, n, k, rows.depth, weigh_columns(weights, step, rows, ahead, out, i, 1, n));
}
