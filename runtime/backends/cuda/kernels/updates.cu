// Optimizers' steps. A thread takes one element.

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
