// Activations that multiply their input by a gate.

HELPER float normal_cdf(float x) { return 0.5f * erfcf(x * -0.70710678f); }

KERNEL exact_gelu(Index count, float *out, const float *x) {
    Index i = thread_index();
    if (i < count)
        out[i] = x[i] * normal_cdf(x[i]);
}

KERNEL exact_gelu_gradient(Index count, float *dx, const float *x, const float *dy) {
    Index i = thread_index();
    if (i < count)
        dx[i] = dy[i] * (normal_cdf(x[i]) + x[i] * 0.39894228f * expf(-0.5f * x[i] * x[i]));
}

KERNEL swish(Index count, float *out, const float *x) {
    Index i = thread_index();
    if (i < count)
        out[i] = x[i] * sigmoid(x[i]);
}

KERNEL swish_gradient(Index count, float *dx, const float *x, const float *dy) {
    Index i = thread_index();
    if (i >= count)
        return;
    float gate = sigmoid(x[i]);
    dx[i] = dy[i] * gate * (1 + x[i] * (1 - gate));
}
