// The product of any matrix with a packed one.
//
// A thread takes a block of the result. For each slice of the depth, it copies the block's rows of
// x to where they stay in L2. Then it takes the panels in turn, multiplies every tile of those
// rows by one, and meanwhile fetches the next.
//
// Every element is summed in the same order, whatever its tile, block or thread.
#pragma once
#include "tile.h"

enum {
    BLOCK_ROWS = (128 + TILE_ROWS - 1) / TILE_ROWS * TILE_ROWS,
    BLOCK_COLUMNS = 1024,
    MIN_THREAD_WORK = 1 << 18, // Multiplications, or their worth in loads.
};
_Static_assert(BLOCK_ROWS % TILE_ROWS == 0 && BLOCK_ROWS % INT8_TILE_ROWS == 0,
               "tiles fill a block");

// Copies a part of x, keeping whichever of its axes is contiguous, so that nothing is transposed.
static void copy_block(const Matrix *m, Index row, Index rows, Index first, Index depth,
                       bool by_step, float *copy) {
    const float *x = m->data + row * m->row_stride + first * m->column_stride;
    const Index row_stride = m->row_stride, step = m->column_stride;
    if (by_step) {
        for (Index k = 0; k < depth; k++, x += step) {
            for (Index r = 0; r < rows + CACHE_LINE_FLOATS; r += CACHE_LINE_FLOATS)
                __builtin_prefetch(x + PACK_ROWS * step + r);
            Index r = 0;
            for (; r + TILE_ROWS <= rows; r += TILE_ROWS)
                memcpy(copy + r * COPY_STRIDE + k * TILE_ROWS, x + r, sizeof(float[TILE_ROWS]));
            for (Index i = 0; r + i < rows; i++)
                copy[r * COPY_STRIDE + k * TILE_ROWS + i] = x[r + i];
        }
        return;
    }
    for (Index r = 0; r < rows; r++, x += row_stride, copy += COPY_STRIDE) {
        if (step == 1)
            FOR_VECTORS(k, n, 0, depth, {
                __builtin_prefetch(x + 4 * row_stride + k);
                store(copy + k, load(x + k, n), n);
            });
        else
            for (Index k = 0; k < depth; k++)
                copy[k] = x[k * step];
    }
}

typedef struct {
    const Product *product;
    TileKernel kernel;
    Index tile_rows;
    Index row_blocks, column_blocks;
} Blocks;

// Where part `i` of `parts` nearly equal ones starts, if each is a multiple of `unit`.
INLINE Index part_start(Index size, Index unit, Index parts, Index i) {
    return min_index(size, divide_up(size, unit) * i / parts * unit);
}

// The panel that a block uses after the one at (k, column); or that one again, if it is the last.
INLINE const float *next_panel(const Product *p, Index k, Index column, Index left, Index right) {
    if (column + PANEL_COLUMNS < right) {
        column += PANEL_COLUMNS;
    } else if (k + SLICE_DEPTH < p->x.columns) {
        k += SLICE_DEPTH;
        column = left;
    }
    return p->panels + panel_offset(p->units, k, column, min_index(SLICE_DEPTH, p->x.columns - k));
}

static void multiply_block(const Blocks *b, Index row, Index rows, Index left, Index right) {
    const Product *p = b->product;
    _Alignas(64) float copy[BLOCK_ROWS * COPY_STRIDE];
    const bool by_step = p->x.row_stride == 1 && p->x.column_stride != 1 && !p->row_scales;
    const Index tiles = divide_up(rows, b->tile_rows), total_depth = p->x.columns;
    Tile t = {.out_stride = p->units};
    const Index streams = tiles == 1 && rows < TILE_ROWS ? STREAMS : 1;
    t.ahead_step = divide_up(sizeof(float[PANEL_COLUMNS]), LINES_PER_WORD * tiles * streams);
    // The first slice runs even if it is empty, since it starts the sums.
    for (Index k = 0; k == 0 || k < total_depth; k += SLICE_DEPTH) {
        t.depth = min_index(SLICE_DEPTH, total_depth - k);
        copy_block(&p->x, row, rows, k, t.depth, by_step, copy);
        t.stream_stride = streams > 1 ? t.depth * sizeof(float[PANEL_COLUMNS]) / streams : 0;
        const float *addend = k ? p->out : p->addend;
        t.relu = p->relu && k + t.depth == total_depth;
        for (Index column = left; column < right; column += PANEL_COLUMNS) {
            t.panel = p->panels + panel_offset(p->units, k, column, t.depth);
            t.ahead = (const char *)next_panel(p, k, column, left, right);
            t.columns = min_index(PANEL_COLUMNS, right - column);
            t.bias = p->bias && !k ? p->bias + column : NULL;
            t.column_scales = p->column_scales ? p->column_scales + column : NULL;
            t.column_sums = p->column_sums && !k ? p->column_sums + column : NULL;
            for (Index r = 0; r < rows; r += b->tile_rows) {
                Index corner = (row + r) * p->units + column;
                t.x = copy + r * COPY_STRIDE;
                t.addend = addend ? addend + corner : NULL;
                t.out = p->out + corner;
                t.row_scales = p->row_scales ? p->row_scales + row + r : NULL;
                b->kernel(&t, min_index(b->tile_rows, rows - r), by_step);
                t.ahead += t.depth * LINES_PER_WORD * t.ahead_step;
            }
        }
    }
}

static void multiply_blocks(const void *job, Index block, Index end) {
    const Blocks *b = job;
    const Product *p = b->product;
    for (; block < end; block++) {
        // Blocks in one column follow each other, and so find its panels in the shared cache.
        Index i = block % b->row_blocks, j = block / b->row_blocks;
        Index top = part_start(p->x.rows, b->tile_rows, b->row_blocks, i);
        Index bottom = part_start(p->x.rows, b->tile_rows, b->row_blocks, i + 1);
        multiply_block(b, top, bottom - top,
                       part_start(p->units, PANEL_COLUMNS, b->column_blocks, j),
                       part_start(p->units, PANEL_COLUMNS, b->column_blocks, j + 1));
    }
}

static void multiply(int threads, const Product *p, TileKernel kernel, Index tile_rows) {
    const Index rows = p->x.rows, panels = divide_up(p->units, PANEL_COLUMNS);
    if (!rows || !panels)
        return;
    Index work = max_index(rows, TILE_ROWS) * p->x.columns * p->units;
    threads = (int)min_index(threads, 1 + work / MIN_THREAD_WORK);
    Blocks b = {p, kernel, tile_rows, divide_up(rows, BLOCK_ROWS),
                divide_up(p->units, BLOCK_COLUMNS)};
    // Cut further until the threads get equal shares. More rows cost less than more columns, for
    // each of which x is copied again, as long as a panel still serves many tiles.
    while (b.row_blocks * b.column_blocks % threads &&
           b.row_blocks * b.column_blocks < 16 * threads) {
        if (rows / (b.row_blocks + 1) >= BLOCK_ROWS / 2)
            b.row_blocks++;
        else if (b.column_blocks < panels)
            b.column_blocks++;
        else
            break;
    }
    parallel_for(threads, b.row_blocks * b.column_blocks, 1, multiply_blocks, &b);
}

static inline void multiply_float32(int threads, const Product *p) {
    multiply(threads, p, float32_tile, TILE_ROWS);
}

static inline void multiply_bfloat16(int threads, const Product *p) {
    multiply(threads, p, bfloat16_tile, TILE_ROWS);
}

static inline void multiply_int8(int threads, const Product *p) {
    multiply(threads, p, int8_tile, INT8_TILE_ROWS);
}
