// The kernels around cuBLAS's GEMM: rounding to 16 bits, the epilogue, and row sums.

// The rows of `out` are `pitch` apart.
KERNEL round_rows(Index count, unsigned short *out, const float *x, Index columns, Index pitch,
                  Index is_bfloat16) {
    Index i = thread_index();
    if (i < count)
        out[pitch == columns ? i : i / columns * pitch + i % columns] = rounded(x[i], is_bfloat16);
}

KERNEL epilogue(Index count, float *out, const float *bias, const float *addend, Index columns,
                Index relu) {
    Index i = thread_index();
    if (i >= count)
        return;
    float y = out[i] + (bias ? bias[i % columns] : 0.0f) + (addend ? addend[i] : 0.0f);
    out[i] = relu && y < 0.0f ? 0.0f : y;
}

// A row of `out` is the sum of `group` rows of x.
KERNEL sum_rows(Index count, float *out, const float *x, Index rows, Index columns, Index group) {
    Index i = thread_index();
    if (i >= count)
        return;
    float sum = 0.0f;
    Index first = i / columns * group, end = smaller(first + group, rows), column = i % columns;
#pragma unroll 8
    for (Index row = first; row < end; row++)
        sum += x[row * columns + column];
    out[i] = sum;
}
