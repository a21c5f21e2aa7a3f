// Multi-head attention of single queries, each over its own rows of the KV cache.
#pragma once
#include "rows.h"
#include "softmax.h"

static void attend_queries(const void *job, Index pair, Index end) {
    const CachedAttention t = *(const CachedAttention *)job;
    const float scale = t.scoring.scale;
    const Index reach = t.scoring.reach;
    _Static_assert(sizeof(float[MAX_KEYS]) <= SCRATCH_BYTES, "the weights fit");
    float *restrict weights = thread_scratch();
    for (; pair < end; pair++) {
        const Index query = pair / t.heads, column = pair % t.heads * t.head_depth;
        const int64_t *table = t.spans ? NULL : t.table + query * t.keys;
        Span span = t.spans ? t.spans[query / (t.queries / t.sequences)] : (Span){0};
        while (table && span.length < t.keys && table[span.length] >= 0) // The rest is padding.
            span.length++;
        const Index keys = span.length;
        const RowList k = {t.k.data + span.start * t.k.stride + column, t.k.stride, table, keys,
                           t.head_depth};
        const RowList v = {t.v.data + span.start * t.v.stride + column, t.v.stride, table, keys,
                           t.head_depth};
        if (table || query % (t.queries / t.sequences) == 0) {
            prefetch_rows(k);
            prefetch_rows(v);
        }
        dot_each(t.q.data + query * t.q.stride + column, k, weights);
        const Index bias_row = pair % t.heads * (2 * reach + 1) + reach;
        for (Index j = 0; t.scoring.data && j < keys; j++)
            weights[j] += t.scoring.data[bias_row + min_index(j, reach)] * (1 / scale);
        const float max = row_max(weights, keys);
        FOR_VECTORS(j, n, 0, keys, store(weights + j, (load(weights + j, n) - max) * scale, n));
        const float factor = 1 / sum_exponentials(weights, keys, 0, weights);
        FOR_VECTORS(j, n, 0, keys, store(weights + j, load(weights + j, n) * factor, n));
        weigh_rows(weights, 1, v, t.out + pair * t.head_depth);
    }
}

static void attend_cache(int threads, const CachedAttention *t) {
    parallel_for(threads, t->queries * t->heads, row_grain(t->keys * t->head_depth / 2),
                 attend_queries, t);
}
