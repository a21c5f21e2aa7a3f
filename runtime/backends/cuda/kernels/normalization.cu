// Layer normalization, or if it is not `centered`, RMS normalization. A warp takes one row.

struct Moments {
    float mean, scale;

    __device__ Moments(const float *x, Index depth, float epsilon, bool centered) {
        float sum = 0.0f, squares = 0.0f;
        for (Index i = lane(); i < depth; i += WARP)
            sum += x[i];
        mean = centered ? over_warp(sum, Add()) / depth : 0.0f;
        for (Index i = lane(); i < depth; i += WARP)
            squares += (x[i] - mean) * (x[i] - mean);
        scale = 1.0f / sqrtf(over_warp(squares, Add()) / depth + epsilon);
    }
    __device__ float normal(float x) const { return (x - mean) * scale; }
};

KERNEL layer_norm(Index threads, float *out, const float *x, const float *gamma, const float *beta,
                  Index depth, double epsilon) {
    if (thread_index() >= threads)
        return;
    Index row = thread_index() / WARP * depth;
    Moments moments(x + row, depth, epsilon, beta != nullptr);
    for (Index i = lane(); i < depth; i += WARP)
        out[row + i] = moments.normal(x[row + i]) * gamma[i] + (beta ? beta[i] : 0.0f);
}

// The rows of `terms` add up to gamma's gradient.
KERNEL layer_norm_gradient(Index threads, float *dx, float *terms, const float *x,
                           const float *gamma, const float *dy, Index depth, double epsilon,
                           Index centered) {
    if (thread_index() >= threads)
        return;
    Index row = thread_index() / WARP * depth;
    Moments moments(x + row, depth, epsilon, centered);
    float mean = 0.0f, slope = 0.0f;
    for (Index i = lane(); i < depth; i += WARP) {
        terms[row + i] = dy[row + i] * moments.normal(x[row + i]);
        mean += dy[row + i] * gamma[i];
        slope += terms[row + i] * gamma[i];
    }
    mean = centered ? over_warp(mean, Add()) / depth : 0.0f;
    slope = over_warp(slope, Add()) / depth;
    for (Index i = lane(); i < depth; i += WARP) {
        float centred = dy[row + i] * gamma[i] - mean - moments.normal(x[row + i]) * slope;
        dx[row + i] = centred * moments.scale;
    }
}
