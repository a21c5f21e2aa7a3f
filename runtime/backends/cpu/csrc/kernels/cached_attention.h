// Multi-head attention of single queries, each over its own rows of the KV cache.
//
// A sentence's hypotheses share all of the source's keys, and most of the target's. So a work item
// is one head of one sentence, whose rows stay in L1. The next head is prefetched meanwhile. So is
// the next sentence, into L2 and by whole rows, which memory delivers faster than their heads.
#pragma once
#include "rows.h"
#include "softmax.h"

// One head of the rows of x that a query sees.
INLINE RowList cached_rows(const CachedAttention *t, Rows x, Index query, Index head) {
    const int64_t *table = t->spans ? NULL : t->table + query * t->keys;
    Span span = t->spans ? t->spans[query / (t->queries / t->sequences)] : (Span){0};
    while (table && span.length < t->keys && table[span.length] >= 0) // The rest is padding.
        span.length++;
    return (RowList){x.data + span.start * x.stride + head * t->head_depth, x.stride, table,
                     span.length, t->head_depth};
}

// The keys [first, end) of a sentence.
typedef struct {
    Index sentence, hypotheses, first, end;
} Upcoming;

INLINE void prefetch_upcoming_rows(const CachedAttention *t, Rows x, Upcoming u) {
    const Index depth = t->heads * t->head_depth;
    for (Index j = u.first; j < u.end; j++) {
        if (t->spans && j < t->spans[u.sentence].length)
            prefetch_to_level2(x.data + (t->spans[u.sentence].start + j) * x.stride, depth);
        for (Index i = 0, last = -1; !t->spans && i < u.hypotheses; i++) {
            const Index row = t->table[(u.sentence * u.hypotheses + i) * t->keys + j];
            if (row >= 0 && row != last)
                prefetch_to_level2(x.data + row * x.stride, depth);
            last = row;
        }
    }
}

INLINE void attend_query(const CachedAttention *t, Index query, Index head, Upcoming upcoming) {
    _Static_assert(sizeof(float[MAX_KEYS]) <= SCRATCH_BYTES, "the weights fit");
    float *restrict weights = thread_scratch();
    const float scale = t->scoring.scale;
    const RowList k = cached_rows(t, t->k, query, head), v = cached_rows(t, t->v, query, head);
    const Index keys = k.count, reach = t->scoring.reach, bias_row = head * (2 * reach + 1) + reach;
    prefetch_upcoming_rows(t, t->k, upcoming);
    dot_each(t->q.data + query * t->q.stride + head * t->head_depth, k, t->head_depth, weights);
    for (Index j = 0; t->scoring.data && j < keys; j++)
        weights[j] += t->scoring.data[bias_row + min_index(j, reach)] * (1 / scale);
    prefetch_upcoming_rows(t, t->v, upcoming);
    const float max = row_max(weights, keys);
    FOR_VECTORS(j, n, 0, keys, store(weights + j, (load(weights + j, n) - max) * scale, n));
    const float factor = 1 / sum_exponentials(weights, keys, 0, weights, false);
    FOR_VECTORS(j, n, 0, keys, store(weights + j, load(weights + j, n) * factor, n));
    weigh_rows(weights, 1, v, t->head_depth, t->out + (query * t->heads + head) * t->head_depth);
}

static void attend_heads(const void *job, Index begin, Index end) {
    const CachedAttention t = *(const CachedAttention *)job;
    const Index hypotheses = t.queries / t.sequences;
    const Index share = divide_up(t.keys, t.heads * hypotheses); // For each query to prefetch.
    for (Index item = begin; item < end; item++) {
        const Index sentence = item / t.heads, first = sentence * hypotheses, head = item % t.heads;
        if (item == begin || !head) {
            prefetch_rows(cached_rows(&t, t.k, first, head));
            prefetch_rows(cached_rows(&t, t.v, first, head));
        }
        const Index upcoming_keys = (sentence + 2) * t.heads <= end ? t.keys : 0;
        for (Index i = 0; i < hypotheses; i++) {
            const Index key = (head * hypotheses + i) * share;
            attend_query(
                &t, first + i, head,
                (Upcoming){sentence + 1, hypotheses, key, min_index(key + share, upcoming_keys)});
        }
    }
}

static void attend_cache(int threads, const CachedAttention *t) {
    if (!t->queries)
        return;
    const Index enough = row_grain(t->queries / t->sequences * t->keys * t->head_depth);
    Index grain = 1; // A power of two, so that one sentence's heads divide evenly.
    while (2 * grain <= enough)
        grain *= 2;
    const Index items = t->sequences * t->heads;
    parallel_for_guided(threads, items, grain, round_up(items, grain), attend_heads, t);
}
