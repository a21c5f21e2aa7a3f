// The GEMM's microkernel: a few rows times one panel, accumulated in vector registers.
#pragma once
#include "tile.h"

// Without an instruction for it, a word of bfloat16 is multiplied in two parts, each as a float.
#ifdef ADD_BFLOAT16_DOT
enum { BFLOAT16_PARTS = 1 };
#else
enum { BFLOAT16_PARTS = 2 };
#define ADD_BFLOAT16_DOT(sum, x, w) multiply_add(x, w, sum)
#endif

INLINE Vector part_of(Vector words, Format format, int part) {
    if (format != BFLOAT16 || BFLOAT16_PARTS == 1)
        return words;
    return (Vector)(part ? (Bits)words & 0xFFFF0000u : (Bits)words << 16);
}

// Adds the products of one word of depth to the sums of `rows` rows.
INLINE void add_word(Vector *sums, const int rows, const float *x, Index x_row, const float *panel,
                     const Format format) {
    const int parts = format == BFLOAT16 ? BFLOAT16_PARTS : 1;
    UNROLL for (int part = 0; part < parts; part++) {
        Vector w[TILE_VECTORS];
        UNROLL for (int j = 0; j < TILE_VECTORS; j++) {
            w[j] = part_of(load(panel + j * LANES, LANES), format, part);
        }
        const float *pair = x;
        UNROLL for (int r = 0; r < rows; r++) {
            if (r && r % 2 == 0) {
                pair += 2 * x_row;
                // Or else the compiler keeps each row's address, and runs out of registers.
                if (TILE_ROWS > 6 && !__builtin_constant_p(x_row))
                    __asm__("" : "+r"(pair));
            }
            Vector input = part_of(splat_word(pair + r % 2 * x_row), format, part);
            UNROLL for (int j = 0; j < TILE_VECTORS; j++) {
                Vector *sum = &sums[r * TILE_VECTORS + j];
                *sum = format == BFLOAT16 ? (Vector)ADD_BFLOAT16_DOT(*sum, input, w[j])
                                          : multiply_add(input, w[j], *sum);
            }
        }
    }
}

// The same for int8, in 32 bits.
INLINE void add_int8_word(Mask *sums, const int rows, const float *x, const float *panel) {
    UNROLL for (int r = 0; r < rows; r++) {
        const Vector input = splat_word(x + r * COPY_STRIDE);
        UNROLL for (int j = 0; j < TILE_VECTORS; j++) {
            Mask *sum = &sums[r * TILE_VECTORS + j];
            *sum = ADD_INT8_DOT(*sum, input, load(panel + j * LANES, LANES));
        }
    }
}

// The same in 16 bits.
INLINE void add_halves(Halves *sums, const int rows, const float *x, const float *panel) {
    UNROLL for (int r = 0; r < rows; r++) {
        const Vector input = splat_word(x + r * COPY_STRIDE);
        UNROLL for (int j = 0; j < TILE_VECTORS; j++) {
            sums[r * TILE_VECTORS + j] += byte_products(input, load(panel + j * LANES, LANES));
        }
    }
}

#ifndef ADD_MATRIX_PRODUCT
#define HAS_MATRIX_PRODUCT 0
#else
#define HAS_MATRIX_PRODUCT 1

// The instruction multiplies two rows by two columns, over two words of depth. So for each vector
// of columns, a pair of rows has one sum for the first two columns and one for the last two.
INLINE void add_word_pairs(Mask *sums, const int rows, const float *x, Index x_row, Index x_step,
                           const float *panel, const bool has_second) {
    Vector inputs[TILE_ROWS / 2];
    UNROLL for (int r = 0; r < rows; r += 2) {
        const float *a = x + r * x_row, *b = r + 1 < rows ? a + x_row : a;
        inputs[r / 2] =
            (Vector){a[0], has_second ? a[x_step] : 0, b[0], has_second ? b[x_step] : 0};
    }
    UNROLL for (int j = 0; j < TILE_VECTORS; j++) {
        const Vector first = load(panel + j * LANES, LANES);
        const Vector second =
            has_second ? load(panel + PANEL_COLUMNS + j * LANES, LANES) : splat(0);
        const Vector w[2] = {SHUFFLE(first, second, 0, 4, 1, 5),
                             SHUFFLE(first, second, 2, 6, 3, 7)};
        UNROLL for (int r = 0; r < (rows + 1) / 2 * 2; r++) {
            Mask *sum = &sums[r * TILE_VECTORS + j];
            *sum = ADD_MATRIX_PRODUCT(*sum, inputs[r / 2], w[r % 2]);
        }
    }
}

INLINE Vector sums_of_row(const Mask *sums, int row, int j) {
    const Mask *pair = sums + row / 2 * 2 * TILE_VECTORS + j;
    const Vector left = (Vector)pair[0], right = (Vector)pair[TILE_VECTORS];
    return row % 2 ? SHUFFLE(left, right, 2, 3, 6, 7) : SHUFFLE(left, right, 0, 1, 4, 5);
}
#endif

// Where a row of the tile starts within a line, the panel before has fetched that line.
INLINE void prefetch_tile(const float *row, const int rows, Index stride) {
    UNROLL for (int r = 0; r < rows; r++, row += stride) {
        // Addresses that the compiler kept for the epilogue would go to the stack, and those stores
        // would wait behind the last tile's.
        __asm__("" : "+r"(row));
        UNROLL for (int j = PANEL_COLUMNS - 1; j >= 0; j -= CACHE_LINE_FLOATS)
            prefetch_to_level2(row + j, 1);
    }
}

// With `by_step`, the rows of x are adjacent in memory, and otherwise the words of a row. Along the
// other axis, floats may have any stride, so that they need no copy.
INLINE void multiply_tile(const Tile *t, const int rows, const bool by_step, const Format format) {
    const bool may_be_in_place = format == FLOAT32 && (!by_step || FILLS_LINES);
    const Index stride = may_be_in_place ? t->x_stride : by_step ? TILE_ROWS : COPY_STRIDE;
    const Index x_row = by_step ? 1 : stride, x_step = by_step ? stride : 1;
    const float *x = t->x, *panel = t->panel;
    const char *ahead = t->ahead;
    prefetch_tile(t->out, rows, t->out_stride);
    if (t->addend && t->addend != t->out)
        prefetch_tile(t->addend, rows, t->out_stride);
    if (format == INT8)
        __builtin_prefetch(t->column_scales + PANEL_COLUMNS - 1);
    if (t->bias)
        __builtin_prefetch(t->bias + PANEL_COLUMNS - 1);

    // Sums of int8 that were kept as floats would make the compiler spill.
    Vector sums[TILE_ROWS * TILE_VECTORS];
    Mask word_sums[TILE_ROWS * TILE_VECTORS];
    UNROLL for (int i = 0; i < TILE_ROWS * TILE_VECTORS; i++) sums[i] = splat(0),
                                                              word_sums[i] = (Mask){0};
    const bool in_halves = format == INT8 && !HAS_INT8_DOT;
    if (format == INT8 && WEIGHT_OFFSET != 0 && !in_halves) {
        UNROLL for (int i = 0; i < rows * TILE_VECTORS; i++) word_sums[i] +=
            t->offset_terms[i / TILE_VECTORS].whole;
    }
    const int words = HAS_MATRIX_PRODUCT ? 2 : 1;
    const bool is_short = rows < TILE_ROWS; // Only such a tile may be bound by memory.
    Index stream = 0;
    Index depth = t->depth;
#ifdef SUM_FLOATS
    // It prefetches less often, and so needs several tiles to share the next panel.
    if (format == FLOAT32 && !is_short && depth >= UNROLLED_WORDS &&
        t->ahead_step * UNROLLED_WORDS <= (Index)sizeof(float[CACHE_LINE_FLOATS])) {
        const Index done = depth - depth % UNROLLED_WORDS;
        if (by_step)
            SUM_FLOATS(sums, x, 1, TILE_ROWS, panel, done, ahead, t->ahead_step);
        else
            SUM_FLOATS(sums, x, x_row, 1, panel, done, ahead, t->ahead_step);
        depth -= done, x += done * x_step, panel += done * PANEL_COLUMNS;
    }
#endif
    // Sums of 16 bits are widened after each segment. All others go through the depth at once.
    for (Index segment = 0; segment < (in_halves ? t->depth / SEGMENT_WORDS : 1); segment++) {
        Halves halves[TILE_ROWS * TILE_VECTORS];
        UNROLL for (int i = 0; i < rows * TILE_VECTORS; i++) if (in_halves) halves[i] =
            (Halves)splat_word(t->offset_terms[i / TILE_VECTORS].halves[segment]);
        // Unrolled, this loop makes the compiler spill sums.
        _Pragma("GCC unroll 1") for (Index k = in_halves ? SEGMENT_WORDS : depth / words; k;
                                     k--, x += words * x_step, panel += words * PANEL_COLUMNS) {
            UNROLL for (int i = 0; i < words * LINES_PER_WORD; i++, ahead += t->ahead_step) {
                if (is_short)
                    stream ^= t->stream_stride;
                prefetch_weights(ahead + stream, is_short && t->is_streamed);
            }
            if (by_step && may_be_in_place)
                __builtin_prefetch(x + TILE_ROWS + CACHE_LINE_FLOATS);
#if HAS_MATRIX_PRODUCT
            add_word_pairs(word_sums, rows, x, x_row, x_step, panel, true);
#else
            if (in_halves)
                add_halves(halves, rows, x, panel);
            else if (format == INT8)
                add_int8_word(word_sums, rows, x, panel);
            else
                add_word(sums, rows, x, x_row, panel, format);
#endif
        }
        UNROLL for (int i = 0; i < rows * TILE_VECTORS; i++) if (in_halves) word_sums[i] +=
            widen(halves[i]);
    }

    if (!HAS_MATRIX_PRODUCT && !in_halves && !is_short && t->columns == PANEL_COLUMNS) {
        UNROLL for (int i = 0; format == INT8 && i < TILE_ROWS * TILE_VECTORS; i++) sums[i] =
            (Vector)word_sums[i];
        finish_block(t, sums, TILE_ROWS, TILE_VECTORS, LANES, 0, 0, format);
        return;
    }
    // For all other tiles, going through memory costs little, and keeps the code small.
    Vector spilled[TILE_ROWS * TILE_VECTORS];
#if HAS_MATRIX_PRODUCT
    if (t->depth % 2)
        add_word_pairs(word_sums, rows, x, x_row, x_step, panel, false);
    UNROLL for (int i = 0; i < rows * TILE_VECTORS; i++) sums[i] =
        sums_of_row(word_sums, i / TILE_VECTORS, i % TILE_VECTORS);
#endif
    UNROLL for (int i = 0; i < rows * TILE_VECTORS; i++) spilled[i] =
        format == INT8 && !HAS_MATRIX_PRODUCT ? (Vector)word_sums[i] : sums[i];
    if (t->columns < PANEL_COLUMNS) {
        finish_narrow_tile(*t, spilled, rows, format);
        return;
    }
    _Pragma("GCC unroll 1") for (int r = 0; r < rows; r++) {
        Vector row[TILE_VECTORS];
        UNROLL for (int j = 0; j < TILE_VECTORS; j++) row[j] = spilled[r * TILE_VECTORS + j];
        finish_block(t, row, 1, TILE_VECTORS, LANES, r, 0, format);
    }
}

// Each height and layout is compiled on its own, so that the sums stay in registers.
INLINE void multiply_tiles(Tile t, Index rows, const bool by_step, const Format format) {
    for (; rows >= TILE_ROWS; rows -= TILE_ROWS, move_tile_down(&t, format))
        multiply_tile(&t, TILE_ROWS, by_step, format);
#define HEIGHT(n)                                                                                  \
    if (n < TILE_ROWS && rows == n)                                                                \
    multiply_tile(&t, n, by_step, format)
#define FOUR_HEIGHTS(n)                                                                            \
    HEIGHT(n);                                                                                     \
    HEIGHT(n + 1);                                                                                 \
    HEIGHT(n + 2);                                                                                 \
    HEIGHT(n + 3)
    _Static_assert(TILE_ROWS <= 12 || HAS_AMX, "each height needs its code");
    FOUR_HEIGHTS(1);
    FOUR_HEIGHTS(5);
    FOUR_HEIGHTS(9);
#undef FOUR_HEIGHTS
#undef HEIGHT
}

static inline void float32_tile(const Tile *t, Index rows, bool by_step) {
    by_step ? multiply_tiles(*t, rows, true, FLOAT32) : multiply_tiles(*t, rows, false, FLOAT32);
}

static inline void bfloat16_tile(const Tile *t, Index rows, bool by_step) {
    by_step ? multiply_tiles(*t, rows, true, BFLOAT16) : multiply_tiles(*t, rows, false, BFLOAT16);
}

// Quantized rows are always contiguous.
static inline void int8_tile(const Tile *t, Index rows, __attribute__((unused)) bool by_step) {
    multiply_tiles(*t, rows, false, INT8);
}
