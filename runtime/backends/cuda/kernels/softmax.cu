// Softmax and top-k. A warp takes a row of attention scores, and a block a row of logits.

// Each length stands for `group` consecutive rows. Past it, the weights are zero.
KERNEL masked_softmax(Index threads, float *out, const float *scores, const int *lengths,
                      Index width, Index group) {
    if (thread_index() >= threads)
        return;
    Index row = thread_index() / WARP, length = smaller(lengths[row / group], width);
    scores += row * width, out += row * width;
    float most = LOWEST, sum = 0.0f;
    for (Index i = lane(); i < length; i += WARP)
        most = fmaxf(most, scores[i]);
    most = over_warp(most, Larger());
    for (Index i = lane(); i < length; i += WARP)
        sum += expf(scores[i] - most);
    sum = over_warp(sum, Add());
    for (Index i = lane(); i < width; i += WARP)
        out[i] = i < length ? expf(scores[i] - most) / sum : 0.0f;
}

KERNEL softmax_gradient(Index threads, float *dx, const float *y, const float *dy, Index width) {
    if (thread_index() >= threads)
        return;
    Index first = thread_index() / WARP * width;
    float mean = 0.0f;
    for (Index i = first + lane(); i < first + width; i += WARP)
        mean += y[i] * dy[i];
    mean = over_warp(mean, Add());
    for (Index i = first + lane(); i < first + width; i += WARP)
        dx[i] = y[i] * (dy[i] - mean);
}

// One row of logits, before its bias is added.
struct Distribution {
    const float *logits, *bias;
    float total;

    __device__ Distribution(const float *logits, const float *bias, Index classes)
        : logits(logits), bias(bias) {
        LogSumExp partial;
#pragma unroll 4
        for (Index i = threadIdx.x; i < classes; i += blockDim.x)
            partial.add(logits[i] + bias[i]);
        total = partial.of_block();
    }
    __device__ float log_prob(Index i) const { return logits[i] + bias[i] - total; }

    // The Kullback-Leibler divergence from another.
    __device__ float divergence(const Distribution &other, Index classes) const {
        float sum = 0.0f;
#pragma unroll 4
        for (Index i = threadIdx.x; i < classes; i += blockDim.x)
            sum += expf(log_prob(i)) * (log_prob(i) - other.log_prob(i));
        return over_block(sum, Add());
    }
};

// The targets are `on` for the label and `off` elsewhere. With `scales`, each loss is scaled, and
// the logits' gradient goes to `narrow` in 16 bits or else takes their place. Rows are `pitch`
// apart. With a `consistency`, a block takes two rows, which are twins.
KERNEL cross_entropy(float *losses, float *logits, unsigned short *narrow, const float *bias,
                     const Index *labels, const float *scales, Index classes, Index pitch,
                     Index is_bfloat16, double on, double off, double consistency) {
    float on_label = on, elsewhere = off, weight = consistency;
    auto add_term = [&](float &loss, float log_prob, Index i, Index label) {
        float target = i == label ? on_label : elsewhere;
        if (target != 0.0f)
            loss -= target * log_prob;
        return expf(log_prob) - target;
    };
    auto store = [&](Index row, Index i, float gradient) {
        if (narrow)
            narrow[row * pitch + i] = rounded(gradient, is_bfloat16);
        else if (scales)
            logits[row * pitch + i] = gradient;
    };
    auto finish = [&](Index row, float loss, float extra, float scale) {
        loss = over_block(loss, Add());
        if (!threadIdx.x)
            losses[row] = (loss + extra) * scale;
    };
    Index row = weight != 0.0f ? 2 * blockIdx.x : blockIdx.x, label = labels[row];
    Distribution p(logits + row * pitch, bias, classes);
    float loss = 0.0f, scale = scales ? scales[row] : 1.0f;
    if (weight == 0.0f) {
#pragma unroll 4
        for (Index i = threadIdx.x; i < classes; i += blockDim.x)
            store(row, i, add_term(loss, p.log_prob(i), i, label) * scale);
        return finish(row, loss, 0.0f, scale);
    }
    Index twin = row + 1, twin_label = labels[twin];
    Distribution q(logits + twin * pitch, bias, classes);
    float from_q = p.divergence(q, classes), from_p = q.divergence(p, classes);
    float twin_loss = 0.0f, twin_scale = scales[twin];
#pragma unroll 2
    for (Index i = threadIdx.x; i < classes; i += blockDim.x) {
        float log_p = p.log_prob(i), log_q = q.log_prob(i);
        float pull_p = expf(log_p) * (log_p - log_q - from_q + 1) - expf(log_q);
        float pull_q = expf(log_q) * (log_q - log_p - from_p + 1) - expf(log_p);
        store(row, i, (add_term(loss, log_p, i, label) + weight * pull_p) * scale);
        store(twin, i, (add_term(twin_loss, log_q, i, twin_label) + weight * pull_q) * twin_scale);
    }
    finish(row, loss, weight * from_q, scale);
    finish(twin, twin_loss, weight * from_p, twin_scale);
}

// A sort key that is larger for a larger x and, on a tie, for a lower index. NaN ranks last.
HELPER Key rank_of(float x, Index place) {
    unsigned bits = __float_as_uint(x + 0.0f);
    return (Key)(x != x ? 0 : bits >> 31 ? ~bits : bits | 0x80000000u) << 32 | (unsigned)~place;
}

// If it `normalizes`, the values are log-probabilities.
KERNEL top_k(float *values, int *places, const float *x, Index width, Index k, Index normalizes) {
    Index row = blockIdx.x;
    x += row * width;
    float total = 0.0f;
    if (normalizes) {
        LogSumExp partial;
#pragma unroll 4
        for (Index i = threadIdx.x; i < width; i += blockDim.x)
            partial.add(x[i]);
        total = partial.of_block();
    }
    // Each thread offers its best remaining entry. Only the winning thread has to scan again.
    Key last = ~0ull, offer = last;
    for (Index found = 0; found < k; found++) {
        if (offer == last) {
            offer = 0;
#pragma unroll 8
            for (Index i = threadIdx.x; i < width; i += blockDim.x) {
                Key rank = rank_of(x[i], i);
                if (rank < last && rank > offer)
                    offer = rank;
            }
        }
        last = over_block(offer, Larger());
        if (!threadIdx.x) {
            places[row * k + found] = ~(unsigned)last;
            values[row * k + found] = x[~(unsigned)last] - total;
        }
    }
}
