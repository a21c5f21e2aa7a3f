// Layer normalization and RMS normalization, forward and backward.
#pragma once
#include "vector.h"

typedef struct {
    float mean, inverse_deviation;
} Moments;

INLINE Moments moments(const float *x, Index depth, float epsilon, bool is_centered) {
    Vector sum = splat(0), squares = splat(0);
    FOR_VECTORS(i, n, 0, is_centered ? depth : 0, sum += load(x + i, n));
    float mean = sum_lanes(sum) / depth;
    FOR_VECTORS(i, n, 0, depth, {
        Vector centered = load_or(x + i, n, mean) - mean;
        squares = multiply_add(centered, centered, squares);
    });
    return (Moments){mean, 1 / sqrtf(sum_lanes(squares) / depth + epsilon)};
}

static void layer_norm_rows(const void *job, Index row, Index end) {
    const LayerNorm l = *(const LayerNorm *)job;
    for (; row < end; row++) {
        const float *x = l.x + row * l.depth;
        Moments m = moments(x, l.depth, l.epsilon, l.is_centered);
        FOR_VECTORS(i, n, 0, l.depth, {
            Vector normal = (load(x + i, n) - m.mean) * m.inverse_deviation;
            Vector beta = l.beta ? load(l.beta + i, n) : splat(0);
            store(l.out + row * l.depth + i, multiply_add(normal, load(l.gamma + i, n), beta), n);
        });
    }
}

static void layer_norm_gradient_rows(const void *job, Index row, Index end) {
    const LayerNorm l = *(const LayerNorm *)job;
    float *dgamma = l.partials + row / BLOCK_OF_ROWS * 2 * l.depth, *dbeta = dgamma + l.depth;
    memset(dgamma, 0, 2 * l.depth * sizeof(float));
    for (; row < end; row++) {
        const float *x = l.x + row * l.depth, *dy = l.dy + row * l.depth;
        Moments m = moments(x, l.depth, l.epsilon, l.is_centered);
        Vector sum = splat(0), aligned = splat(0);
        FOR_VECTORS(i, n, 0, l.depth, {
            Vector normal = (load(x + i, n) - m.mean) * m.inverse_deviation, g = load(dy + i, n);
            store(dgamma + i, multiply_add(g, normal, load(dgamma + i, n)), n);
            store(dbeta + i, g + load(dbeta + i, n), n);
            g *= load(l.gamma + i, n);
            sum += g;
            aligned = multiply_add(g, normal, aligned);
        });
        float shift = l.is_centered ? sum_lanes(sum) / l.depth : 0;
        float slope = sum_lanes(aligned) / l.depth;
        FOR_VECTORS(i, n, 0, l.depth, {
            Vector normal = (load(x + i, n) - m.mean) * m.inverse_deviation;
            Vector g = load(dy + i, n) * load(l.gamma + i, n);
            store(l.out + row * l.depth + i, (g - shift - normal * slope) * m.inverse_deviation, n);
        });
    }
}

static void layer_norm(int threads, const LayerNorm *l) {
    parallel_for(threads, l->rows, row_grain(l->depth), layer_norm_rows, l);
}

static void layer_norm_gradient(int threads, const LayerNorm *l) {
    parallel_for(threads, l->rows, BLOCK_OF_ROWS, layer_norm_gradient_rows, l);
}
