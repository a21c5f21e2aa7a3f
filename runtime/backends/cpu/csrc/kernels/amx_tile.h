// The GEMM's microkernel for AMX, whose eight tile registers each hold 16 rows of 16 words.
//
// Four hold the sums of 32 rows by one panel, two hold words of x, and two hold the panel's. A
// panel already has the layout that the instructions want.
#pragma once
#include "tile.h"

enum { SIDE = 16 };
_Static_assert(TILE_ROWS == 2 * SIDE && PANEL_COLUMNS == 2 * SIDE, "the sums fill four registers");

// GCC's tile intrinsics do not say that they read memory.
INLINE void compiler_barrier(const void *to) { __asm__ volatile("" : : "r"(to) : "memory"); }

// Other libraries in the process may have set other shapes since the last call.
INLINE void configure_tiles(void) {
    static const struct {
        uint8_t palette, reserved[15];
        uint16_t row_bytes[16];
        uint8_t rows[16];
    } shapes = {1, .row_bytes = {[0 ... 7] = sizeof(float[SIDE])}, .rows = {[0 ... 7] = SIDE}};
    _tile_loadconfig(&shapes);
}

#define ADD_PRODUCT(sum, x, w)                                                                     \
    do {                                                                                           \
        if (format == INT8)                                                                        \
            _tile_dpbsud(sum, x, w);                                                               \
        else                                                                                       \
            _tile_dpbf16ps(sum, x, w);                                                             \
    } while (0)

// Adds the products of SIDE words of depth. x is loaded as a stream, so that the panel stays in L1.
INLINE void add_tile_products(const float *x, const float *panel, bool is_tall, Format format) {
    _tile_stream_loadd(4, x, sizeof(float[COPY_STRIDE]));
    _tile_loadd(6, panel, sizeof(float[PANEL_COLUMNS]));
    ADD_PRODUCT(0, 4, 6);
    _tile_loadd(7, panel + SIDE, sizeof(float[PANEL_COLUMNS]));
    ADD_PRODUCT(1, 4, 7);
    if (is_tall) {
        _tile_stream_loadd(5, x + SIDE * COPY_STRIDE, sizeof(float[COPY_STRIDE]));
        ADD_PRODUCT(2, 5, 6);
        ADD_PRODUCT(3, 5, 7);
    }
}

// Rows of the copy of x past `rows` may hold anything: their sums are never read.
INLINE void multiply_amx_tile(const Tile t, Index rows, const Format format) {
    const bool is_tall = rows > SIDE;
    _Alignas(Vector) float rest[SIDE * PANEL_COLUMNS];
    const Index whole = t.depth / SIDE * SIDE;
    for (Index i = 0; whole < t.depth && i < SIDE * PANEL_COLUMNS; i += LANES) {
        const Index place = whole * PANEL_COLUMNS + i;
        store(rest + i, place < t.depth * PANEL_COLUMNS ? load(t.panel + place, LANES) : splat(0),
              LANES);
    }
    compiler_barrier(rest);
    _tile_zero(0);
    _tile_zero(1);
    _tile_zero(2);
    _tile_zero(3);
    const Index share = SIDE * LINES_PER_WORD * t.ahead_step; // In bytes, for each step.
    const char *ahead = t.ahead;
    for (Index k = 0; k < t.depth; k += SIDE, ahead += share) {
        add_tile_products(t.x + k, k < whole ? t.panel + k * PANEL_COLUMNS : rest, is_tall, format);
        for (Index i = 0; i < share; i += sizeof(float[CACHE_LINE_FLOATS])) {
            prefetch_weights(ahead + i, false);
            if (t.stream_stride)
                prefetch_weights(ahead + i + t.stream_stride, false);
        }
    }
    Vector sums[TILE_ROWS * TILE_VECTORS];
    _tile_stored(0, sums, sizeof(float[PANEL_COLUMNS]));
    _tile_stored(1, sums + 1, sizeof(float[PANEL_COLUMNS]));
    if (is_tall) {
        _tile_stored(2, sums + SIDE * TILE_VECTORS, sizeof(float[PANEL_COLUMNS]));
        _tile_stored(3, sums + SIDE * TILE_VECTORS + 1, sizeof(float[PANEL_COLUMNS]));
    }
    compiler_barrier(sums);
    const Index later = t.out_stride <= SHORT_ROW ? TILE_ROWS * t.out_stride : PANEL_COLUMNS;
    for (Index r = 0; r < rows; r++)
        UNROLL for (int j = 0; j < TILE_VECTORS; j++) {
            Vector sum = sums[r * TILE_VECTORS + j];
            if (format == INT8)
                sum = (Vector)((Mask)sum + t.offset_terms[r].whole);
            const Index next = later + r * t.out_stride + j * LANES;
            prefetch_to_level2(t.out + next, 1);
            if (t.addend)
                prefetch_to_level2(t.addend + next, 1);
            if (t.columns == PANEL_COLUMNS)
                finish_sums(&t, sum, r, j * LANES, LANES, format);
            else if (j * LANES < t.columns)
                finish_sums(&t, sum, r, j * LANES, t.columns - j * LANES, format);
        }
}

INLINE void multiply_amx_tiles(Tile t, Index rows, const Format format) {
    for (; rows > 0; rows -= TILE_ROWS, move_tile_down(&t, format))
        multiply_amx_tile(t, min_index(rows, TILE_ROWS), format);
}

static void bfloat16_amx_tile(const Tile *t, Index rows, __attribute__((unused)) bool by_step) {
    multiply_amx_tiles(*t, rows, BFLOAT16);
}

static void int8_amx_tile(const Tile *t, Index rows, __attribute__((unused)) bool by_step) {
    multiply_amx_tiles(*t, rows, INT8);
}
