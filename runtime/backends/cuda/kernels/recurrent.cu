// The gates of LSTM and GRU cells. A thread takes one unit of one row.

struct Lstm {
    Index first; // Of its four gates, which are `units` apart.
    float i, j, f, o, c;

    __device__ Lstm(const float *gates, float old_c, Index at, Index units, float forget_bias) {
        first = at / units * 4 * units + at % units;
        i = sigmoid(gates[first]);
        j = tanhf(gates[first + units]);
        f = sigmoid(gates[first + 2 * units] + forget_bias);
        o = sigmoid(gates[first + 3 * units]);
        c = f * old_c + i * j;
    }
};

KERNEL lstm(Index count, float *new_c, float *new_h, const float *gates, const float *c,
            Index units, double forget_bias) {
    Index at = thread_index();
    if (at >= count)
        return;
    Lstm cell(gates, c[at], at, units, forget_bias);
    new_c[at] = cell.c;
    new_h[at] = cell.o * tanhf(cell.c);
}

KERNEL lstm_gradient(Index count, float *dgates, float *dold_c, const float *gates, const float *c,
                     const float *dc, const float *dh, Index units, double forget_bias) {
    Index at = thread_index();
    if (at >= count)
        return;
    Lstm cell(gates, c[at], at, units, forget_bias);
    float squashed = tanhf(cell.c), d = dc[at] + dh[at] * cell.o * (1 - squashed * squashed);
    dgates[cell.first] = d * cell.j * cell.i * (1 - cell.i);
    dgates[cell.first + units] = d * cell.i * (1 - cell.j * cell.j);
    dgates[cell.first + 2 * units] = d * c[at] * cell.f * (1 - cell.f);
    dgates[cell.first + 3 * units] = dh[at] * squashed * cell.o * (1 - cell.o);
    dold_c[at] = d * cell.f;
}

KERNEL gru_reset(Index count, float *out, const float *r, const float *h) {
    Index i = thread_index();
    if (i < count)
        out[i] = sigmoid(r[i]) * h[i];
}

KERNEL gru_reset_gradient(Index count, float *dr, float *dh, const float *r, const float *h,
                          const float *dy) {
    Index i = thread_index();
    if (i >= count)
        return;
    float gate = sigmoid(r[i]);
    dr[i] = dy[i] * gate * h[i] * (1 - gate);
    dh[i] = dy[i] * gate;
}

KERNEL gru_update(Index count, float *out, const float *u, const float *n, const float *h) {
    Index i = thread_index();
    if (i >= count)
        return;
    float gate = sigmoid(u[i]);
    out[i] = gate * h[i] + (1 - gate) * tanhf(n[i]);
}

KERNEL gru_update_gradient(Index count, float *du, float *dn, float *dh, const float *u,
                           const float *n, const float *h, const float *dy) {
    Index i = thread_index();
    if (i >= count)
        return;
    float gate = sigmoid(u[i]), candidate = tanhf(n[i]);
    du[i] = dy[i] * gate * (1 - gate) * (h[i] - candidate);
    dn[i] = dy[i] * (1 - gate) * (1 - candidate * candidate);
    dh[i] = dy[i] * gate;
}

KERNEL highway(Index count, float *out, const float *f, const float *x, const float *c) {
    Index i = thread_index();
    if (i >= count)
        return;
    float gate = sigmoid(f[i]);
    out[i] = gate * c[i] + (1 - gate) * x[i];
}

KERNEL highway_gradient(Index count, float *df, float *dx, float *dc, const float *f,
                        const float *x, const float *c, const float *dy) {
    Index i = thread_index();
    if (i >= count)
        return;
    float gate = sigmoid(f[i]);
    df[i] = dy[i] * gate * (1 - gate) * (c[i] - x[i]);
    dx[i] = dy[i] * (1 - gate);
    dc[i] = dy[i] * gate;
}
