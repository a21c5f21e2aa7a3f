// Multi-head attention. A block takes one head of one sequence, in tiles of 32 queries by 32 keys
// that pass through shared memory. A thread holds one key's column of 8 queries' rows.
// The attention weights are never written to memory. Only the gradient of a bias uses atomics.

constexpr int TILE = WARP, WARPS = 4, OWN = TILE / WARPS;
constexpr int CHUNK = 2 * WARP; // Of the depth, at a time.
constexpr int SKEW = 4;         // Puts the same column of neighbouring rows in different banks.

// Without launch bounds, the compiler uses so many registers that only two blocks run at a time.
#define TILED_KERNEL KERNEL __launch_bounds__(WARPS *WARP, 4)

typedef float Column[OWN];

struct Shared {
    alignas(16) float left[TILE][CHUNK + SKEW], right[TILE][CHUNK + SKEW];
};

// One head's columns of `count` rows of a table.
template <typename T> struct Rows {
    T *first;
    Index pitch, count;
    __device__ Rows from(Index row) const { return {first + row * pitch, pitch, count - row}; }
};
typedef Rows<const float> Input;
typedef Rows<float> Output;

HELPER int own_row() { return threadIdx.x / WARP * OWN; }
HELPER float4 four(const float &x) { return reinterpret_cast<const float4 &>(x); }

// What lies outside the rows is zero.
HELPER void load(float (&tile)[TILE][CHUNK + SKEW], Input rows, int start, int depth) {
    constexpr int STEP = WARPS * WARP / CHUNK;
    int row = threadIdx.x / CHUNK, column = threadIdx.x % CHUNK;
    int count = start + column < depth ? smaller(TILE, rows.count) : 0;
    const float *source = rows.first + row * rows.pitch + start + column;
#pragma unroll
    for (int i = 0; i < TILE; i += STEP, source += STEP * rows.pitch)
        tile[row + i][column] = row + i < count ? *source : 0.0f;
}

// The first tile of a·bᵀ.
HELPER void dots(Column &out, Shared &shared, Input a, Input b, int depth) {
#pragma unroll
    for (int r = 0; r < OWN; r++)
        out[r] = 0.0f;
    for (int start = 0; start < depth; start += CHUNK) {
        __syncthreads();
        load(shared.left, a, start, depth);
        load(shared.right, b, start, depth);
        __syncthreads();
        int width = own_row() < a.count ? smaller(CHUNK, depth - start) : 0;
        for (int c = 0; c < width; c += 4) {
            float4 y = four(shared.right[lane()][c]);
#pragma unroll
            for (int r = 0; r < OWN; r++) {
                float4 x = four(shared.left[own_row() + r][c]);
                out[r] = fmaf(x.w, y.w, fmaf(x.z, y.z, fmaf(x.y, y.y, fmaf(x.x, y.x, out[r]))));
            }
        }
    }
}

// Writes, or `adds`, weights·b to the first tile of `out`; or weightsᵀ·b, if it `transposes`.
// Each element of `out` is always written by the same thread.
HELPER void mix(Output out, bool adds, Shared &shared, const Column &weights, bool transposes,
                Input b, int depth) {
    for (int start = 0; start < depth; start += CHUNK) {
        __syncthreads();
#pragma unroll
        for (int r = 0; r < OWN; r++)
            (transposes ? shared.left[lane()][own_row() + r] : shared.left[own_row() + r][lane()]) =
                weights[r];
        load(shared.right, b, start, depth);
        __syncthreads();
        float sums[OWN][2] = {};
        int count = own_row() < out.count ? smaller(TILE, b.count) : 0;
        for (int j = 0; j < count; j += 4)
#pragma unroll
            for (int half = 0; half < 2; half++) {
                int c = half * WARP + lane();
                float4 y = {shared.right[j][c], shared.right[j + 1][c], shared.right[j + 2][c],
                            shared.right[j + 3][c]};
#pragma unroll
                for (int r = 0; r < OWN; r++) {
                    float4 x = four(shared.left[own_row() + r][j]);
                    float &sum = sums[r][half];
                    sum = fmaf(x.w, y.w, fmaf(x.z, y.z, fmaf(x.y, y.y, fmaf(x.x, y.x, sum))));
                }
            }
#pragma unroll
        for (int r = 0; r < OWN; r++)
#pragma unroll
            for (int half = 0; half < 2; half++) {
                int row = own_row() + r, c = start + half * WARP + lane();
                if (row < out.count && c < depth) {
                    float &target = out.first[row * out.pitch + c];
                    target = adds ? target + sums[r][half] : sums[r][half];
                }
            }
    }
}

// This block's sequence, from a table of first rows and lengths. One that does not fit is empty.
// Without a table, the sequences share the rows equally.
struct Span {
    Index first, length;

    __device__ Span(const int *spans, Index rows) {
        length = spans ? spans[2 * blockIdx.x + 1] : rows / gridDim.x;
        first = spans ? spans[2 * blockIdx.x] : blockIdx.x * length;
        if (first < 0 || length < 0 || length > rows - first)
            first = length = 0;
    }
    template <typename T> __device__ Rows<T> of(T *table, Index pitch, Index depth) const {
        return {table + first * pitch + blockIdx.y * depth, pitch, length};
    }
};

HELPER int longest(const int *spans) {
    int length = 1;
    for (unsigned i = lane(); i < gridDim.x; i += WARP)
        length = Larger()(length, spans[2 * i + 1]);
    return over_warp(length, Larger());
}

// For the tile at query i and key j: which of this thread's entries are unmasked, and their
// dropout.
struct Mask {
    Index queries, keys;
    bool causal;
    float rate;
    Key key = 0;
    Index first = 0, pitch = 0; // Dropout counts through [sequences, heads, keys, queries].

    __device__ Mask(Span q, Span k, const int *q_spans, const int *k_spans, bool causal, float rate,
                    const Index *dropout_key)
        : queries(q.length), keys(k.length), causal(causal), rate(rate) {
        if (rate != 0.0f) {
            key = *dropout_key;
            pitch = longest(q_spans);
            first = ((Index)blockIdx.x * gridDim.y + blockIdx.y) * pitch * longest(k_spans);
        }
    }
    __device__ Index keys_seen(Index i) const { return causal ? smaller(keys, i + TILE) : keys; }
    __device__ bool shows(Index i, Index j, int r) const {
        i += own_row() + r, j += lane();
        return i < queries && j < keys && !(causal && j > i);
    }
    __device__ float kept(Index i, Index j, int r) const {
        return kept_at(key, first + (j + lane()) * pitch + i + own_row() + r, rate);
    }
};

// Scales the dot products of the tile at query i and key j, and adds any relative position bias.
struct Scoring {
    float scale;
    const float *bias;
    Index reach;

    __device__ Index place(Index i, Index j, int r) const {
        Index distance = i + own_row() + r - j - lane();
        return blockIdx.y * (2 * reach + 1) + reach + Larger()(-reach, smaller(distance, reach));
    }
    __device__ float of(float dot, Index i, Index j, int r) const {
        return dot * scale + (bias ? bias[place(i, j, r)] : 0.0f);
    }
};

// A first pass over the keys finds each query's normalizer. If they fill only one tile, the second
// pass finds its scores still in the registers.
TILED_KERNEL attend(float *out_table, const float *q_table, const float *k_table,
                    const float *v_table, const int *q_spans, const int *k_spans, const Index *key,
                    Index q_pitch, Index k_pitch, Index v_pitch, Index q_rows, Index k_rows,
                    Index depth, Index causal, double rate, double factor, const float *bias,
                    Index reach) {
    __shared__ Shared shared;
    Span queries(q_spans, q_rows), keys(k_spans, k_rows);
    Mask mask(queries, keys, q_spans, k_spans, causal, rate, key);
    Input q = queries.of(q_table, q_pitch, depth);
    Input k = keys.of(k_table, k_pitch, depth), v = keys.of(v_table, v_pitch, depth);
    Output out = queries.of(out_table, gridDim.y * depth, depth);
    Scoring scoring{(float)factor, bias, reach};

    for (Index i = 0; i < q.count; i += TILE) {
        Index end = Larger()(mask.keys_seen(i), 1ll); // Without keys, it still writes zeros.
        Column scores, totals, weights;
        LogSumExp partial[OWN];
        for (Index j = 0; j < end; j += TILE) {
            dots(scores, shared, q.from(i), k.from(j), depth);
#pragma unroll
            for (int r = 0; r < OWN; r++)
                if (mask.shows(i, j, r))
                    partial[r].add(scoring.of(scores[r], i, j, r));
        }
#pragma unroll
        for (int r = 0; r < OWN; r++)
            totals[r] = partial[r].of_warp();
        for (Index j = 0; j < end; j += TILE) {
            if (end > TILE)
                dots(scores, shared, q.from(i), k.from(j), depth);
#pragma unroll
            for (int r = 0; r < OWN; r++) {
                float weight =
                    expf(scoring.of(scores[r], i, j, r) - totals[r]) * mask.kept(i, j, r);
                weights[r] = mask.shows(i, j, r) ? weight : 0.0f;
            }
            mix(out.from(i), j > 0, shared, weights, false, v.from(j), depth);
        }
    }
}

// The first pass also finds each query's mean of the weights' gradients, under those weights.
TILED_KERNEL attend_gradient(float *dq_table, float *dk_table, float *dv_table, Index dq_pitch,
                             Index dk_pitch, Index dv_pitch, float *dbias, const float *dy_table,
                             const float *q_table, const float *k_table, const float *v_table,
                             const int *q_spans, const int *k_spans, const Index *key,
                             Index q_pitch, Index k_pitch, Index v_pitch, Index q_rows,
                             Index k_rows, Index depth, Index causal, double rate, double factor,
                             const float *bias, Index reach) {
    __shared__ Shared shared;
    Span queries(q_spans, q_rows), keys(k_spans, k_rows);
    Mask mask(queries, keys, q_spans, k_spans, causal, rate, key);
    Input q = queries.of(q_table, q_pitch, depth),
          dy = queries.of(dy_table, gridDim.y * depth, depth);
    Input k = keys.of(k_table, k_pitch, depth), v = keys.of(v_table, v_pitch, depth);
    Output dq = queries.of(dq_table, dq_pitch, depth);
    Output dk = keys.of(dk_table, dk_pitch, depth), dv = keys.of(dv_table, dv_pitch, depth);
    Scoring scoring{(float)factor, bias, reach};

    // The first tile of queries visits every key, even if it is empty, and so starts all the sums.
    for (Index i = 0; i == 0 || i < q.count; i += TILE) {
        Index end = Larger()(i ? mask.keys_seen(i) : k.count, 1ll);
        Column scores, dweights, totals, means = {}, weights, dscores;
        LogSumExp partial[OWN];
        for (Index j = 0; j < end; j += TILE) {
            dots(scores, shared, q.from(i), k.from(j), depth);
            dots(dweights, shared, dy.from(i), v.from(j), depth);
#pragma unroll
            for (int r = 0; r < OWN; r++)
                if (mask.shows(i, j, r)) {
                    means[r] *= partial[r].add(scoring.of(scores[r], i, j, r));
                    float term = expf(scoring.of(scores[r], i, j, r) - partial[r].most);
                    means[r] += term * dweights[r] * mask.kept(i, j, r);
                }
        }
#pragma unroll
        for (int r = 0; r < OWN; r++) {
            totals[r] = partial[r].of_warp();
            means[r] = over_warp(means[r] * expf(partial[r].most - totals[r]), Add());
        }
        for (Index j = 0; j < end; j += TILE) {
            if (end > TILE) {
                dots(scores, shared, q.from(i), k.from(j), depth);
                dots(dweights, shared, dy.from(i), v.from(j), depth);
            }
#pragma unroll
            for (int r = 0; r < OWN; r++) {
                float weight = expf(scoring.of(scores[r], i, j, r) - totals[r]),
                      kept = mask.kept(i, j, r);
                bool shows = mask.shows(i, j, r);
                weights[r] = shows ? weight * kept : 0.0f;
                float dscore = shows ? weight * (dweights[r] * kept - means[r]) : 0.0f;
                if (bias && shows)
                    atomicAdd(dbias + scoring.place(i, j, r), dscore);
                dscores[r] = dscore * scoring.scale;
            }
            mix(dq.from(i), j > 0, shared, dscores, false, k.from(j), depth);
            mix(dk.from(j), i > 0, shared, dscores, true, q.from(i), depth);
            mix(dv.from(j), i > 0, shared, weights, true, dy.from(i), depth);
        }
    }
}

constexpr int PER_LANE = 8; // So a head in the KV cache may have a depth of 256.

// A warp takes one head of one query, which attends to up to `time` rows of the KV cache.
KERNEL attend_cached(Index threads, float *out, const float *q, const float *k, const float *v,
                     const int *rows, Index q_pitch, Index cache_rows, Index time, Index heads,
                     Index depth, double factor, const float *bias, Index reach) {
    if (thread_index() >= threads)
        return;
    Index warp = thread_index() / WARP, head = warp % heads;
    q += warp / heads * q_pitch + head * depth, out += warp * depth, rows += warp / heads * time;
    float sums[PER_LANE] = {}, scale = factor;
    LogSumExp total;
    for (Index j = 0; j < time && rows[j] >= 0; j++) {
        Index first = ((rows[j] < cache_rows ? rows[j] : 0) * heads + head) * depth;
        float score = 0.0f, values[PER_LANE] = {};
#pragma unroll
        for (int part = 0, c = lane(); part < PER_LANE; part++, c += WARP)
            if (c < depth) {
                score += q[c] * k[first + c];
                values[part] = v[first + c];
            }
        score = over_warp(score, Add()) * scale;
        if (bias)
            score += bias[head * (2 * reach + 1) + reach + smaller(j, reach)];
        float shrink = total.add(score), weight = expf(score - total.most);
#pragma unroll
        for (int part = 0; part < PER_LANE; part++)
            sums[part] = sums[part] * shrink + weight * values[part];
    }
#pragma unroll
    for (int part = 0, c = lane(); part < PER_LANE; part++, c += WARP)
        if (c < depth)
            out[c] = time && rows[0] >= 0 ? sums[part] / total.sum : 0.0f;
}
