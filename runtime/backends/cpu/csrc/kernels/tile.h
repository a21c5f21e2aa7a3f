// What the GEMM's microkernels share: a tile of a few rows times one panel, and its epilogue.
//
// Both operands are made of 32-bit words, each with one float, two bfloat16 values or four int8
// values from along the depth. So every format shares the packing and the blocking.
#pragma once
#include "byte_products.h"
#include "pack.h"

enum { MAX_BLOCK_ROWS = (128 + TILE_ROWS - 1) / TILE_ROWS * TILE_ROWS };

// The rows of a copy of x are padded by one cache line, to avoid cache set conflicts.
enum { COPY_STRIDE = SLICE_DEPTH + CACHE_LINE_FLOATS };

// Rows of the result up to this length are close enough to prefetch as one stream.
enum { SHORT_ROW = 512 };

// A GEMM with few rows is memory-bound, and two prefetch streams are faster than one.
enum { STREAMS = 2, LINES_PER_WORD = (PANEL_COLUMNS + CACHE_LINE_FLOATS - 1) / CACHE_LINE_FLOATS };

// Whether a tile of adjacent rows uses enough of each cache line to read them without a copy.
enum { FILLS_LINES = 2 * TILE_ROWS > CACHE_LINE_FLOATS };

// A block of x, in place or copied, with the strides between its tiles, rows and words.
typedef struct {
    const float *data;
    Index tile, row, word;
} BlockOfX;

typedef struct {
    Index depth, columns, x_tile, x_stride, out_stride;
    const float *x, *panel, *bias, *addend;
    const float *row_scales, *row_shifts, *column_scales;
    const OffsetTerms *offset_terms; // For each row.
    bool relu, is_streamed;
    float *out;
    const char *ahead; // The share of the next panel that this tile fetches.
    Index ahead_step, stream_stride;
} Tile;

// Multiplies `rows` rows, in tiles from the given one down. Its own loop keeps their places in
// registers: a store between two tiles would wait until the first one's results were all written.
typedef void (*TileKernel)(const Tile *, Index rows, bool by_step);

INLINE void move_tile_down(Tile *t, Format format) {
    t->x += t->x_tile;
    t->out += TILE_ROWS * t->out_stride;
    t->addend = t->addend ? t->addend + TILE_ROWS * t->out_stride : NULL;
    t->ahead += t->depth * LINES_PER_WORD * t->ahead_step;
    if (format == INT8)
        t->row_scales += TILE_ROWS, t->row_shifts += TILE_ROWS, t->offset_terms += TILE_ROWS;
}

INLINE void prefetch_weights(const void *line, bool is_streamed) {
    is_streamed ? __builtin_prefetch(line, 0, 0) : __builtin_prefetch(line, 0, 2);
}

// The epilogue: dequantization, bias, addend and ReLU. It takes `rows` rows of `vectors` vectors,
// each `n` wide, which start at (row, column).
INLINE void finish_block(const Tile *t, Vector *sums, const int rows, const int vectors, Index n,
                         Index row, Index column, Format format) {
#define FOR_SUMS(...)                                                                              \
    UNROLL for (int i = 0; i < rows * vectors; i++) {                                              \
        const Index r = row + i / vectors, j = column + i % vectors * LANES;                       \
        __attribute__((unused)) const Index place = r * t->out_stride + j;                         \
        __VA_ARGS__;                                                                               \
    }
    if (format == INT8)
        FOR_SUMS(sums[i] = multiply_add(__builtin_convertvector((Mask)sums[i], Vector),
                                        load(t->column_scales + j, n) * t->row_scales[r],
                                        splat(t->row_shifts[r])));
    if (t->bias)
        FOR_SUMS(sums[i] += load(t->bias + j, n));
    if (t->addend)
        FOR_SUMS(sums[i] += load(t->addend + place, n));
    if (t->relu)
        FOR_SUMS(sums[i] = at_least(sums[i], splat(0)));
    FOR_SUMS(store(t->out + place, sums[i], n));
#undef FOR_SUMS
}

INLINE void finish_sums(const Tile *t, Vector sums, Index row, Index column, Index n,
                        Format format) {
    finish_block(t, &sums, 1, 1, n, row, column, format);
}

static __attribute__((noinline, unused)) void finish_narrow_tile(const Tile t, const Vector *sums,
                                                                 Index rows, Format format) {
    for (Index r = 0; r < rows; r++)
        for (Index j = 0; j * LANES < t.columns; j++)
            finish_sums(&t, sums[r * TILE_VECTORS + j], r, j * LANES, t.columns - j * LANES,
                        format);
}
