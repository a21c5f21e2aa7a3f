// Softmax over a vocabulary. A block takes one row.

HELPER float log_sum_exp(const float *logits, Index classes) {
    float most = LOWEST, sum = 0.0f;
    for (Index i = threadIdx.x; i < classes; i += blockDim.x)
        most = fmaxf(most, logits[i]);
    most = over_block(most, Larger());
    for (Index i = threadIdx.x; i < classes; i += blockDim.x)
        sum += expf(logits[i] - most);
    return most + logf(over_block(sum, Add()));
}

// The targets are `on` for the label and `off` elsewhere. With `scales`, each loss is scaled,
// and the logits become their gradient.
KERNEL cross_entropy(float *losses, float *logits, const float *bias, const Index *labels,
                     const float *scales, Index classes, double on, double off) {
    Index row = blockIdx.x, label = labels[row];
    logits += row * classes;
    for (Index i = threadIdx.x; i < classes; i += blockDim.x)
        logits[i] += bias[i];
    float total = log_sum_exp(logits, classes), loss = 0.0f;
    float scale = scales ? scales[row] : 1.0f;
    for (Index i = threadIdx.x; i < classes; i += blockDim.x) {
        float log_prob = logits[i] - total, target = i == label ? on : off;
        if (target != 0.0f)
            loss -= target * log_prob;
        if (scales)
            logits[i] = (expf(log_prob) - target) * scale;
    }
    loss = over_block(loss, Add());
    if (!threadIdx.x)
        losses[row] = loss * scale;
}

// A number that is larger for a larger logit and, among equal ones, for an earlier place.
HELPER Key rank_of(float logit, Index place) {
    unsigned bits = __float_as_uint(logit + 0.0f);
    return (Key)(bits >> 31 ? ~bits : bits | 0x80000000u) << 32 | (unsigned)~place;
}

KERNEL log_softmax_top_k(float *values, int *places, const float *logits, Index classes, Index k) {
    Index row = blockIdx.x;
    logits += row * classes;
    float total = log_sum_exp(logits, classes);
    Key last = 0;
    for (Index found = 0; found < k; found++) {
        Key best = 0;
        for (Index i = threadIdx.x; i < classes; i += blockDim.x) {
            Key rank = rank_of(logits[i], i);
            if ((!found || rank < last) && rank > best)
                best = rank;
        }
        last = over_block(best, Larger());
        if (!threadIdx.x) {
            places[row * k + found] = ~(unsigned)last;
            values[row * k + found] = logits[~(unsigned)last] - total;
        }
    }
}
