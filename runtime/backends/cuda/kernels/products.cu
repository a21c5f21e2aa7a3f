// What goes before and after cuBLAS's products.

HELPER unsigned short as_bfloat16(float x) {
    unsigned bits = __float_as_uint(x);
    return x != x ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// It saturates, so a loss scale that is too large clips a gradient and does not destroy it.
HELPER unsigned short as_float16(float x) {
    x = x > 65504.0f ? 65504.0f : x < -65504.0f ? -65504.0f : x;
    unsigned short bits;
#ifdef __CUDA_ARCH__
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
#else
    bits = half_bits(x);
#endif
    return bits;
}

// The rows of `out` are `pitch` apart.
KERNEL round_rows(Index count, unsigned short *out, const float *x, Index columns, Index pitch,
                  Index is_bfloat16) {
    Index i = thread_index();
    if (i < count)
        out[i / columns * pitch + i % columns] = is_bfloat16 ? as_bfloat16(x[i]) : as_float16(x[i]);
}

KERNEL finish_product(Index count, float *out, const float *bias, const float *addend,
                      Index columns, Index relu) {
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
    for (Index first = i / columns * group, row = first; row < rows && row < first + group; row++)
        sum += x[row * columns + i % columns];
    out[i] = sum;
}
