// Layer normalization and RMS normalization, forward and backward.
#pragma once
#include "vector.h"

typedef struct {
    float mean, inverse_deviation;
} Moments;

// Of `count` rows from `first` on.
INLINE void find_moments(const LayerNorm *l, Index first, const int count, Moments *m) {
    const Index depth = l->depth;
    const float *x = l->x + first * depth;
    Vector sums[IN_FLIGHT], squares[IN_FLIGHT];
    FOR_EACH (r, count)
        sums[r] = squares[r] = splat(0);
    FOR_VECTORS(i, n, 0, l->is_centered ? depth : 0,
                FOR_EACH (r, count) sums[r] += load(x + r * depth + i, n));
    FOR_EACH (r, count)
        m[r].mean = sum_lanes(sums[r]) / depth;
    FOR_VECTORS(
        i, n, 0, depth, FOR_EACH (r, count) {
            const Vector centered = load_or(x + r * depth + i, n, m[r].mean) - m[r].mean;
            squares[r] = multiply_add(centered, centered, squares[r]);
        });
    FOR_EACH (r, count)
        m[r].inverse_deviation = 1 / sqrtf(sum_lanes(squares[r]) / depth + l->epsilon);
}

// A processor does not foresee the next group of rows, whose reads are interleaved.
INLINE void prefetch_next_group(const float *x, Index depth, const int count) {
    if (count > 1)
        prefetch_to_level2(x + count * depth, 1);
}

INLINE Vector normalized(const LayerNorm *l, Index place, Index n, Moments m) {
    return (load(l->x + place, n) - m.mean) * m.inverse_deviation;
}

INLINE void normalize_rows(const LayerNorm *l, Index first, const int count) {
    Moments m[IN_FLIGHT];
    find_moments(l, first, count, m);
    FOR_VECTORS(i, n, 0, l->depth, {
        const Vector gamma = load(l->gamma + i, n),
                     beta = l->beta ? load(l->beta + i, n) : splat(0);
        FOR_EACH (r, count) {
            const Index place = (first + r) * l->depth + i;
            prefetch_next_group(l->x + place, l->depth, count);
            prefetch_next_group(l->out + place, l->depth, count);
            store(l->out + place, multiply_add(normalized(l, place, n, m[r]), gamma, beta), n);
        }
    });
}

static void layer_norm_rows(const void *job, Index row, Index end) {
    const LayerNorm l = *(const LayerNorm *)job;
    for (; row + IN_FLIGHT <= end; row += IN_FLIGHT)
        normalize_rows(&l, row, IN_FLIGHT);
    for (; row < end; row++)
        normalize_rows(&l, row, 1);
}

// Also adds to `dgamma`, and to the gradient of beta that follows it.
INLINE void backpropagate_rows(const LayerNorm *l, Index first, const int count, float *dgamma) {
    const Index depth = l->depth;
    float *dbeta = dgamma + depth, shifts[IN_FLIGHT], slopes[IN_FLIGHT];
    Moments m[IN_FLIGHT];
    find_moments(l, first, count, m);
    Vector sums[IN_FLIGHT], aligned[IN_FLIGHT];
    FOR_EACH (r, count)
        sums[r] = aligned[r] = splat(0);
    FOR_VECTORS(i, n, 0, depth, {
        const Vector gamma = load(l->gamma + i, n);
        Vector for_gamma = load(dgamma + i, n), for_beta = load(dbeta + i, n);
        FOR_EACH (r, count) {
            const Index place = (first + r) * depth + i;
            const Vector normal = normalized(l, place, n, m[r]), dy = load(l->dy + place, n);
            for_gamma = multiply_add(dy, normal, for_gamma);
            for_beta += dy;
            prefetch_next_group(l->x + place, depth, count);
            prefetch_next_group(l->dy + place, depth, count);
            sums[r] += dy * gamma;
            aligned[r] = multiply_add(dy * gamma, normal, aligned[r]);
        }
        store(dgamma + i, for_gamma, n);
        store(dbeta + i, for_beta, n);
    });
    FOR_EACH (r, count) {
        shifts[r] = l->is_centered ? sum_lanes(sums[r]) / depth : 0;
        slopes[r] = sum_lanes(aligned[r]) / depth;
    }
    FOR_EACH (r, count)
        FOR_VECTORS(i, n, 0, depth, {
            const Index place = (first + r) * depth + i;
            prefetch_next_group(l->out + place, depth, count);
            const Vector g = load(l->dy + place, n) * load(l->gamma + i, n);
            const Vector normal = normalized(l, place, n, m[r]);
            store(l->out + place, (g - shifts[r] - normal * slopes[r]) * m[r].inverse_deviation, n);
        });
}

static void layer_norm_gradient_rows(const void *job, Index row, Index end) {
    const LayerNorm l = *(const LayerNorm *)job;
    float *dgamma = l.partials + row / BLOCK_OF_ROWS * 2 * l.depth;
    memset(dgamma, 0, 2 * l.depth * sizeof(float));
    for (; row + IN_FLIGHT <= end; row += IN_FLIGHT)
        backpropagate_rows(&l, row, IN_FLIGHT, dgamma);
    for (; row < end; row++)
        backpropagate_rows(&l, row, 1, dgamma);
}

static void layer_norm(int threads, const LayerNorm *l) {
    parallel_for(threads, l->rows, row_grain(l->depth), layer_norm_rows, l);
}

static void layer_norm_gradient(int threads, const LayerNorm *l) {
    parallel_for(threads, l->rows, BLOCK_OF_ROWS, layer_norm_gradient_rows, l);
}
