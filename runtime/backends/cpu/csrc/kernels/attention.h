// Multi-head attention, which reads each head by stride and never stores its weights.
#pragma once
#include "random.h"
#include "rows.h"
#include "softmax.h"

// The first `count` rows of one head of one sequence.
INLINE RowList head_rows(const Attention *t, Rows x, Index b, Index h, Index count) {
    const int64_t *table = t->table ? t->table + b * t->keys : NULL;
    return (RowList){x.data + b * x.batch_stride + h * t->head_depth, x.row_stride, table, count,
                     t->head_depth};
}

INLINE Index visible_keys(const Attention *t, Index b, Index query) {
    Index length = t->lengths ? t->lengths[b] : t->keys;
    return t->causal ? min_index(length, query + 1) : length;
}

// Where a head's part of a row starts, in a contiguous array with `rows` rows for each sequence.
INLINE Index head_offset(const Attention *t, Index b, Index rows, Index row, Index h) {
    return ((b * rows + row) * t->heads + h) * t->head_depth;
}

// Writes whole vectors, of which the lanes past `count` become zero.
static void attention_weights(const Attention *t, Index b, Index h, Index query, Index count,
                              float *weights) {
    if (!count)
        return;
    const float *q =
        t->q.data + b * t->q.batch_stride + query * t->q.row_stride + h * t->head_depth;
    store(weights + (count - 1) / LANES * LANES, splat(-INFINITY), LANES);
    dot_each(q, head_rows(t, t->k, b, h, count), weights);
    const Index padded = round_up(count, LANES);
    const float scale = 1 / sqrtf(t->head_depth), max = row_max(weights, padded);
    Vector sum = splat(0);
    for (Index j = 0; j < padded; j += LANES) {
        Vector score = load(weights + j, LANES);
        Vector term = choose(score == -INFINITY, splat(0), exponential((score - max) * scale));
        store(weights + j, term, LANES);
        sum += term;
    }
    const float factor = 1 / sum_lanes(sum);
    for (Index j = 0; j < padded; j += LANES)
        store(weights + j, load(weights + j, LANES) * factor, LANES);
}

// What dropout multiplies the weights from key j on by.
INLINE Vector dropout_factors(const Attention *t, Index pair, Index query, Index j) {
    if (!t->dropout)
        return splat(1);
    Mask kept = uniform_at(t->key, (pair * t->queries + query) * t->keys + j) >= t->dropout;
    return choose(kept, splat(1 / (1 - t->dropout)), splat(0));
}

// A head's rows lie too far apart for the processor to foresee them.
INLINE void prefetch_rows(RowList rows) {
    for (Index j = 0; j < rows.count; j++)
        for (Index k = 0; k < rows.depth; k += CACHE_LINE_FLOATS)
            __builtin_prefetch(row_at(rows, j) + k, 0, 2);
}

// A pair is one head of one sequence.
static void attend_pairs(const void *job, Index pair, Index end) {
    const Attention *t = job;
    _Alignas(64) float weights[MAX_KEYS];
    for (; pair < end; pair++) {
        Index b = pair / t->heads, h = pair % t->heads;
        prefetch_rows(head_rows(t, t->k, b, h, visible_keys(t, b, t->keys)));
        prefetch_rows(head_rows(t, t->v, b, h, visible_keys(t, b, t->keys)));
        for (Index i = 0; i < t->queries; i++) {
            Index count = visible_keys(t, b, i);
            attention_weights(t, b, h, i, count, weights);
            for (Index j = 0; t->dropout && j < count; j += LANES)
                store(weights + j, load(weights + j, LANES) * dropout_factors(t, pair, i, j),
                      LANES);
            float *out = t->out + head_offset(t, b, t->queries, i, h);
            weigh_rows(weights, 1, head_rows(t, t->v, b, h, count), false, out);
        }
    }
}

// For one query: its weights after dropout, and the gradient of its scores. Both are zero from its
// last visible key up to `width`.
static void query_gradient(const Attention *t, Index pair, Index query, Index width, float *weights,
                           float *dscores) {
    Index b = pair / t->heads, h = pair % t->heads, count = visible_keys(t, b, query);
    Index at = head_offset(t, b, t->queries, query, h);
    for (Index j = count / LANES * LANES; j < width; j += LANES) {
        store(weights + j, splat(0), LANES);
        store(dscores + j, splat(0), LANES);
    }
    dot_each(t->dout + at, head_rows(t, t->v, b, h, count), dscores);
    attention_weights(t, b, h, query, count, weights);
    Vector sum = splat(0);
    for (Index j = 0; j < count; j += LANES)
        sum += load(weights + j, LANES) * dropout_factors(t, pair, query, j) *
               load(dscores + j, LANES);
    const float expected = sum_lanes(sum), scale = 1 / sqrtf(t->head_depth);
    for (Index j = 0; j < count; j += LANES) {
        Vector p = load(weights + j, LANES), kept = p * dropout_factors(t, pair, query, j);
        store(dscores + j, (kept * load(dscores + j, LANES) - p * expected) * scale, LANES);
        store(weights + j, kept, LANES);
    }
    weigh_rows(dscores, 1, head_rows(t, t->k, b, h, count), false, t->dq + at);
}

static void attend_gradient_pairs(const void *job, Index pair, Index end) {
    const Attention *t = job;
    _Alignas(64) float weights[MAX_KEYS], dscores[MAX_KEYS];
    // As many queries at a time as those two hold.
    const Index width = round_up(max_index(t->keys, 1), LANES), chunk = MAX_KEYS / width;
    const Index depth = t->heads * t->head_depth;
    for (; pair < end; pair++) {
        Index b = pair / t->heads, h = pair % t->heads;
        prefetch_rows(head_rows(t, t->k, b, h, t->keys));
        prefetch_rows(head_rows(t, t->v, b, h, t->keys));
        prefetch_rows(head_rows(t, t->q, b, h, t->queries));
        for (Index first = 0; first == 0 || first < t->queries; first += chunk) {
            Index count = min_index(chunk, t->queries - first);
            for (Index i = 0; i < count; i++)
                query_gradient(t, pair, first + i, width, weights + i * width, dscores + i * width);
            RowList q = head_rows(t, t->q, b, h, count), dout = q;
            q.data += first * q.stride;
            dout.data = t->dout + head_offset(t, b, t->queries, first, h);
            dout.stride = depth;
            for (Index j = 0; j < t->keys; j++) {
                Index at = head_offset(t, b, t->keys, j, h);
                weigh_rows(dscores + j, width, q, first > 0, t->dk + at);
                weigh_rows(weights + j, width, dout, first > 0, t->dv + at);
            }
        }
    }
}

INLINE Index pair_grain(const Attention *t) {
    return row_grain(t->queries * t->keys * t->head_depth / 2);
}

static void attend(int threads, const Attention *t) {
    parallel_for(threads, t->batch * t->heads, pair_grain(t), attend_pairs, t);
}

static void attend_gradient(int threads, const Attention *t) {
    parallel_for(threads, t->batch * t->heads, pair_grain(t), attend_gradient_pairs, t);
}
