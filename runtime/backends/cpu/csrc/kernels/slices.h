// The GEMM splits the depth into slices of 32-bit words. A bfloat16 word pairs a value from the
// slice's first half with one from its second, so it is built the same way from any layout.
#pragma once
#include "vector.h"

#ifndef HAS_AMX
#define HAS_AMX 0
#endif

enum { SLICE_DEPTH = 512 };

typedef struct {
    Index start;   // In elements of the matrix.
    Index depth;   // In words.
    Index whole;   // The words that have all their values: all but the last of an odd slice.
    Index partner; // In memory, from a bfloat16 word's first value to its second.
} Slice;

// The slice from word `first` on, of a matrix with `size` elements in depth, `stride` apart.
INLINE Slice slice_at(Index first, Index size, Index stride, bool pairs) {
    const Index per_word = pairs ? 2 : 1, start = first * per_word;
    const Index values = min_index(SLICE_DEPTH * per_word, size - start);
    const Index depth = divide_up(values, per_word);
    return (Slice){start, depth, values / per_word, depth * stride};
}

// Rounds to the nearest bfloat16, and on a tie to the even one, which is then in the upper half.
#define ROUNDED(bits) ((bits) + 0x7FFF + ((bits) >> 16 & 1))
#define PAIRED(low, high) (ROUNDED(low) >> 16 | (ROUNDED(high) & 0xFFFF0000u))
#ifndef PAIR_BFLOAT16
#define PAIR_BFLOAT16(low, high) PAIRED((Bits)low, (Bits)high)
#endif

INLINE Vector load_words(const float *x, Index n, Slice s, const bool pairs) {
    return pairs ? (Vector)PAIR_BFLOAT16(load(x, n), load(x + s.partner, n)) : load(x, n);
}

INLINE Quad load_word_quad(const float *x, Slice s, const bool pairs) {
    typedef uint32_t QuadBits __attribute__((vector_size(16)));
    return pairs ? (Quad)PAIRED((QuadBits)load_quad(x), (QuadBits)load_quad(x + s.partner))
                 : load_quad(x);
}

// Adds WEIGHT_OFFSET to each byte of words of int8, or takes it away again.
INLINE Vector with_offset(Vector words) {
    return (Vector)((Bits)words ^ WEIGHT_OFFSET * 0x01010101u);
}

// Word k of the slice, whose first value is at `x`.
INLINE void copy_word(const float *x, Index k, Slice s, const bool pairs, float *target) {
    uint32_t word, high = 0;
    memcpy(&word, x, sizeof word);
    if (pairs && k < s.whole)
        memcpy(&high, x + s.partner, sizeof high);
    word = pairs ? PAIRED(word, high) : word;
    memcpy(target, &word, sizeof word);
}
