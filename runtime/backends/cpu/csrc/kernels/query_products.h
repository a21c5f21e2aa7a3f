// The two small matrix multiplications of attention, for a block of queries.
#pragma once
#include "rows.h"

// A block has two vectors of queries where they are narrow, so that each key's loads serve both.
enum { QUERY_VECTORS = LANES < 16 ? 2 : 1, BLOCK_QUERIES = QUERY_VECTORS * LANES };
// The sums that stay in registers, and the most keys that are multiplied at once.
enum { MAX_SUMS = 12, KEYS_AT_ONCE = 8 };

typedef Vector Queries[QUERY_VECTORS]; // One value for each query of a block.

// For `count` rows from `first` on. The last row stands in for any past the end.
INLINE void dot_columns(const Queries *columns, const int vectors, RowList rows, Index first,
                        const int count, Queries *out) {
    const float *row[KEYS_AT_ONCE];
    Vector sums[MAX_SUMS];
    UNROLL for (int i = 0; i < count * vectors; i++) sums[i] = splat(0);
    UNROLL for (int r = 0; r < count; r++) row[r] =
        row_at(rows, min_index(first + r, rows.count - 1));
    _Pragma("GCC unroll 4") for (Index d = 0; d < rows.depth; d++)
        UNROLL for (int r = 0; r < count; r++) {
        UNROLL for (int i = 0; i < vectors; i++) sums[r * vectors + i] =
            multiply_add(splat(row[r][d]), columns[d][i], sums[r * vectors + i]);
    }
    UNROLL for (int r = 0; r < count; r++) {
        UNROLL for (int i = 0; i < vectors; i++) out[first + r][i] = sums[r * vectors + i];
    }
}

INLINE void dot_rows(const Queries *columns, const int vectors, RowList rows, Queries *out) {
    // Two vectors leave room for five keys, beside the operands, in 16 registers.
    const int most = vectors == 1 ? KEYS_AT_ONCE : MAX_SUMS / vectors - 1, fewest = 4 / vectors;
    Index j = 0;
    for (; rows.count - j > fewest; j += most)
        dot_columns(columns, vectors, rows, j, most, out);
    if (j < rows.count)
        dot_columns(columns, vectors, rows, j, fewest, out);
}

// Lane i of out[j] becomes the dot product of row i of `few` with row j of `many`. `columns`
// has room for `few`, transposed.
static void dot_across(RowList few, RowList many, Queries *restrict columns, Queries *out) {
    for (Index i = 0; i < round_up(few.count, LANES); i += 4) {
        const float *row[4];
        UNROLL for (int r = 0; r < 4; r++) row[r] = row_at(few, min_index(i + r, few.count - 1));
        Index d = 0;
        for (; d + 4 <= few.depth; d += 4)
            transpose_quads(load_quad(row[0] + d), load_quad(row[1] + d), load_quad(row[2] + d),
                            load_quad(row[3] + d), (float *)columns[d] + i, BLOCK_QUERIES);
        for (; d < few.depth; d++)
            UNROLL for (int r = 0; r < 4; r++)((float *)columns[d])[i + r] = row[r][d];
    }
    if (QUERY_VECTORS > 1 && few.count > LANES)
        dot_rows(columns, QUERY_VECTORS, many, out);
    else
        dot_rows(columns, 1, many, out);
}

typedef struct {
    const float *weights;
    Index result_step, row_step; // Between the weights of two results, and of two rows.
    RowList rows;
    bool adds;
    float *out;
    Index count, out_stride;
} Mixing;

// For at least one row. It reads the weights of a few results past the last.
INLINE void mix_columns(Mixing m, Index column, const int vectors, Index n) {
    const int results = vectors == 4 ? MAX_SUMS / 4 : 4;
    for (Index first = 0; first < m.count; first += results) {
        Vector sums[MAX_SUMS];
        UNROLL for (int i = 0; i < results * vectors; i++) sums[i] = splat(0);
        const float *weights = m.weights + first * m.result_step, *row = m.rows.data + column;
        Index j = m.rows.count;
        do {
            Vector factors[4];
            UNROLL for (int r = 0; r < results; r++) factors[r] = splat(weights[r * m.result_step]);
            UNROLL for (int i = 0; i < vectors; i++) {
                const Vector x = load(row + i * LANES, n);
                UNROLL for (int r = 0; r < results; r++) sums[r * vectors + i] =
                    multiply_add(factors[r], x, sums[r * vectors + i]);
            }
            weights += m.row_step, row += m.rows.stride;
        } while (--j);
        UNROLL for (int r = 0; r < results; r++) if (first + r < m.count) {
            float *out = m.out + (first + r) * m.out_stride + column;
            UNROLL for (int i = 0; i < vectors; i++) {
                const Vector sum = sums[r * vectors + i];
                store(out + i * LANES, m.adds ? sum + load(out + i * LANES, n) : sum, n);
            }
        }
    }
}

// Each result is a weighted sum of the rows.
INLINE void mix(Mixing m) {
    if (!m.rows.count) { // A sequence has queries, but no keys.
        for (Index r = 0; r < m.count; r++)
            memset(m.out + r * m.out_stride, 0, m.rows.depth * sizeof(float));
        return;
    }
    Index column = 0;
    UNROLL for (int vectors = 4; vectors > 1; vectors /= 2) {
        for (; column + vectors * LANES <= m.rows.depth; column += vectors * LANES)
            mix_columns(m, column, vectors, LANES);
    }
    FOR_VECTORS(i, n, column, m.rows.depth, mix_columns(m, i, 1, n));
}
