// Multi-head attention. A warp takes one query, or one key, of one head. Its lanes score 32
// partners at a time, and then share out the depth to add up those partners' weighted rows.
// No weight is stored and no sum is atomic.

constexpr int PER_LANE = 8; // So a head may have a depth of 256.

// One head's columns of a table.
struct Rows {
    const float *first;
    Index pitch;
    __device__ const float *operator[](Index row) const { return first + row * pitch; }
};

HELPER float dot(const float *a, const float *b, int depth) {
    float sum = 0.0f;
    for (int i = 0; i < depth; i++)
        sum += a[i] * b[i];
    return sum;
}

// out = the sum over i < count of weight(i) * row(i).
template <typename Weight, typename Row>
HELPER void weighted_sum(float *out, int depth, Index count, Weight weight, Row row) {
    float sums[PER_LANE] = {};
    for (Index first = 0; first < count; first += WARP) {
        float own = first + lane() < count ? weight(first + lane()) : 0.0f;
        for (int i = 0; i < WARP && first + i < count; i++) {
            float factor = __shfl_sync(ALL_LANES, own, i);
            const float *values = row(first + i);
#pragma unroll
            for (int part = 0; part < PER_LANE; part++)
                if (part * WARP + lane() < depth)
                    sums[part] += factor * values[part * WARP + lane()];
        }
    }
#pragma unroll
    for (int part = 0; part < PER_LANE; part++)
        if (part * WARP + lane() < depth)
            out[part * WARP + lane()] = sums[part];
}

template <typename Score> HELPER float log_sum_exp(Index count, Score score) {
    float most = LOWEST, sum = 0.0f;
    for (Index i = lane(); i < count; i += WARP) {
        float x = score(i), larger = fmaxf(most, x);
        sum = sum * expf(most - larger) + expf(x - larger);
        most = larger;
    }
    float overall = over_warp(most, Larger());
    return overall + logf(over_warp(sum * expf(most - overall), Add()));
}

// The sequence and the head of this block. Spans are pairs of a first row and a length.
struct Head {
    Index q_first, queries, k_first, keys, column;
    Index mask_first, mask_pitch; // Dropout counts through [sequences, heads, keys, queries].
    Rows q, k, v;
    int depth;
    bool causal;
    float rate;
    Key key;

    __device__ Head(Rows q_table, Rows k_table, Rows v_table, const Index *q_spans,
                    const Index *k_spans, Index q_rows, Index k_rows, int depth, bool causal,
                    float rate, const Index *key)
        : depth(depth), causal(causal), rate(rate), key(*key) {
        q_first = q_spans[2 * blockIdx.x], queries = q_spans[2 * blockIdx.x + 1];
        k_first = k_spans[2 * blockIdx.x], keys = k_spans[2 * blockIdx.x + 1];
        if (q_first < 0 || queries < 0 || queries > q_rows - q_first)
            q_first = queries = 0;
        if (k_first < 0 || keys < 0 || keys > k_rows - k_first)
            k_first = keys = 0;
        column = (Index)blockIdx.y * depth;
        q = {q_table[q_first] + column, q_table.pitch};
        k = {k_table[k_first] + column, k_table.pitch};
        v = {v_table[k_first] + column, v_table.pitch};
        mask_pitch = rate != 0.0f ? longest(q_spans) : 0;
        mask_first = ((Index)blockIdx.x * gridDim.y + blockIdx.y) * mask_pitch;
        mask_first *= rate != 0.0f ? longest(k_spans) : 0;
    }
    __device__ static Index longest(const Index *spans) {
        Index length = 1;
        for (Index i = lane(); i < gridDim.x; i += WARP)
            length = Larger()(length, spans[2 * i + 1]);
        return over_warp(length, Larger());
    }
    __device__ float scale() const { return 1.0f / sqrtf(depth); }
    __device__ Index visible(Index i) const { return causal && i + 1 < keys ? i + 1 : keys; }
    __device__ float score(Index i, Index j) const { return dot(q[i], k[j], depth) * scale(); }
    __device__ float kept(Index i, Index j) const {
        return kept_at(key, mask_first + j * mask_pitch + i, rate);
    }
};

KERNEL attend(float *out, const float *q, const float *k, const float *v, const Index *q_spans,
              const Index *k_spans, const Index *key, Index q_pitch, Index k_pitch, Index v_pitch,
              Index q_rows, Index k_rows, Index depth, Index causal, double rate) {
    Head head({q, q_pitch}, {k, k_pitch}, {v, v_pitch}, q_spans, k_spans, q_rows, k_rows, depth,
              causal, rate, key);
    for (Index i = threadIdx.x / WARP; i < head.queries; i += blockDim.x / WARP) {
        float total = log_sum_exp(head.visible(i), [&](Index j) { return head.score(i, j); });
        weighted_sum(
            out + (head.q_first + i) * gridDim.y * depth + head.column, depth, head.visible(i),
            [&](Index j) { return expf(head.score(i, j) - total) * head.kept(i, j); },
            [&](Index j) { return head.v[j]; });
    }
}

// `notes` has room for two numbers for each query of each head.
KERNEL attend_gradient(float *dq, float *dk, float *dv, float *notes, const float *dy_table,
                       const float *q, const float *k, const float *v, const Index *q_spans,
                       const Index *k_spans, const Index *key, Index q_pitch, Index k_pitch,
                       Index v_pitch, Index q_rows, Index k_rows, Index depth, Index causal,
                       double rate) {
    Head head({q, q_pitch}, {k, k_pitch}, {v, v_pitch}, q_spans, k_spans, q_rows, k_rows, depth,
              causal, rate, key);
    Index width = gridDim.y * depth, warp = threadIdx.x / WARP, warps = blockDim.x / WARP;
    Rows dy = {dy_table + head.q_first * width + head.column, width};
    float *totals = notes + 2 * blockIdx.y * q_rows + head.q_first, *means = totals + q_rows;
    auto weight = [&](Index i, Index j, float total) {
        return j < head.visible(i) ? expf(head.score(i, j) - total) : 0.0f;
    };
    auto dweight = [&](Index i, Index j) { return dot(dy[i], head.v[j], depth) * head.kept(i, j); };
    auto dscore = [&](Index i, Index j, float total, float mean) {
        return weight(i, j, total) * (dweight(i, j) - mean) * head.scale();
    };

    for (Index i = warp; i < head.queries; i += warps) {
        float total = log_sum_exp(head.visible(i), [&](Index j) { return head.score(i, j); });
        float mean = 0.0f;
        for (Index j = lane(); j < head.visible(i); j += WARP)
            mean += weight(i, j, total) * dweight(i, j);
        mean = over_warp(mean, Add());
        if (!lane())
            totals[i] = total, means[i] = mean;
        weighted_sum(
            dq + (head.q_first + i) * width + head.column, depth, head.visible(i),
            [&](Index j) { return dscore(i, j, total, mean); }, [&](Index j) { return head.k[j]; });
    }
    __syncthreads();
    for (Index j = warp; j < head.keys; j += warps) {
        Index at = (head.k_first + j) * width + head.column;
        weighted_sum(
            dk + at, depth, head.queries,
            [&](Index i) { return dscore(i, j, totals[i], means[i]); },
            [&](Index i) { return head.q[i]; });
        weighted_sum(
            dv + at, depth, head.queries,
            [&](Index i) { return weight(i, j, totals[i]) * head.kept(i, j); },
            [&](Index i) { return dy[i]; });
    }
}

// Each query attends to its own `time` rows of the caches.
KERNEL attend_cached(Index threads, float *out, const float *q, const float *k, const float *v,
                     const Index *rows, Index cache_rows, Index time, Index heads, Index depth) {
    if (thread_index() >= threads)
        return;
    Index warp = thread_index() / WARP;
    auto at = [&](Index j) {
        Index row = rows[warp / heads * time + j];
        return ((row >= 0 && row < cache_rows ? row : 0) * heads + warp % heads) * depth;
    };
    auto score = [&](Index j) { return dot(q + warp * depth, k + at(j), depth) / sqrtf(depth); };
    float total = log_sum_exp(time, score);
    weighted_sum(
        out + warp * depth, depth, time, [&](Index j) { return expf(score(j) - total); },
        [&](Index j) { return v + at(j); });
}
