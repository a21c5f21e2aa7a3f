// The GEMM's kernel for a block of x that is mostly zeros, as a trained network's is after a ReLU.
//
// It lists each row's other words, and reads only those rows of the panels. It sums them in the
// dense kernel's order, so which of the two runs changes no result.
#pragma once
#include "register_tile.h"

enum {
    // Each product here costs a load from L2, and so up to four times the dense kernel's.
    MIN_SPARSITY = 4,
    SPARSE_VECTORS = 8,
    SPARSE_PANELS = SPARSE_VECTORS / TILE_VECTORS,
};

typedef struct {
    int32_t offset; // Of its row in a panel.
    float word;
} Nonzero;

typedef struct {
    int32_t starts[MAX_BLOCK_ROWS + 1];
    Nonzero words[MAX_BLOCK_ROWS * SLICE_DEPTH / MIN_SPARSITY + SLICE_DEPTH];
} SparseBlock;

// Whether the block's first rows, at the start of its depth, have too few zeros. Most blocks are
// dense, and so small a sample tells that sooner than listing them would.
INLINE bool starts_dense(BlockOfX of, Index rows, Index depth) {
    const Index width = min_index(rows, TILE_ROWS), words = min_index(depth, 2 * LANES);
    Index count = 0;
    for (Index r = 0; r < width; r++)
        for (Index k = 0; k < words; k++) {
            uint32_t bits;
            memcpy(&bits, of.data + r * of.row + k * of.word, sizeof bits);
            count += bits != 0;
        }
    return 2 * count > width * words;
}

// Lists the words of a block of x that are not zero. Returns false once there seem to be too many.
static bool list_nonzeros(BlockOfX of, Index rows, Index depth, SparseBlock *block) {
    if (starts_dense(of, rows, depth))
        return false;
    const Index leeway = rows / 16;
    int32_t count = block->starts[0] = 0;
    for (Index r = 0; r < rows; r++) {
        const float *x = of.data + r / TILE_ROWS * of.tile + r % TILE_ROWS * of.row;
        for (Index k = 0; k < depth; k++) {
            uint32_t bits;
            memcpy(&bits, x + k * of.word, sizeof bits);
            block->words[count].offset = (int32_t)k * PANEL_COLUMNS;
            memcpy(&block->words[count].word, &bits, sizeof bits);
            count += bits != 0;
        }
        if (count * MIN_SPARSITY > min_index(r + 1 + leeway, rows) * depth)
            return false;
        block->starts[r + 1] = count;
    }
    return true;
}

// Every row of the block times so many panels that follow each other. It prefetches the same rows
// of the panels at `ahead`, never as a stream: the block's other rows come back to them.
INLINE void multiply_sparse_panels(const Tile *tile, const SparseBlock *block, Index rows,
                                   const int panels, const Format format) {
    const Tile t = *tile;
    const Index stride = t.depth * PANEL_COLUMNS;
    const Nonzero *x = block->words;
    for (Index r = 0; r < rows; r++) {
        Vector sums[SPARSE_VECTORS];
        Mask word_sums[SPARSE_VECTORS];
        const int32_t start = format == INT8 ? t.offset_terms[r].whole : 0;
        UNROLL for (int i = 0; i < SPARSE_VECTORS; i++) sums[i] = splat(0),
                                                        word_sums[i] = start + (Mask){0};
        for (const Nonzero *end = block->words + block->starts[r + 1]; x < end; x++) {
            UNROLL for (int p = 0; p < panels; p++) {
                const Index place = p * stride + x->offset;
                UNROLL for (int j = 0; j < PANEL_COLUMNS; j += CACHE_LINE_FLOATS)
                    prefetch_weights((const float *)t.ahead + place + j, false);
                if (format == INT8)
                    add_int8_word(word_sums + p * TILE_VECTORS, 1, &x->word, t.panel + place);
                else
                    add_word(sums + p * TILE_VECTORS, 1, &x->word, 0, t.panel + place, format);
            }
        }
        UNROLL for (int i = 0; i < panels * TILE_VECTORS; i++) {
            const Vector sum = format == INT8 ? (Vector)word_sums[i] : sums[i];
            if (panels > 1)
                finish_sums(&t, sum, r, i * LANES, LANES, format);
            else if (i * LANES < t.columns)
                finish_sums(&t, sum, r, i * LANES, t.columns - i * LANES, format);
        }
    }
}

// The tile has the columns of SPARSE_PANELS panels, or of at most one.
INLINE void multiply_sparse(const Tile *t, const SparseBlock *block, Index rows,
                            const Format format) {
    t->columns > PANEL_COLUMNS ? multiply_sparse_panels(t, block, rows, SPARSE_PANELS, format)
                               : multiply_sparse_panels(t, block, rows, 1, format);
}

typedef void (*SparseKernel)(const Tile *, const SparseBlock *, Index rows);

static inline void float32_sparse(const Tile *t, const SparseBlock *block, Index rows) {
    multiply_sparse(t, block, rows, FLOAT32);
}

static inline void bfloat16_sparse(const Tile *t, const SparseBlock *block, Index rows) {
    multiply_sparse(t, block, rows, BFLOAT16);
}

static inline void int8_sparse(const Tile *t, const SparseBlock *block, Index rows) {
    multiply_sparse(t, block, rows, INT8);
}
