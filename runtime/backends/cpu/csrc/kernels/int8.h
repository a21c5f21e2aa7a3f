// Quantizes rows of floats to int8, packed into the GEMM's 32-bit words and padded with zeros.
#pragma once
#include "vector.h"

// Without VNNI, groups of four products are accumulated in 16 bits: two neighbours, and the two in
// the next word. An input is at most 255, so nothing overflows if a group's weights of each sign
// add up to at most 128, or 126 before rounding. This returns the largest such sum. Scaling by it
// costs the weights less than one bit of precision.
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

INLINE float largest_magnitude(const float *x, Index depth) {
    Vector largest = splat(1e-30f);
    FOR_VECTORS(i, n, 0, depth,
                largest = at_least(largest, (Vector)((Bits)load(x + i, n) & 0x7FFFFFFFu)));
    return max_lanes(largest);
}

static void int8_rows(const void *job, Index row, Index end) {
    const Quantization q = *(const Quantization *)job;
    const Index depth = q.x.columns, padded = round_up(depth, 8);
    const uint32_t offset = q.sums ? 0 : INT8_OFFSET;
    for (; row < end; row++) {
        const float *restrict x = q.x.data + row * depth;
        int8_t *restrict out = (int8_t *)q.words + row * padded;
        const float factor =
            q.sums ? 126 / largest_group(x, depth) : 127 / largest_magnitude(x, depth);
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

static void to_int8(int threads, const Quantization *n) {
    parallel_for(threads, n->x.rows, row_grain(n->x.columns / 2), int8_rows, n);
}
