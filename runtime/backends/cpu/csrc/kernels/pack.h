// Lays a [depth, units] matrix out for the product: in slices of SLICE_DEPTH rows, each cut into
// panels of PANEL_COLUMNS columns. The product then reads it from start to end. The last panel of
// each slice is padded with zeros.
#pragma once
#include "vector.h"

enum {
    PANEL_COLUMNS = TILE_VECTORS * LANES,
    SLICE_DEPTH = 512,
    PACK_ROWS = 8,     // Rows read side by side: few enough for the prefetcher to follow.
    PACK_COLUMNS = 256 // Columns in one piece of work.
};

// Where the panel at (row, column) starts. `depth` is that of its slice.
INLINE Index panel_offset(Index units, Index row, Index column, Index depth) {
    return row * round_up(units, PANEL_COLUMNS) + column * depth;
}

INLINE void transpose_4x4(const float *source, Index stride, float *target) {
    Quad a = *(const Quad *)source, b = *(const Quad *)(source + stride);
    Quad c = *(const Quad *)(source + 2 * stride), d = *(const Quad *)(source + 3 * stride);
    Quad low_ab = SHUFFLE(a, b, 0, 4, 1, 5), high_ab = SHUFFLE(a, b, 2, 6, 3, 7);
    Quad low_cd = SHUFFLE(c, d, 0, 4, 1, 5), high_cd = SHUFFLE(c, d, 2, 6, 3, 7);
    *(Quad *)target = SHUFFLE(low_ab, low_cd, 0, 1, 4, 5);
    *(Quad *)(target + PANEL_COLUMNS) = SHUFFLE(low_ab, low_cd, 2, 3, 6, 7);
    *(Quad *)(target + 2 * PANEL_COLUMNS) = SHUFFLE(high_ab, high_cd, 0, 1, 4, 5);
    *(Quad *)(target + 3 * PANEL_COLUMNS) = SHUFFLE(high_ab, high_cd, 2, 3, 6, 7);
}

// Packs `rows` rows of one panel, which start at (row, column) of the matrix.
INLINE void pack_rows(const Matrix *m, Index row, Index column, Index rows, float *target) {
    const float *source = m->data + row * m->row_stride + column * m->column_stride;
    Index columns = min_index(PANEL_COLUMNS, m->columns - column), k = 0;
    if (columns == PANEL_COLUMNS && m->column_stride == 1) {
        for (; k < rows; k++)
            UNROLL for (int j = 0; j < PANEL_COLUMNS; j += LANES) store(
                target + k * PANEL_COLUMNS + j, load(source + k * m->row_stride + j, LANES), LANES);
    } else if (columns == PANEL_COLUMNS && m->row_stride == 1) {
        for (; k + 4 <= rows; k += 4)
            UNROLL for (int j = 0; j < PANEL_COLUMNS; j += 4) {
                const float *corner = source + j * m->column_stride + k;
                __builtin_prefetch(corner + (PANEL_COLUMNS + k / 4 % 4) * m->column_stride);
                transpose_4x4(corner, m->column_stride, target + k * PANEL_COLUMNS + j);
            }
    }
    for (; k < rows; k++)
        for (Index j = 0; j < PANEL_COLUMNS; j++)
            target[k * PANEL_COLUMNS + j] =
                j < columns ? source[k * m->row_stride + j * m->column_stride] : 0;
}

static void pack_piece(const void *job, Index piece, Index end) {
    const Pack *p = job;
    const Matrix m = p->matrix;
    for (Index across = divide_up(m.columns, PACK_COLUMNS); piece < end; piece++) {
        Index row = piece / across * SLICE_DEPTH, depth = min_index(SLICE_DEPTH, m.rows - row);
        Index first = piece % across * PACK_COLUMNS,
              last = min_index(first + PACK_COLUMNS, m.columns);
        Index step = m.column_stride == 1 ? PACK_ROWS : depth;
        for (Index k = 0; k < depth; k += step)
            for (Index column = first; column < last; column += PANEL_COLUMNS) {
                float *panel = p->panels + panel_offset(m.columns, row, column, depth);
                pack_rows(&m, row + k, column, min_index(step, depth - k),
                          panel + k * PANEL_COLUMNS);
            }
    }
}

static inline void pack(int threads, const Pack *p) {
    Index pieces =
        divide_up(p->matrix.rows, SLICE_DEPTH) * divide_up(p->matrix.columns, PACK_COLUMNS);
    parallel_for(threads, pieces, 1, pack_piece, p);
}
