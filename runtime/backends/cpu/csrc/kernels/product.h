// The product of any matrix with a packed one.
//
// A thread takes a block of the result. For each slice of the depth, it copies the block's rows of
// x to where they stay in L2. Then it takes the panels in turn, multiplies every tile of those
// rows by one, and meanwhile fetches the next.
//
// Every element is summed in the same order, whatever its tile, block or thread.
#pragma once
#include "pack.h"

enum {
    BLOCK_ROWS = 120 / TILE_ROWS * TILE_ROWS,
    BLOCK_COLUMNS = 1024,
    // The rows of a copy of x lie a line further apart than they need, to share no cache sets.
    COPY_STRIDE = SLICE_DEPTH + CACHE_LINE_FLOATS,
    MIN_THREAD_WORK = 1 << 18, // Multiplications, or their worth in loads.
};

typedef struct {
    Index depth, columns, out_stride;
    const float *x, *panel, *bias, *addend;
    float *out;
    const char *ahead; // The share of the next panel that this tile fetches.
    Index ahead_step;
} Tile;

// `by_step` tells how the copy of x lies: as [depth][TILE_ROWS], or else as [rows][COPY_STRIDE].
INLINE void multiply_tile(const Tile *t, const int rows, const bool by_step) {
    const Index x_row = by_step ? 1 : COPY_STRIDE, x_step = by_step ? TILE_ROWS : 1;
    const float *x = t->x, *panel = t->panel;
    const char *ahead = t->ahead;
    Vector sums[TILE_ROWS][TILE_VECTORS];
    UNROLL for (int r = 0; r < rows; r++) {
        UNROLL for (int j = 0; j < TILE_VECTORS; j++) sums[r][j] = splat(0);
        for (int j = 0; j < PANEL_COLUMNS; j += CACHE_LINE_FLOATS)
            __builtin_prefetch(t->out + r * t->out_stride + j, 1);
        __builtin_prefetch(t->out + r * t->out_stride + PANEL_COLUMNS - 1, 1);
        if (t->addend)
            for (int j = 0; j < PANEL_COLUMNS; j += CACHE_LINE_FLOATS)
                __builtin_prefetch(t->addend + r * t->out_stride + j);
    }

    // Unrolled further, this loop makes the compiler spill sums.
    for (Index k = t->depth; k; k--, x += x_step, panel += PANEL_COLUMNS, ahead += t->ahead_step) {
        __builtin_prefetch(ahead, 0, 2);
        Vector weights[TILE_VECTORS];
        UNROLL for (int j = 0; j < TILE_VECTORS; j++) weights[j] = load(panel + j * LANES, LANES);
        UNROLL for (int r = 0; r < rows; r++) {
            Vector input = splat(x[r * x_row]);
            UNROLL for (int j = 0; j < TILE_VECTORS; j++) sums[r][j] =
                multiply_add(input, weights[j], sums[r][j]);
        }
    }

    // The last panel's tile goes through memory, so that the usual one needs no tests of width.
    const float *bias = t->bias, *addend = t->addend;
    float *out = t->out;
    const Index stride = t->out_stride, columns = t->columns;
    if (columns == PANEL_COLUMNS) {
        UNROLL for (int r = 0; r < rows; r++) UNROLL for (int j = 0; j < TILE_VECTORS; j++) {
            Vector sum = sums[r][j];
            if (bias)
                sum += load(bias + j * LANES, LANES);
            if (addend)
                sum += load(addend + r * stride + j * LANES, LANES);
            store(out + r * stride + j * LANES, sum, LANES);
        }
        return;
    }
    float spilled[TILE_ROWS][PANEL_COLUMNS];
    UNROLL for (int r = 0; r < rows; r++) UNROLL for (int j = 0; j < TILE_VECTORS; j++)
        store(&spilled[r][j * LANES], sums[r][j], LANES);
    for (int r = 0; r < rows; r++)
        for (Index j = 0; j < columns; j++) {
            float sum = bias ? spilled[r][j] + bias[j] : spilled[r][j];
            out[r * stride + j] = addend ? sum + addend[r * stride + j] : sum;
        }
}

// Each height and layout is compiled on its own, so that the sums stay in registers.
static __attribute__((noinline)) void multiply_any_tile(const Tile *t, Index rows, bool by_step) {
#define CASE(n)                                                                                    \
    case n:                                                                                        \
        if (n <= TILE_ROWS)                                                                        \
            by_step ? multiply_tile(t, n, true) : multiply_tile(t, n, false);                      \
        break
    _Static_assert(TILE_ROWS <= 12, "each height needs a case");
    switch (rows) {
        CASE(1);
        CASE(2);
        CASE(3);
        CASE(4);
        CASE(5);
        CASE(6);
        CASE(7);
        CASE(8);
        CASE(9);
        CASE(10);
        CASE(11);
        CASE(12);
    }
#undef CASE
}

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
    Index row_blocks, column_blocks;
} Blocks;

// Where part `i` of `parts` nearly equal ones starts, if each is a multiple of `unit`.
INLINE Index part_start(Index size, Index unit, Index parts, Index i) {
    return min_index(size, divide_up(size, unit) * i / parts * unit);
}

static void multiply_block(const Product *p, Index row, Index rows, Index left, Index right) {
    _Alignas(64) float copy[BLOCK_ROWS * COPY_STRIDE];
    const bool by_step = p->x.row_stride == 1 && p->x.column_stride != 1;
    const Index tiles = divide_up(rows, TILE_ROWS), total_depth = p->x.columns;
    Tile t = {.out_stride = p->units};
    t.ahead_step = divide_up(sizeof(float[PANEL_COLUMNS]), tiles);
    // The first slice runs even if it is empty, since it starts the sums.
    for (Index k = 0; k == 0 || k < total_depth; k += SLICE_DEPTH) {
        t.depth = min_index(SLICE_DEPTH, total_depth - k);
        copy_block(&p->x, row, rows, k, t.depth, by_step, copy);
        const float *addend = k ? p->out : p->addend;
        for (Index column = left; column < right; column += PANEL_COLUMNS) {
            t.panel = p->panels + panel_offset(p->units, k, column, t.depth);
            t.ahead = (const char *)(t.panel + t.depth * PANEL_COLUMNS);
            t.columns = min_index(PANEL_COLUMNS, right - column);
            t.bias = p->bias && !k ? p->bias + column : NULL;
            for (Index r = 0; r < rows; r += TILE_ROWS) {
                Index corner = (row + r) * p->units + column;
                t.x = copy + r * COPY_STRIDE;
                t.addend = addend ? addend + corner : NULL;
                t.out = p->out + corner;
                multiply_any_tile(&t, min_index(TILE_ROWS, rows - r), by_step);
                t.ahead += t.depth * t.ahead_step;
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
        Index top = part_start(p->x.rows, TILE_ROWS, b->row_blocks, i);
        Index bottom = part_start(p->x.rows, TILE_ROWS, b->row_blocks, i + 1);
        multiply_block(p, top, bottom - top,
                       part_start(p->units, PANEL_COLUMNS, b->column_blocks, j),
                       part_start(p->units, PANEL_COLUMNS, b->column_blocks, j + 1));
    }
}

static void multiply(int threads, const Product *p) {
    const Index rows = p->x.rows, panels = divide_up(p->units, PANEL_COLUMNS);
    if (!rows || !panels)
        return;
    Index work = max_index(rows, TILE_ROWS) * p->x.columns * p->units;
    threads = (int)min_index(threads, 1 + work / MIN_THREAD_WORK);
    Blocks b = {p, divide_up(rows, BLOCK_ROWS), divide_up(p->units, BLOCK_COLUMNS)};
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
