// Finds the words of a block of x that are not zero, as bitmasks along each row.
#pragma once
#include "tile.h"

enum { HALF_MASK = 32, MASK_WORDS = 2 * HALF_MASK };

// Bit k of bits[i][r] stands for word i * MASK_WORDS + k of row r.
typedef struct {
    uint64_t bits[SLICE_DEPTH / MASK_WORDS][MAX_BLOCK_ROWS];
} NonzeroMasks;

// Of at most LANES adjacent words.
INLINE uint64_t nonzero_lanes(const float *x, Index count) {
    return lane_bits((Mask)load(x, count) == 0) ^ ((1u << LANES) - 1);
}

INLINE uint64_t mask_by_row(const float *x, Index words) {
    uint64_t mask = 0;
    if (words == MASK_WORDS)
        UNROLL for (int k = 0; k < MASK_WORDS; k += LANES) mask |= nonzero_lanes(x + k, LANES) << k;
    else
        FOR_VECTORS(k, n, 0, words, mask |= nonzero_lanes(x + k, n) << k);
    return mask;
}

// For adjacent rows: lane i gets the mask of row i, over the words [first, end).
INLINE Bits masks_by_step(const float *x, Index step, Index rows, Index first, Index end) {
    Bits masks = {0};
    // A tile that does not fill lines is always a copy, which has room past its last row.
    _Pragma("GCC unroll 4") for (Index k = end - 1; k >= first; k--) masks +=
        masks + 1 + (Bits)((Mask)load(x + k * step, FILLS_LINES ? rows : LANES) == 0);
    return masks;
}

INLINE void mask_tile(BlockOfX of, const float *x, Index rows, Index words, uint64_t *masks) {
    if (of.word == 1) {
        for (Index r = 0; r < rows; r++)
            masks[r] = mask_by_row(x + r * of.row, words);
        return;
    }
    FOR_VECTORS(r, n, 0, rows, {
        const Bits low = masks_by_step(x + r, of.word, n, 0, min_index(words, HALF_MASK));
        const Bits high = masks_by_step(x + r, of.word, n, HALF_MASK, words);
        for (Index i = 0; i < n; i++)
            masks[r + i] = low[i] | (uint64_t)high[i] << HALF_MASK;
    });
}

// Returns whether at most `percent` of the words are not zero. It gives up as soon as the masks so
// far make that unlikely, which for a dense block is after the first.
static bool mask_nonzeros(BlockOfX of, Index rows, Index depth, int percent, NonzeroMasks *masks) {
    const Index leeway = rows * depth / 64 + MASK_WORDS;
    Index count = 0, seen = 0;
    for (Index r = 0; r < rows; r += TILE_ROWS)
        for (Index k = 0; k < depth; k += MASK_WORDS) {
            const Index height = min_index(TILE_ROWS, rows - r),
                        words = min_index(MASK_WORDS, depth - k);
            uint64_t *bits = masks->bits[k / MASK_WORDS] + r;
            mask_tile(of, of.data + r / TILE_ROWS * of.tile + k * of.word, height, words, bits);
            for (Index i = 0; i < height; i++)
                count += __builtin_popcountll(bits[i]);
            seen += height * words;
            if (count == seen || 100 * count > percent * min_index(seen + leeway, rows * depth))
                return false;
        }
    return depth > 0;
}
