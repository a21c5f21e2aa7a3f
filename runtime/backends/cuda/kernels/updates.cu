// The gradient norm, and optimizers' steps. In a step, a thread takes one element.

// Each block adds up its share of x, or of its `squares`, in a fixed order.
KERNEL sum_elements(float *sums, const float *x, Index count, Index squares) {
    float sum = 0.0f;
#pragma unroll 8
    for (Index i = thread_index(); i < count; i += gridDim.x * blockDim.x)
        sum += squares ? x[i] * x[i] : x[i];
    sum = over_block(sum, Add());
    if (!threadIdx.x)
        sums[blockIdx.x] = sum;
}

// Also sets the flag in `touched` of each row that it adds to.
KERNEL add_rows(Index count, float *table, int *touched, const float *rows, const Index *indices,
                Index table_rows, Index width) {
    Index i = thread_index();
    if (i >= count)
        return;
    Index row = indices[i / width];
    if (row < 0 || row >= table_rows)
        return;
    atomicAdd(table + row * width + i % width, rows[i]);
    if (touched)
        touched[row] = 1;
}

// With `touched`, only the rows that have that flag.
KERNEL adam(Index count, float *w, float *m, float *v, const float *gradient, const int *touched,
            const float *rate, const float *scale, Index width, double rest1, double rest2,
            double epsilon) {
    Index i = thread_index();
    if (i >= count || (touched && !touched[i / width]))
        return;
    float g = gradient[i] * *scale;
    m[i] += (g - m[i]) * (float)rest1;
    v[i] += (g * g - v[i]) * (float)rest2;
    w[i] -= *rate * m[i] / (sqrtf(v[i]) + (float)epsilon);
}

KERNEL decay(Index count, float *w, const float *rate) {
    Index i = thread_index();
    if (i < count)
        w[i] *= 1.0f - *rate;
}

KERNEL moving_average(Index count, float *average, const float *target, const float *decay) {
    Index i = thread_index();
    if (i < count)
        average[i] += (target[i] - average[i]) * (1.0f - *decay);
}
