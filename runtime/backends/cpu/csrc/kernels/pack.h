// Packs a [depth, units] matrix for the GEMM: in slices of SLICE_DEPTH words, each cut into panels
// of PANEL_COLUMNS columns. The GEMM then reads it sequentially. The last panel of each slice is
// padded with zeros. Every byte of int8 gets WEIGHT_OFFSET.
#pragma once
#include "slices.h"

enum {
    PANEL_COLUMNS = TILE_VECTORS * LANES,
    PACK_ROWS = 8, // Rows read together: few enough for the prefetcher to follow.
};

// The columns in one piece of work. Threads share even a small matrix, which is often in no cache.
INLINE Index piece_columns(Matrix m) { return m.columns <= 512 ? 64 : 256; }

// Where the panel at (row, column) starts. `depth` is that of its slice.
INLINE Index panel_offset(Index units, Index row, Index column, Index depth) {
    return row * round_up(units, PANEL_COLUMNS) + column * depth;
}

// Packs the words [k, end) of a slice, for the panel at `column`.
INLINE void pack_rows(const Matrix *m, Slice s, Index k, Index end, Index column, const bool pairs,
                      float *panel) {
    const float *source = m->data + s.start * m->row_stride + column * m->column_stride;
    const Index columns = min_index(PANEL_COLUMNS, m->columns - column);
    const Index whole = min_index(end, s.whole), step = m->column_stride;
    if (columns == PANEL_COLUMNS && step == 1) {
        for (; k < whole; k++) {
            UNROLL for (int j = 0; j < PANEL_COLUMNS; j += CACHE_LINE_FLOATS) {
                const float *ahead = source + (k + PACK_ROWS) * m->row_stride + j;
                __builtin_prefetch(ahead);
                if (pairs)
                    __builtin_prefetch(ahead + s.partner);
            }
            UNROLL for (int j = 0; j < PANEL_COLUMNS; j += LANES)
                store(panel + k * PANEL_COLUMNS + j,
                      load_words(source + k * m->row_stride + j, LANES, s, pairs), LANES);
        }
    } else if (columns == PANEL_COLUMNS && m->row_stride == 1) {
        for (; k + 4 <= whole; k += 4)
            UNROLL for (int j = 0; j < PANEL_COLUMNS; j += 4) {
                const float *x = source + j * step + k;
                __builtin_prefetch(x + (PANEL_COLUMNS + k / 4 % 4) * step);
                if (pairs)
                    __builtin_prefetch(x + (PANEL_COLUMNS + k / 4 % 4) * step + s.partner);
                transpose_quads(load_word_quad(x, s, pairs), load_word_quad(x + step, s, pairs),
                                load_word_quad(x + 2 * step, s, pairs),
                                load_word_quad(x + 3 * step, s, pairs),
                                panel + k * PANEL_COLUMNS + j, PANEL_COLUMNS);
            }
    }
    for (; k < end; k++) {
        memset(panel + k * PANEL_COLUMNS, 0, sizeof(float[PANEL_COLUMNS]));
        for (Index j = 0; j < columns; j++)
            copy_word(source + k * m->row_stride + j * step, k, s, pairs,
                      panel + k * PANEL_COLUMNS + j);
    }
}

static void pack_piece(const void *job, Index piece, Index end) {
    const Pack *p = job;
    const Matrix m = p->matrix;
    const Index width = piece_columns(m);
    for (Index across = divide_up(m.columns, width); piece < end; piece++) {
        const Index row = piece / across * SLICE_DEPTH, first = piece % across * width;
        const Slice s = slice_at(row, m.rows, m.row_stride, p->format == BFLOAT16);
        const Index last = min_index(first + width, m.columns);
        const Index step = m.column_stride == 1 ? PACK_ROWS : s.depth;
        for (Index k = 0; k < s.depth; k += step)
            for (Index column = first; column < last; column += PANEL_COLUMNS) {
                float *panel = p->panels + panel_offset(m.columns, row, column, s.depth);
                const Index stop = min_index(k + step, s.depth);
                if (p->format == BFLOAT16)
                    pack_rows(&m, s, k, stop, column, true, panel);
                else
                    pack_rows(&m, s, k, stop, column, false, panel);
                if (p->format == INT8)
                    for (Index i = k * PANEL_COLUMNS; i < stop * PANEL_COLUMNS; i += LANES)
                        store(panel + i, with_offset(load(panel + i, LANES)), LANES);
            }
    }
}

static inline void pack(int threads, const Pack *p) {
    Index slices = divide_up(depth_in_words(p->matrix.rows, p->format), SLICE_DEPTH);
    parallel_for(threads, slices * divide_up(p->matrix.columns, piece_columns(p->matrix)), 1,
                 pack_piece, p);
}
