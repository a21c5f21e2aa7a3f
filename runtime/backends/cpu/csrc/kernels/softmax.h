// Softmax over a vocabulary, fused with the cross-entropy and its gradient, or with top-k.
#pragma once
#include "vector.h"

#include <float.h>

// Also gives the sum of row - shift, unless `sum` is NULL.
INLINE float max_and_sum(const float *row, Index count, float shift, float *sum) {
    // Several in flight, since each depends on the one before.
    Vector best[4], sums[4];
    UNROLL for (int i = 0; i < 4; i++) best[i] = splat(-INFINITY), sums[i] = splat(0);
    Index k = 0;
    for (; k + 4 * LANES <= count; k += 4 * LANES)
        UNROLL for (int i = 0; i < 4; i++) {
            const Vector x = load(row + k + i * LANES, LANES);
            best[i] = at_least(best[i], x);
            sums[i] += x - shift;
        }
    Vector max = at_least(at_least(best[0], best[1]), at_least(best[2], best[3]));
    Vector total = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    FOR_VECTORS(i, n, k, count, {
        max = at_least(max, load_or(row + i, n, -INFINITY));
        total += load_or(row + i, n, shift) - shift;
    });
    if (sum)
        *sum = sum_lanes(total);
    return max_lanes(max);
}

INLINE float row_max(const float *row, Index count) { return max_and_sum(row, count, 0, NULL); }

// The sum of exp(row - max). The terms go to `terms`, unless that is NULL.
INLINE float sum_exponentials(const float *row, Index count, float max, float *terms,
                              const bool prefetches_next_row) {
    Vector sum = splat(0);
    FOR_VECTORS(i, n, 0, count, {
        if (prefetches_next_row)
            prefetch_to_level2(row + count + i, 1);
        Vector term = exponential_to_one(load_or(row + i, n, -INFINITY) - max);
        sum += term;
        if (terms)
            store(terms + i, term, n);
    });
    return sum_lanes(sum);
}

static void cross_entropy_rows(const void *job, Index row, Index end) {
    const CrossEntropy c = *(const CrossEntropy *)job;
    float *sums = c.partials ? c.partials + row / BLOCK_OF_ROWS * c.classes : NULL;
    if (sums)
        memset(sums, 0, c.classes * sizeof(float));
    for (; row < end; row++) {
        float *logits = c.logits + row * c.classes;
        float above_gold;
        const float max = max_and_sum(logits, c.classes, logits[c.labels[row]], &above_gold);
        const float gold = logits[c.labels[row]] - max;
        const float others = c.off ? c.off * (above_gold + c.classes * gold) : 0;
        const float total =
            sum_exponentials(logits, c.classes, max, c.to_gradient ? logits : NULL, true);
        c.losses[row] = logf(total) - (c.on - c.off) * gold - others;
        if (!c.to_gradient)
            continue;
        logits[c.labels[row]] -= total * (c.on - c.off);
        const Vector factor = splat(c.scale / total), target = splat(-c.scale * c.off);
        FOR_VECTORS(i, n, 0, c.classes, {
            Vector gradient = multiply_add(load(logits + i, n), factor, target);
            store(logits + i, gradient, n);
            if (sums)
                store(sums + i, load(sums + i, n) + gradient, n);
        });
    }
}

// The same for two rows a and b. With p and q their softmaxes and d = a - b, the gradient of both
// divergences for a is p·(d - Σp·d + 1) - q. The exponentials are computed twice, since d needs the
// logits' room until the end.
static void cross_entropy_twins(const void *job, Index row, Index end) {
    const CrossEntropy c = *(const CrossEntropy *)job;
    float *sums = c.partials + row / BLOCK_OF_ROWS * c.classes;
    memset(sums, 0, c.classes * sizeof(float));
    for (; row < end; row += 2) {
        float *logits[2] = {c.logits + row * c.classes, c.logits + (row + 1) * c.classes};
        const float max[2] = {row_max(logits[0], c.classes), row_max(logits[1], c.classes)};
        Vector totals[2] = {0}, shifted[2] = {0}, gaps[2] = {0};
        FOR_VECTORS(i, n, 0, c.classes, {
            Vector x[2];
            UNROLL for (int r = 0; r < 2; r++) x[r] = load_or(logits[r] + i, n, max[r]) - max[r];
            UNROLL for (int r = 0; r < 2; r++) {
                const Vector term =
                    exponential_to_one(load_or(logits[r] + i, n, -INFINITY) - max[r]);
                totals[r] += term;
                shifted[r] += x[r];
                gaps[r] = multiply_add(term, x[r] - x[!r], gaps[r]);
            }
        });
        const float total[2] = {sum_lanes(totals[0]), sum_lanes(totals[1])};
        const float gap[2] = {sum_lanes(gaps[0]) / total[0], sum_lanes(gaps[1]) / total[1]};
        for (int r = 0; r < 2; r++)
            c.losses[row + r] = logf(total[r]) -
                                (c.on - c.off) * (logits[r][c.labels[row + r]] - max[r]) -
                                c.off * sum_lanes(shifted[r]) +
                                c.consistency * (gap[r] - logf(total[r] / total[!r]));
        FOR_VECTORS(i, n, 0, c.classes, {
            Vector x[2], p[2], sum = load(sums + i, n);
            UNROLL for (int r = 0; r < 2; r++) {
                x[r] = load(logits[r] + i, n) - max[r];
                p[r] = exponential_to_one(x[r]) * (1 / total[r]);
            }
            UNROLL for (int r = 0; r < 2; r++) {
                const Vector twins = p[r] * (x[r] - x[!r] + (1 - gap[r])) - p[!r];
                const Vector gradient = (p[r] - c.off + c.consistency * twins) * c.scale;
                store(logits[r] + i, gradient, n);
                sum += gradient;
            }
            store(sums + i, sum, n);
        });
        for (int r = 0; r < 2; r++) {
            logits[r][c.labels[row + r]] -= c.scale * (c.on - c.off);
            sums[c.labels[row + r]] -= c.scale * (c.on - c.off);
        }
    }
}

static void cross_entropy(int threads, const CrossEntropy *c) {
    Index grain = c->partials ? BLOCK_OF_ROWS : row_grain(c->classes);
    parallel_for(threads, c->rows, grain, c->consistency ? cross_entropy_twins : cross_entropy_rows,
                 c);
}

// The best logits so far, and the sum of all exponentials relative to the largest.
typedef struct {
    float *values;
    int32_t *indices;
    Index k;
    float max;
    Vector sum;
} Ranking;

// Takes in `count` vectors from logits[first] on, each `n` wide. The first k are already listed.
INLINE void rank_vectors(Ranking *r, const float *logits, Index first, const int count, Index n) {
    Vector x[IN_FLIGHT], largest = splat(-INFINITY);
    FOR_EACH (i, count) {
        __builtin_prefetch(logits + first + i * LANES + 16 * CACHE_LINE_FLOATS);
        largest = at_least(largest, x[i] = load_or(logits + first + i * LANES, n, -INFINITY));
    }
    // Once the list is good, few vectors hold anything better than its last entry.
    if (__builtin_expect(first < r->k || lane_bits(largest > r->values[r->k - 1]), false)) {
        FOR_EACH (i, count) {
            for (uint32_t bits = lane_bits(x[i] > r->values[r->k - 1]); bits; bits &= bits - 1) {
                const Index j = first + i * LANES + __builtin_ctz(bits);
                if (j >= r->k && logits[j] > r->values[r->k - 1])
                    insert_sorted(r->values, r->indices, r->k - 1, logits[j], j);
            }
        }
        if (r->values[0] > r->max)
            r->sum *= exponential_to_one(splat(r->max - r->values[0])), r->max = r->values[0];
    }
    FOR_EACH (i, count)
        r->sum += exponential_to_one(x[i] - r->max);
}

static void top_k_rows(const void *job, Index row, Index end) {
    const TopK t = *(const TopK *)job;
    for (; row < end; row++) {
        const float *logits = t.logits + row * t.classes;
        Ranking r = {t.values + row * t.k, t.indices + row * t.k, t.k, -FLT_MAX, splat(0)};
        for (Index i = 0; i < t.k; i++)
            insert_sorted(r.values, r.indices, i, logits[i], i);
        Index first = 0;
        for (; first + IN_FLIGHT * LANES <= t.classes; first += IN_FLIGHT * LANES)
            rank_vectors(&r, logits, first, IN_FLIGHT, LANES);
        FOR_VECTORS(i, n, first, t.classes, rank_vectors(&r, logits, i, 1, n));
        const float log_total = logf(sum_lanes(r.sum));
        for (Index i = 0; i < t.k; i++)
            r.values[i] = r.values[i] - r.max - log_total;
    }
}

static void log_softmax_top_k(int threads, const TopK *t) {
    parallel_for(threads, t->rows, row_grain(t->classes), top_k_rows, t);
}
