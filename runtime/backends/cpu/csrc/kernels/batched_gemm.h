// Batched GEMM of many small matrices, as in attention. Neither operand is worth packing.
#pragma once
#include "rows.h"

static void multiply_pairs(const void *job, Index pair, Index end) {
    const BatchedGemm *p = job;
    const Matrix a = p->a, b = p->b;
    for (; pair < end; pair++) {
        const float *data = b.data + pair * p->b_stride;
        for (Index r = 0; r < a.rows; r++) {
            const float *row = a.data + pair * p->a_stride + r * a.row_stride;
            float *out = p->out + (pair * a.rows + r) * b.columns;
            if (b.row_stride == 1 && a.column_stride == 1) {
                dot_each(row, (RowList){data, b.column_stride, NULL, b.columns, b.rows}, 0, out);
            } else if (b.column_stride == 1) {
                RowList rows = {data, b.row_stride, NULL, b.rows, b.columns};
                weigh_rows(row, a.column_stride, rows, 0, out);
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

static void multiply_batches(int threads, const BatchedGemm *p) {
    Index work = p->a.rows * p->b.rows * p->b.columns;
    parallel_for(threads, p->count, row_grain(work / 4), multiply_pairs, p);
}
