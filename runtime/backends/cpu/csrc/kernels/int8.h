// Quantizes rows of floats to int8, packed into the GEMM's 32-bit words.
//
// Both operands are first rotated by the same Hadamard transform, which leaves their dot products
// as they are. It spreads each outlier over eight elements, so the others keep more precision.
// Rectified inputs are not rotated, which keeps their zeros for the sparse kernel.
#pragma once
#include "rows.h"

typedef int8_t Bytes __attribute__((vector_size(LANES)));

INLINE Bytes low_bytes(Vector x) {
#ifdef LOW_BYTES
    return (Bytes)LOW_BYTES(x);
#else
    return __builtin_convertvector((Mask)x, Bytes);
#endif
}

// Without VNNI, groups of four products are accumulated in 16 bits: two neighbours, and the two in
// the next word. An input is at most 255, so nothing overflows if a group's weights of each sign
// add up to at most 128, or 126 before rounding. This returns the largest such sum. Scaling by it
// costs the weights less than one bit of precision. Rectified inputs are at most 127, which leaves
// twice the room.
static float largest_group(const float *x, Index depth) {
    Quad largest = {1e-30f, 1e-30f, 1e-30f, 1e-30f};
    for (Index i = 0; i < depth; i += 8) {
        typedef int32_t QuadBits __attribute__((vector_size(16)));
        const Quad a = load_quad(x + i), b = load_quad(x + i + 4);
        const Quad sums = a + b;
        const Quad sizes = (Quad)((QuadBits)a & INT32_MAX) + (Quad)((QuadBits)b & INT32_MAX);
        const Quad sum = sums + SHUFFLE(sums, sums, 1, 0, 3, 2);
        const Quad size = sizes + SHUFFLE(sizes, sizes, 1, 0, 3, 2);
        const Quad one_sign = (size + (Quad)((QuadBits)sum & INT32_MAX)) / 2;
        const QuadBits is_larger = one_sign > largest;
        largest = (Quad)((is_larger & (QuadBits)one_sign) | (~is_larger & (QuadBits)largest));
    }
    return largest[0] > largest[2] ? largest[0] : largest[2];
}

// Multiplies the matrix [ROTATION, length] by a Hadamard matrix. Returns the largest magnitude.
INLINE float rotate(float *x, Index length) {
    Vector largest = splat(1e-30f);
    FOR_VECTORS(i, n, 0, length, {
        Vector v[ROTATION];
        UNROLL for (int k = 0; k < ROTATION; k++) v[k] = load(x + k * length + i, n);
        UNROLL for (int half = 1; half < ROTATION; half *= 2) {
            UNROLL for (int k = 0; k < ROTATION; k++) if (!(k & half)) {
                const Vector a = v[k], b = v[k + half];
                v[k] = a + b, v[k + half] = a - b;
            }
        }
        UNROLL for (int k = 0; k < ROTATION; k++) {
            store(x + k * length + i, v[k], n);
            largest = at_least(largest, (Vector)((Bits)v[k] & 0x7FFFFFFFu));
        }
    });
    return max_lanes(largest);
}

INLINE float largest_magnitude(const float *x, Index length) {
    Vector largest = splat(1e-30f);
    FOR_VECTORS(i, n, 0, length,
                largest = at_least(largest, (Vector)((Bits)load(x + i, n) & 0x7FFFFFFFu)));
    return max_lanes(largest);
}

static void int8_rows(const void *job, Index row, Index end) {
    const Quantization q = *(const Quantization *)job;
    const Index depth = q.x.columns, padded = round_up(depth, ROTATION);
    _Static_assert(sizeof(float[MAX_INT8_DEPTH]) <= SCRATCH_BYTES, "a row fits");
    float *restrict rotated = thread_scratch();
    // Adding this leaves the nearest whole number in the low bits.
    const float rounder = 0x1.8p23f + (q.are_weights || q.is_rectified ? 0 : INT8_OFFSET);
    prefetch_rows((RowList){q.channels, 0, NULL, 1, 2 * depth});
    for (; row < end; row++) {
        const float *x = q.x.data + row * q.x.row_stride;
        int8_t *out = (int8_t *)q.words + row * padded;
        const float *deviations = q.channels, *means = q.channels + depth;
        if (q.are_weights)
            FOR_VECTORS(i, n, 0, depth,
                        store(rotated + i,
                              (load(x + i, n) - load(means + i, n)) / load_or(deviations + i, n, 1),
                              n));
        else
            FOR_VECTORS(i, n, 0, depth,
                        store(rotated + i, load(x + i, n) * load(deviations + i, n), n));
        if (q.shifts)
            q.shifts[row] = dot(x, means, depth);
        memset(rotated + depth, 0, (padded - depth) * sizeof(float));
        float factor = 127 / (q.is_rectified ? largest_magnitude(rotated, padded)
                                             : rotate(rotated, padded / ROTATION));
        if (q.are_weights)
            factor = fminf(factor, (q.is_rectified ? 256 : 126) / largest_group(rotated, padded));
        Vector sum = splat(0);
        FOR_VECTORS(i, n, 0, padded, {
            const Vector rounded = load(rotated + i, n) * factor + rounder;
            const Bytes bytes = low_bytes(rounded);
            memcpy(out + i, &bytes, n);
            if (q.sums)
                sum += rounded - rounder;
        });
        // The two rotations together multiply a dot product by ROTATION.
        q.scales[row] = 1 / factor / (q.are_weights && !q.is_rectified ? ROTATION : 1);
        if (q.sums)
            q.sums[row] = sum_lanes(sum);
    }
}

static void to_int8(int threads, const Quantization *n) {
    parallel_for(threads, n->x.rows, row_grain(4 * n->x.columns), int8_rows, n);
}
