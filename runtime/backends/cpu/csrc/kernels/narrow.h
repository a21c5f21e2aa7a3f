// Rounds floats to bfloat16 or int8, in the words that the product takes. Zeros fill the last word.
// The compiler vectorizes these loops.
#pragma once
#include "vector.h"

typedef uint32_t __attribute__((may_alias)) Word;
typedef uint16_t __attribute__((may_alias)) HalfWord;

// To the nearest, and on a tie to the even one.
INLINE uint32_t bfloat16_bits(uint32_t bits) { return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16; }

static void bfloat16_rows(const void *job, Index row, Index end) {
    const Narrowing n = *(const Narrowing *)job;
    for (; row < end; row++) {
        const Word *restrict x = (const Word *)n.x.data + row * n.x.columns;
        HalfWord *restrict out = (HalfWord *)n.words + row * round_up(n.x.columns, 2);
        for (Index i = 0; i < n.x.columns; i++)
            out[i] = (uint16_t)bfloat16_bits(x[i]);
        if (n.x.columns % 2)
            out[n.x.columns] = 0;
    }
}

static void bfloat16_column_pairs(const void *job, Index pair, Index end) {
    const Narrowing n = *(const Narrowing *)job;
    for (; pair < end; pair++) {
        const bool is_whole = 2 * pair + 1 < n.x.columns;
        const Word *first = (const Word *)n.x.data + 2 * pair * n.x.rows;
        const Word *second = is_whole ? first + n.x.rows : first;
        const uint32_t keep = is_whole ? ~0u : 0;
        Word *restrict out = (Word *)n.words + pair * n.x.rows;
        for (Index i = 0; i < n.x.rows; i++)
            out[i] = bfloat16_bits(first[i]) | (bfloat16_bits(second[i]) << 16 & keep);
    }
}

static void to_bfloat16(int threads, const Narrowing *n) {
    if (n->by_columns)
        parallel_for(threads, divide_up(n->x.columns, 2), row_grain(n->x.rows),
                     bfloat16_column_pairs, n);
    else
        parallel_for(threads, n->x.rows, row_grain(n->x.columns / 2), bfloat16_rows, n);
}

// Without VNNI, four products are added up in 16 bits: two neighbours, and the two a word further
// on. An input is at most 255, so that is safe if the four weights of either sign add up to at most
// 128, or 126 before rounding. This returns the largest such sum; it costs weights under one bit.
static float largest_group(const float *x, Index depth) {
    float largest = 1e-30f;
    for (Index first = 0; first < depth; first += first % 4 ? 6 : 2) {
        float sum = 0, size = 0;
        UNROLL for (int i = 0; i < 4; i++) {
            Index at = first + i / 2 * 4 + i % 2;
            sum += at < depth ? x[at] : 0;
            size += at < depth ? fabsf(x[at]) : 0;
        }
        float one_sign = (size + fabsf(sum)) / 2;
        largest = one_sign > largest ? one_sign : largest;
    }
    return largest;
}

INLINE float largest_size(const float *x, Index depth) {
    Vector largest = splat(1e-30f);
    FOR_VECTORS(i, n, 0, depth,
                largest = at_least(largest, (Vector)((Bits)load(x + i, n) & 0x7FFFFFFFu)));
    return max_lanes(largest);
}

static void int8_rows(const void *job, Index row, Index end) {
    const Narrowing q = *(const Narrowing *)job;
    const Index depth = q.x.columns, padded = round_up(depth, 8);
    const uint32_t offset = q.sums ? 0 : INT8_OFFSET;
    for (; row < end; row++) {
        const float *restrict x = q.x.data + row * depth;
        int8_t *restrict out = (int8_t *)q.words + row * padded;
        const float factor = q.sums ? 126 / largest_group(x, depth) : 127 / largest_size(x, depth);
        int32_t sum = 0;
        for (Index i = 0; i < depth; i++)
            sum += out[i] = (int8_t)((int32_t)rintf(x[i] * factor) + offset);
        for (Index i = depth; i < padded; i++)
            out[i] = 0;
        q.scales[row] = 1 / factor;
        if (q.sums)
            q.sums[row] = (float)sum;
    }
}

static void to_int8(int threads, const Narrowing *n) {
    parallel_for(threads, n->x.rows, row_grain(n->x.columns / 2), int8_rows, n);
}
