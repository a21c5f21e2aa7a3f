// Multi-head attention over whole sequences. It reads each head by stride, and stores no weights.
//
// Queries are processed in blocks, one per SIMD lane. A key's scores are then one vector, so the
// softmax needs no horizontal sum, which would cost more than a short sentence's dot products.
#pragma once
#include "random.h"
#include "rows.h"

enum { KEYS_AT_ONCE = 8, RESULTS_AT_ONCE = 4 };

// The padding puts the three arrays in different cache sets.
typedef struct {
    Vector columns[MAX_HEAD_DEPTH + 16];
    Vector weights[MAX_KEYS + KEYS_AT_ONCE + 16], dscores[MAX_KEYS + KEYS_AT_ONCE];
} AttentionScratch;
_Static_assert(sizeof(AttentionScratch) <= SCRATCH_BYTES, "attention's arrays fit");

INLINE AttentionScratch *attention_scratch(void) { return thread_scratch(); }

// At most LANES queries of one head of one sequence, and the keys that any of them sees.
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
    queries = (Span){queries.start + first, min_index(LANES, queries.length - first)};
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

// For `count` rows from `first` on. The last row stands in for any past the end.
INLINE void dot_columns(const Vector *columns, RowList rows, Index first, const int count,
                        Vector *out) {
    const float *row[KEYS_AT_ONCE];
    Vector sums[KEYS_AT_ONCE] = {0};
    UNROLL for (int r = 0; r < count; r++) row[r] =
        row_at(rows, min_index(first + r, rows.count - 1));
    _Pragma("GCC unroll 4") for (Index d = 0; d < rows.depth; d++)
        UNROLL for (int r = 0; r < count; r++) sums[r] =
            multiply_add(splat(row[r][d]), columns[d], sums[r]);
    UNROLL for (int r = 0; r < count; r++) out[first + r] = sums[r];
}

// Lane i of out[j] becomes the dot product of row i of `few` with row j of `many`.
static void dot_across(RowList few, RowList many, Vector *out) {
    Vector *restrict columns = attention_scratch()->columns;
    for (Index i = 0; i < LANES; i += 4) {
        const float *row[4];
        UNROLL for (int r = 0; r < 4; r++) row[r] = row_at(few, min_index(i + r, few.count - 1));
        Index d = 0;
        for (; d + 4 <= few.depth; d += 4)
            transpose_quads(load_quad(row[0] + d), load_quad(row[1] + d), load_quad(row[2] + d),
                            load_quad(row[3] + d), (float *)(columns + d) + i, LANES);
        for (; d < few.depth; d++)
            UNROLL for (int r = 0; r < 4; r++) columns[d][i + r] = row[r][d];
    }
    Index j = 0;
    for (; many.count - j > KEYS_AT_ONCE / 2; j += KEYS_AT_ONCE)
        dot_columns(columns, many, j, KEYS_AT_ONCE, out);
    if (j < many.count)
        dot_columns(columns, many, j, KEYS_AT_ONCE / 2, out);
}

typedef struct {
    const float *weights;
    Index result_step, row_step; // Between the weights of two results, and of two rows.
    RowList rows;
    bool adds;
    float *out;
    Index count, out_stride;
} Mixing;

INLINE void mix_columns(Mixing m, Index result, Index column, const int vectors, Index n) {
    Vector sums[RESULTS_AT_ONCE][2] = {0};
    const float *weights = m.weights + result * m.result_step, *row = m.rows.data + column;
    for (Index j = 0; j < m.rows.count; j++, weights += m.row_step, row += m.rows.stride)
        UNROLL for (int r = 0; r < RESULTS_AT_ONCE; r++) {
            UNROLL for (int i = 0; i < vectors; i++) sums[r][i] = multiply_add(
                splat(weights[r * m.result_step]), load(row + i * LANES, n), sums[r][i]);
        }
    UNROLL for (int r = 0; r < RESULTS_AT_ONCE; r++) {
        UNROLL for (int i = 0; i < vectors; i++) if (result + r < m.count) {
            float *out = m.out + (result + r) * m.out_stride + column + i * LANES;
            store(out, m.adds ? sums[r][i] + load(out, n) : sums[r][i], n);
        }
    }
}

// Each result is a weighted sum of the rows. It reads the weights of up to RESULTS_AT_ONCE - 1
// results past the last.
INLINE void mix(Mixing m) {
    for (Index result = 0; result < m.count; result += RESULTS_AT_ONCE) {
        Index column = 0;
        for (; column + 2 * LANES <= m.rows.depth; column += 2 * LANES)
            mix_columns(m, result, column, 2, LANES);
        FOR_VECTORS(i, n, column, m.rows.depth, mix_columns(m, result, i, 1, n));
    }
}

static void mix_for_queries(const QueryBlock *b, const Vector *weights, RowList keys,
                            ResultRows out) {
    mix((Mixing){(const float *)weights, 1, LANES, keys, false,
                 out.data + b->query_row * out.stride + b->column, b->q.count, out.stride});
}

static void add_for_keys(const QueryBlock *b, const Vector *weights, RowList queries,
                         ResultRows out) {
    mix((Mixing){(const float *)weights, LANES, 1, queries, true,
                 out.data + b->key_row * out.stride + b->column, b->k.count, out.stride});
}

// Where the bias of lane `lane` and key j lies, among those of all heads.
INLINE Index bias_index(const Attention *t, const QueryBlock *b, Index lane, Index j) {
    const Index reach = t->scoring.reach, distance = b->first + lane - j;
    return b->pair % t->heads * (2 * reach + 1) + reach +
           max_index(-reach, min_index(distance, reach));
}

// The lanes' biases lie side by side, unless some are clipped.
INLINE Vector biases(const Attention *t, const QueryBlock *b, Index j) {
    const Index first = bias_index(t, b, 0, j);
    if (bias_index(t, b, LANES - 1, j) == first + LANES - 1)
        return load(t->scoring.data + first, LANES);
    Vector result;
    for (int lane = 0; lane < LANES; lane++)
        result[lane] = t->scoring.data[bias_index(t, b, lane, j)];
    return result;
}

static void attention_weights(const Attention *t, const QueryBlock *b, Vector *weights) {
    dot_across(b->q, b->k, weights);
    const Mask positions = (Mask)lane_numbers() + (int32_t)b->first;
    Vector max = splat(-INFINITY), sum = splat(0);
    const float scale = t->scoring.scale;
    for (Index j = 0; j < b->k.count; j++) {
        if (t->scoring.data)
            weights[j] += biases(t, b, j) * (1 / scale);
        if (t->causal)
            weights[j] = choose(positions < (int32_t)j, splat(-INFINITY), weights[j]);
        max = at_least(max, weights[j]);
    }
    for (Index j = 0; j < b->k.count; j++)
        sum += weights[j] = exponential_to_one((weights[j] - max) * scale);
    const Vector factor = 1 / sum;
    for (Index j = 0; j < b->k.count; j++)
        weights[j] *= factor;
}

// What dropout multiplies the weights of key j by.
INLINE Vector dropout_factors(const Attention *t, const QueryBlock *b, Index j) {
    if (!t->dropout)
        return splat(1);
    Index position = (b->pair * t->max_keys + j) * t->max_queries + b->first;
    return choose(uniform_at(t->key, position) >= t->dropout, splat(1 / (1 - t->dropout)),
                  splat(0));
}

// The keys that an earlier block has seen are still in the cache.
INLINE void prefetch_block(const Attention *t, const QueryBlock *b) {
    prefetch_rows(b->q);
    if (!b->first || t->causal) {
        prefetch_rows(b->k);
        prefetch_rows(b->v);
    }
}

static void attend_pairs(const void *job, Index pair, Index end) {
    const Attention *t = job;
    Vector *weights = attention_scratch()->weights;
    for (; pair < end; pair++)
        for (Index first = 0; first < t->query_spans[pair / t->heads].length; first += LANES) {
            const QueryBlock b = query_block(t, pair, first);
            prefetch_block(t, &b);
            prefetch_rows(rows_of_queries(&b, t->out.data, t->out.stride));
            attention_weights(t, &b, weights);
            for (Index j = 0; t->dropout && j < b.k.count; j++)
                weights[j] *= dropout_factors(t, &b, j);
            mix_for_queries(&b, weights, b.v, t->out);
        }
}

static void add_block_gradient(const Attention *t, const QueryBlock *b) {
    Vector *weights = attention_scratch()->weights, *dscores = attention_scratch()->dscores;
    const RowList dout = rows_of_queries(b, t->dout, t->heads * t->head_depth);
    prefetch_block(t, b);
    prefetch_rows(dout);
    attention_weights(t, b, weights);
    dot_across(dout, b->v, dscores);
    Vector expected = splat(0);
    for (Index j = 0; j < b->k.count; j++)
        expected += dscores[j] *= weights[j] * dropout_factors(t, b, j);
    const Index bias_row = b->pair / t->heads * t->heads * (2 * t->scoring.reach + 1);
    for (Index j = 0; j < b->k.count; j++) {
        const Vector dscore = dscores[j] - weights[j] * expected;
        for (Index lane = 0; t->dbias && lane < b->q.count; lane++)
            t->dbias[bias_row + bias_index(t, b, lane, j)] += dscore[lane];
        dscores[j] = dscore * t->scoring.scale;
        weights[j] *= dropout_factors(t, b, j);
    }
    mix_for_queries(b, dscores, b->k, t->dq);
    add_for_keys(b, dscores, b->q, t->dk);
    add_for_keys(b, weights, dout, t->dv);
}

static void attend_gradient_sequences(const void *job, Index sequence, Index end) {
    const Attention *t = job;
    const Index depth = t->heads * t->head_depth;
    for (; sequence < end; sequence++) {
        const Span keys = t->key_spans[sequence];
        for (Index row = keys.start; row < keys.start + keys.length; row++) {
            memset(t->dk.data + row * t->dk.stride, 0, depth * sizeof(float));
            memset(t->dv.data + row * t->dv.stride, 0, depth * sizeof(float));
        }
        for (Index pair = sequence * t->heads; pair < (sequence + 1) * t->heads; pair++)
            for (Index first = 0; first < t->query_spans[sequence].length; first += LANES) {
                const QueryBlock b = query_block(t, pair, first);
                add_block_gradient(t, &b);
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
