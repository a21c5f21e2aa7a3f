// Multi-head attention over whole sequences. It reads each head by stride, and stores no weights.
//
// Queries are processed in blocks, one per SIMD lane. A key's scores then lie in vectors, so the
// softmax needs no horizontal sum, which would cost more than a short sentence's dot products.
#pragma once
#include "query_products.h"
#include "random.h"

// The padding puts the three arrays in different cache sets.
typedef struct {
    Queries columns[MAX_HEAD_DEPTH + 16];
    Queries weights[MAX_KEYS + KEYS_AT_ONCE + 16], dscores[MAX_KEYS + KEYS_AT_ONCE];
} AttentionScratch;
_Static_assert(sizeof(AttentionScratch) <= SCRATCH_BYTES, "attention's arrays fit");

// At most BLOCK_QUERIES queries of one head of one sequence, and the keys that any of them sees.
typedef struct {
    Index pair, first, query_row, key_row, column;
    RowList q, k, v;
} QueryBlock;

INLINE RowList head_rows(const Attention *t, Rows x, Index pair, Span span) {
    const float *data = x.data + span.start * x.stride + pair % t->heads * t->head_depth;
    return (RowList){data, x.stride, NULL, span.length, t->head_depth};
}

// A pair is one head of one sequence.
INLINE QueryBlock query_block(const Attention *t, Index pair, Index first) {
    Span queries = t->query_spans[pair / t->heads], keys = t->key_spans[pair / t->heads];
    queries = (Span){queries.start + first, min_index(BLOCK_QUERIES, queries.length - first)};
    if (t->causal)
        keys.length = min_index(keys.length, first + queries.length);
    return (QueryBlock){pair,
                        first,
                        queries.start,
                        keys.start,
                        pair % t->heads * t->head_depth,
                        head_rows(t, t->q, pair, queries),
                        head_rows(t, t->k, pair, keys),
                        head_rows(t, t->v, pair, keys)};
}

// The rows of another matrix that belong to the block's queries.
INLINE RowList rows_of_queries(const QueryBlock *b, const float *data, Index stride) {
    return (RowList){data + b->query_row * stride + b->column, stride, NULL, b->q.count,
                     b->q.depth};
}

static void mix_for_queries(const QueryBlock *b, const Queries *weights, RowList keys,
                            ResultRows out) {
    mix((Mixing){(const float *)weights, 1, BLOCK_QUERIES, keys, false,
                 out.data + b->query_row * out.stride + b->column, b->q.count, out.stride});
}

static void add_for_keys(const QueryBlock *b, const Queries *weights, RowList queries,
                         ResultRows out, bool adds) {
    mix((Mixing){(const float *)weights, BLOCK_QUERIES, 1, queries, adds,
                 out.data + b->key_row * out.stride + b->column, b->k.count, out.stride});
}

// Where the bias of lane `lane` and key j lies, among those of all heads.
INLINE Index bias_index(const Attention *t, const QueryBlock *b, Index lane, Index j) {
    const Index reach = t->scoring.reach, distance = b->first + lane - j;
    return b->pair % t->heads * (2 * reach + 1) + reach +
           max_index(-reach, min_index(distance, reach));
}

// The biases of the lanes from `lane` on lie side by side, unless some are clipped.
INLINE Vector biases(const Attention *t, const QueryBlock *b, Index lane, Index j) {
    const Index first = bias_index(t, b, lane, j);
    if (bias_index(t, b, lane + LANES - 1, j) == first + LANES - 1)
        return load(t->scoring.data + first, LANES);
    Vector result;
    for (int i = 0; i < LANES; i++)
        result[i] = t->scoring.data[bias_index(t, b, lane + i, j)];
    return result;
}

// Turns the scores of vector i into weights.
INLINE void normalize(const Attention *t, const QueryBlock *b, Index i, Queries *restrict weights) {
    const Index first = b->first + i * LANES, keys = b->k.count;
    const Mask positions = (Mask)lane_numbers() + (int32_t)first;
    const float scale = t->scoring.scale;
    for (Index j = 0; t->scoring.data && j < keys; j++)
        weights[j][i] += biases(t, b, i * LANES, j) * (1 / scale);
    for (Index j = first + 1; t->causal && j < keys; j++)
        weights[j][i] = choose(positions < (int32_t)j, splat(-INFINITY), weights[j][i]);
    Vector max = splat(-INFINITY), sum = splat(0);
    for (Index j = 0; j < keys; j++)
        max = at_least(max, weights[j][i]);
    for (Index j = 0; j < keys; j++)
        sum += weights[j][i] = exponential_to_one((weights[j][i] - max) * scale);
    const Vector factor = 1 / sum;
    for (Index j = 0; j < keys; j++)
        weights[j][i] *= factor;
}

// Applies the weights' dropout to `x`.
INLINE void drop_out(const Attention *t, const QueryBlock *b, Queries *x) {
    for (Index i = 0; t->dropout && i * LANES < b->q.count; i++)
        for (Index j = 0; j < b->k.count; j++) {
            const Index position =
                (b->pair * t->max_keys + j) * t->max_queries + b->first + i * LANES;
            x[j][i] *= choose(uniform_at(t->key, position) >= t->dropout,
                              splat(1 / (1 - t->dropout)), splat(0));
        }
}

// Prefetches a head's share of the next sequence's rows of one matrix. It takes whole rows, which
// memory delivers faster than their heads. A pair's first block calls it between its steps, since a
// processor holds too few prefetches at once for a single burst to overlap any work.
INLINE void prefetch_next(const Attention *t, const QueryBlock *b, const Span *spans,
                          const float *data, Index stride) {
    const Index next = b->pair / t->heads + 1, head = b->pair % t->heads;
    if (!b->first && next < t->sequences) {
        const Span span = spans[next];
        for (Index i = span.length * head / t->heads; i < span.length * (head + 1) / t->heads; i++)
            prefetch_to_level2(data + (span.start + i) * stride, t->heads * t->head_depth);
    }
}
#define PREFETCH_QUERIES(x) prefetch_next(t, b, t->query_spans, t->x.data, t->x.stride)
#define PREFETCH_KEYS(x) prefetch_next(t, b, t->key_spans, t->x.data, t->x.stride)

static void attend_block(const Attention *t, const QueryBlock *b) {
    AttentionScratch *scratch = thread_scratch();
    Queries *weights = scratch->weights;
    PREFETCH_QUERIES(q);
    dot_across(b->q, b->k, scratch->columns, weights);
    PREFETCH_KEYS(k);
    for (Index i = 0; i * LANES < b->q.count; i++)
        normalize(t, b, i, weights);
    PREFETCH_KEYS(v);
    drop_out(t, b, weights);
    mix_for_queries(b, weights, b->v, t->out);
    PREFETCH_QUERIES(out);
}

static void attend_pairs(const void *job, Index pair, Index end) {
    const Attention *t = job;
    for (; pair < end; pair++)
        for (Index first = 0; first < t->query_spans[pair / t->heads].length;
             first += BLOCK_QUERIES) {
            const QueryBlock b = query_block(t, pair, first);
            attend_block(t, &b);
        }
}

// Turns the gradient of vector i of the weights into that of the scores.
INLINE void normalize_gradient(const Attention *t, const QueryBlock *b, Index i,
                               const Queries *weights, Queries *restrict dscores) {
    Vector expected = splat(0);
    for (Index j = 0; j < b->k.count; j++)
        expected += dscores[j][i] *= weights[j][i];
    const Index bias_row = b->pair / t->heads * t->heads * (2 * t->scoring.reach + 1);
    const Index lanes = t->dbias ? min_index(LANES, b->q.count - i * LANES) : 0;
    const float scale = t->scoring.scale;
    for (Index j = 0; j < b->k.count; j++) {
        const Vector dscore = dscores[j][i] - weights[j][i] * expected;
        for (Index lane = 0; lane < lanes; lane++)
            t->dbias[bias_row + bias_index(t, b, i * LANES + lane, j)] += dscore[lane];
        dscores[j][i] = dscore * scale;
    }
}

static void add_block_gradient(const Attention *t, const QueryBlock *b, bool adds) {
    AttentionScratch *scratch = thread_scratch();
    Queries *weights = scratch->weights, *dscores = scratch->dscores;
    const RowList dout = rows_of_queries(b, t->dout, t->heads * t->head_depth);
    PREFETCH_QUERIES(q);
    dot_across(b->q, b->k, scratch->columns, weights);
    PREFETCH_KEYS(k);
    dot_across(dout, b->v, scratch->columns, dscores);
    PREFETCH_KEYS(v);
    drop_out(t, b, dscores);
    for (Index i = 0; i * LANES < b->q.count; i++) {
        normalize(t, b, i, weights);
        normalize_gradient(t, b, i, weights, dscores);
    }
    drop_out(t, b, weights);
    prefetch_next(t, b, t->query_spans, t->dout, t->heads * t->head_depth);
    mix_for_queries(b, dscores, b->k, t->dq);
    PREFETCH_QUERIES(dq);
    add_for_keys(b, dscores, b->q, t->dk, adds);
    PREFETCH_KEYS(dk);
    add_for_keys(b, weights, dout, t->dv, adds);
    PREFETCH_KEYS(dv);
}

// The last block goes first. It sees every key that any does, and so initializes their gradients.
static void attend_gradient_sequences(const void *job, Index sequence, Index end) {
    const Attention *t = job;
    const Index depth = t->heads * t->head_depth;
    for (; sequence < end; sequence++) {
        const Span keys = t->key_spans[sequence];
        const Index queries = t->query_spans[sequence].length;
        const Index seen = t->causal || !queries ? queries : keys.length;
        for (Index row = keys.start + seen; row < keys.start + keys.length; row++) {
            memset(t->dk.data + row * t->dk.stride, 0, depth * sizeof(float));
            memset(t->dv.data + row * t->dv.stride, 0, depth * sizeof(float));
        }
        const Index last = round_up(queries, BLOCK_QUERIES) - BLOCK_QUERIES;
        for (Index pair = sequence * t->heads; pair < (sequence + 1) * t->heads; pair++)
            for (Index first = last; first >= 0; first -= BLOCK_QUERIES) {
                const QueryBlock b = query_block(t, pair, first);
                add_block_gradient(t, &b, first < last);
            }
    }
}

// A work item has whole sequences where possible, since their heads are adjacent in memory.
static void attend(int threads, const Attention *t) {
    Index grain = row_grain(t->max_queries * t->max_keys * t->head_depth / 2);
    grain = t->sequences < 4 * threads ? grain : round_up(grain, t->heads);
    parallel_for(threads, t->sequences * t->heads, grain, attend_pairs, t);
}

static void attend_gradient(int threads, const Attention *t) {
    Index work = t->max_queries * t->max_keys * t->heads * t->head_depth;
    parallel_for(threads, t->sequences, row_grain(work), attend_gradient_sequences, t);
}
