// Multiplies words of int8, and cancels the offset that their weights may have.
#pragma once
#include "slices.h"

// They may wrap around on the way to a sum that fits.
typedef uint16_t Halves __attribute__((vector_size(sizeof(Vector))));

INLINE Vector splat_word(const void *source) {
    uint32_t word;
    memcpy(&word, source, sizeof word);
    return (Vector)(word + (Bits){0});
}

// The bytes of x times those of w, with each two neighbours added up.
INLINE Halves byte_products(Vector x, Vector w) {
#ifdef BYTE_PRODUCTS
    return (Halves)BYTE_PRODUCTS(x, w);
#else
    typedef int16_t Signed __attribute__((vector_size(sizeof(Vector))));
    const Signed even = ((Signed)((Halves)x << 8) >> 8) * ((Signed)((Halves)w << 8) >> 8);
    return (Halves)even + (Halves)(((Signed)x >> 8) * ((Signed)w >> 8));
#endif
}

// Adds up each two neighbours, as signed numbers.
INLINE Mask widen(Halves halves) {
#ifdef WIDEN
    return (Mask)WIDEN(halves);
#else
    return ((Mask)((Bits)halves << 16) >> 16) + ((Mask)halves >> 16);
#endif
}

#if defined(ADD_INT8_DOT) || defined(ADD_MATRIX_PRODUCT) || HAS_AMX
#define HAS_INT8_DOT 1
#else
#define HAS_INT8_DOT 0
#endif
#ifndef ADD_INT8_DOT
#define ADD_INT8_DOT(sum, x, w) ((sum) + widen(byte_products(x, w)))
#endif

// What one sum over so many segments starts from.
INLINE int32_t offset_term(const SegmentSums *sums, Index segments) {
    int32_t total = 0;
    for (Index i = 0; i < segments; i++)
        total += sums[i][0] + sums[i][1];
    return -WEIGHT_OFFSET * total;
}

// What a row's sums start from, in one slice.
typedef struct {
    int32_t whole;                                   // In 32 bits.
    uint16_t halves[SLICE_DEPTH / SEGMENT_WORDS][2]; // In 16 bits, for each segment.
} OffsetTerms;

INLINE void find_offset_terms(const SegmentSums *sums, Index segments, OffsetTerms *terms) {
    terms->whole = offset_term(sums, segments);
    for (Index i = 0; !HAS_INT8_DOT && i < segments; i++)
        for (int half = 0; half < 2; half++)
            terms->halves[i][half] = (uint16_t)(-WEIGHT_OFFSET * sums[i][half]);
}
