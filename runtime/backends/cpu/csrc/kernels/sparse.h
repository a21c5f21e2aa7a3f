// The GEMM's kernel for a block of x with many zeros, as after a ReLU.
//
// Each row of x reads only the rows of the panels that its other words select. The block goes
// through the depth one run at a time, so that those stay in L1. It sums in the dense kernel's
// order, so which of the two runs changes no result.
#pragma once
#include "nonzeros.h"
#include "register_tile.h"

enum { SPARSE_VECTORS = 8, SPARSE_PANELS = SPARSE_VECTORS / TILE_VECTORS };
enum { SPARSE_COLUMNS = SPARSE_PANELS * PANEL_COLUMNS };

// A run is the words of a whole mask if their rows of the panels leave a third of L1, or else half.
INLINE Index run_words(void) {
    const Index bytes = sizeof(float[MASK_WORDS][SPARSE_COLUMNS]);
    const bool always_fits = bytes <= 16 << 10; // Then only one length is compiled.
    return always_fits || 3 * bytes <= 2 * level1_cache_bytes ? MASK_WORDS : HALF_MASK;
}

// The percentage of nonzeros up to which it is the faster kernel. Each product costs it a load, and
// also the unpacking that the dense kernel shares among rows.
enum { MAX_DENSITY = 25 };
#ifndef MAX_FLOAT_DENSITY
#define MAX_FLOAT_DENSITY MAX_DENSITY
#endif

// A block with fewer rows waits for memory, and reuses little of what it loads.
enum { MIN_REUSING_ROWS = 16 };

// One panel alone has too few sums to hide their latency, and a short run too few products to repay
// its start. Adjacent rows take longer to mask and to read.
INLINE int max_density(Format format, Index rows, Index columns, bool by_step) {
    if (format != FLOAT32 || rows < MIN_REUSING_ROWS || columns % SPARSE_COLUMNS ||
        run_words() < MASK_WORDS)
        return MAX_DENSITY;
    return by_step ? (MAX_DENSITY + MAX_FLOAT_DENSITY) / 2 : MAX_FLOAT_DENSITY;
}

typedef struct {
    BlockOfX x;
    Index rows;
    // What the caller reads next, and how much of each part a row's run prefetches. If there is
    // none, the runs prefetch the next panels.
    const float *upcoming[2];
    Index upcoming_share[2];
    NonzeroMasks masks;
    Vector sums[MAX_BLOCK_ROWS][SPARSE_VECTORS]; // Between two runs.
} SparseBlock;

// So many panels that follow each other, from the start of a run on.
typedef struct {
    const float *data, *ahead;
    Index stride;
    int count;
} Panels;

// Never as a stream: other rows of x come back to it.
INLINE void prefetch_word(Panels panels, Index k) {
    UNROLL for (int p = 0; p < panels.count; p++) {
        UNROLL for (int j = 0; j < PANEL_COLUMNS; j += CACHE_LINE_FLOATS)
            prefetch_weights(panels.ahead + k * PANEL_COLUMNS + p * panels.stride + j, false);
    }
}

// Adds the products of the words of x that `bits` selects. Sums of int8 are integers.
INLINE void add_selected(Vector *sums, uint64_t bits, const float *x, Index step, Panels panels,
                         const bool prefetches, const Format format) {
    const int vectors = panels.count * TILE_VECTORS;
    Mask word_sums[SPARSE_VECTORS];
    UNROLL for (int i = 0; i < vectors; i++) word_sums[i] = (Mask)sums[i];
    // Without these barriers, GCC keeps each address in parts, and runs out of registers.
    __asm__("" : "+r"(x), "+r"(panels.data), "+r"(panels.ahead));
    for (; bits; bits &= bits - 1) {
        const Index k = __builtin_ctzll(bits);
        if (prefetches)
            prefetch_word(panels, k);
        const float word = x[k * step], *pair = panels.data + k * PANEL_COLUMNS;
        UNROLL for (int p = 0; p < panels.count; p++) {
            if (p % 2 == 0) {
                pair += p ? 2 * panels.stride : 0;
                __asm__("" : "+r"(pair));
            }
            const float *w = pair + p % 2 * panels.stride;
            if (format == INT8)
                add_int8_word(word_sums + p * TILE_VECTORS, 1, &word, w);
            else
                add_word(sums + p * TILE_VECTORS, 1, &word, 0, w, format);
        }
    }
    UNROLL for (int i = 0; i < vectors; i++) if (format == INT8) sums[i] = (Vector)word_sums[i];
}

INLINE void prefetch_result(const Tile *t, Index row, const int panels) {
    UNROLL for (int j = 0; j < panels * PANEL_COLUMNS; j += CACHE_LINE_FLOATS) {
        __builtin_prefetch(t->out + row * t->out_stride + j, 1);
        if (t->addend)
            __builtin_prefetch(t->addend + row * t->out_stride + j);
    }
}

INLINE void prefetch_upcoming(SparseBlock *block) {
    FOR_EACH (part, 2) {
        for (Index i = 0; i < block->upcoming_share[part]; i += CACHE_LINE_FLOATS)
            prefetch_weights(block->upcoming[part] + i, false);
        block->upcoming[part] += block->upcoming_share[part];
    }
}

INLINE uint64_t bits_of_run(uint64_t mask, Index k, const int words) {
    return words == MASK_WORDS ? mask : (uint32_t)(mask >> (k & HALF_MASK));
}

// The run at k of every row. It prefetches those words of the next panels that it reads of these:
// each row its own or, if the rows reuse them, an equal share.
INLINE void multiply_run(const Tile *t, SparseBlock *block, Index k, const int words,
                         const Index step, const int count, const bool reuses,
                         const Format format) {
    const BlockOfX of = block->x;
    const Index rows = block->rows, start = k * PANEL_COLUMNS;
    const Panels panels = {t->panel + start, (const float *)t->ahead + start,
                           t->depth * PANEL_COLUMNS, count};
    const uint64_t *masks = block->masks.bits[k / MASK_WORDS];
    const bool is_last = k + words >= t->depth;
    uint64_t used = 0;
    for (Index r = 0; reuses && !block->upcoming_share[0] && r < rows; r++)
        used |= bits_of_run(masks[r], k, words);
    const Index share = reuses ? divide_up(__builtin_popcountll(used), rows) : 0;
    const float *tile = of.data + k * step;
    for (Index r = 0, in_tile = 0; r < rows; r++) {
        const float *x = tile + in_tile * of.row;
        if (++in_tile == TILE_ROWS)
            in_tile = 0, tile += of.tile;
        // The next row's run or, if rows are adjacent, a share of the next tile's.
        const float *next = step == 1 ? tile + in_tile * of.row : tile + of.tile + in_tile * words;
        UNROLL for (int j = 0; j < MASK_WORDS; j += CACHE_LINE_FLOATS) if (reuses && j < words)
            __builtin_prefetch(next + j);
        for (Index i = 0; used && i < share; i++, used &= used - 1)
            prefetch_word(panels, __builtin_ctzll(used));
        if (reuses)
            prefetch_upcoming(block);
        if (is_last && reuses)
            prefetch_result(t, r + 1, count);

        const Mask first = (format == INT8 ? t->offset_terms[r].whole : 0) + (Mask){0};
        Vector sums[SPARSE_VECTORS];
        UNROLL for (int i = 0; i < count * TILE_VECTORS; i++) sums[i] =
            k ? block->sums[r][i] : (Vector)first;
        add_selected(sums, bits_of_run(masks[r], k, words), x, step, panels, !reuses, format);
        if (is_last && count > 1)
            finish_block(t, sums, 1, SPARSE_VECTORS, LANES, r, 0, format);
        else
            UNROLL for (int i = 0; i < count * TILE_VECTORS; i++) block->sums[r][i] = sums[i];
    }
}

INLINE void multiply_runs(const Tile *t, SparseBlock *block, const int words, const Format format) {
    const Index step = block->x.word;
    for (Index k = 0; k < t->depth; k += words) {
        if (t->columns <= PANEL_COLUMNS)
            multiply_run(t, block, k, words, step, 1, false, format);
        else if (block->rows < MIN_REUSING_ROWS)
            multiply_run(t, block, k, words, step, SPARSE_PANELS, false, format);
        else if (step == 1)
            multiply_run(t, block, k, words, 1, SPARSE_PANELS, true, format);
        else
            multiply_run(t, block, k, words, step, SPARSE_PANELS, true, format);
    }
}

// The tile has SPARSE_COLUMNS columns, or those of at most one panel.
INLINE void multiply_sparse(const Tile *tile, SparseBlock *block, const Format format) {
    const Tile t = *tile;
    if (run_words() == MASK_WORDS)
        multiply_runs(&t, block, MASK_WORDS, format);
    else
        multiply_runs(&t, block, HALF_MASK, format);
    for (Index r = 0; t.columns <= PANEL_COLUMNS && r < block->rows; r++)
        for (Index j = 0; j < t.columns; j += LANES)
            finish_sums(&t, block->sums[r][j / LANES], r, j, t.columns - j, format);
}

typedef void (*SparseKernel)(const Tile *, SparseBlock *);

static inline void float32_sparse(const Tile *t, SparseBlock *block) {
    multiply_sparse(t, block, FLOAT32);
}

static inline void bfloat16_sparse(const Tile *t, SparseBlock *block) {
    multiply_sparse(t, block, BFLOAT16);
}

static inline void int8_sparse(const Tile *t, SparseBlock *block) {
    multiply_sparse(t, block, INT8);
}
