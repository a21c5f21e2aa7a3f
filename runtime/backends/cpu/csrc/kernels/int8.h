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

// Without VNNI, sums are fastest in 16 bits. Two limits keep them exact there:
// - Two neighbouring inputs are multiplied by weights of up to 255, with their offset, and added up
//   with saturation. So they may reach 128 together.
// - Half of a segment, 32 products, is summed before it is widened. By the Cauchy-Schwarz
//   inequality, that sum fits if each operand's 32 values have a norm of at most 181.
// These leave room for rounding.
enum { MAX_PAIR = 127, MAX_NORM = 178, SEGMENT_VALUES = 4 * SEGMENT_WORDS };

enum { SHORT_DEPTH = 512 }; // Several such rows fit in L1 together.

// Multiplies the matrix [ROTATION, length] by a Hadamard matrix.
INLINE void rotate(float *x, Index length) {
    FOR_VECTORS(i, n, 0, length, {
        Vector v[ROTATION];
        UNROLL for (int k = 0; k < ROTATION; k++) v[k] = load(x + k * length + i, n);
        UNROLL for (int half = 1; half < ROTATION; half *= 2) {
            UNROLL for (int k = 0; k < ROTATION; k++) if (!(k & half)) {
                const Vector a = v[k], b = v[k + half];
                v[k] = a + b, v[k + half] = a - b;
            }
        }
        UNROLL for (int k = 0; k < ROTATION; k++) store(x + k * length + i, v[k], n);
    });
}

INLINE Vector magnitudes(Vector x) { return (Vector)((Bits)x & 0x7FFFFFFFu); }

// The largest magnitude of a value or, with `pairs`, also of the sum of two neighbours.
INLINE float largest_magnitude(const float *x, Index length, bool pairs) {
    typedef uint64_t Pairs __attribute__((vector_size(sizeof(Vector))));
    Vector largest = splat(1e-30f);
    for (const float *end = x + length; x < end; x += SEGMENT_VALUES) {
        Vector own = splat(0);
        UNROLL for (int i = 0; i < SEGMENT_VALUES; i += LANES) {
            const Vector v = load(x + i, LANES), sums = pairs ? v + (Vector)((Pairs)v >> 32) : v;
            const Vector larger = at_least(magnitudes(v), magnitudes(sums));
            own = i ? at_least(own, larger) : larger;
        }
        largest = at_least(largest, own);
    }
    return max_lanes(largest);
}

// Lanes 0 and 1 get the sum for a segment's first half, and lanes 2 and 3 that for its second.
INLINE Quad sum_halves(Vector x) {
    const Quad sums = FOLD_TO_QUAD(Quad, x);
    return sums + SHUFFLE(sums, sums, 1, 0, 3, 2);
}

// The largest norm of half a segment of `factor` times x.
INLINE float largest_norm(const float *x, Index length, float factor) {
    Quad largest = {0};
    for (const float *end = x + length; x < end; x += SEGMENT_VALUES) {
        Vector squares = splat(0);
        UNROLL for (int i = 0; i < SEGMENT_VALUES; i += LANES) {
            const Vector v = load(x + i, LANES) * factor;
            squares = multiply_add(v, v, squares);
        }
        const Quad sums = sum_halves(squares);
        const QuadMask is_larger = sums > largest;
        largest = (Quad)((is_larger & (QuadMask)sums) | (~is_larger & (QuadMask)largest));
    }
    return sqrtf(largest[0] > largest[2] ? largest[0] : largest[2]);
}

// Rounds `factor` times one segment, and returns the sums of its halves.
INLINE QuadMask round_segment(const float *x, float factor, int8_t *out) {
    const float rounder = 0x1.8p23f; // Adding this leaves the nearest whole number in the low bits.
    Vector sums = splat(0);
    UNROLL for (int i = 0; i < SEGMENT_VALUES; i += LANES) {
        const Vector rounded = load(x + i, LANES) * factor + rounder;
        const Bytes bytes = low_bytes(rounded);
        memcpy(out + i, &bytes, LANES);
        sums += rounded - rounder;
    }
    return __builtin_convertvector(sum_halves(sums), QuadMask);
}

// Writes a row as it is to be rounded: standardized or scaled, padded with zeros, and rotated.
INLINE void transform_row(const Quantization *q, Index row, Index padded, float *restrict values) {
    const Index depth = q->x.columns;
    const float *x = q->x.data + row * q->x.row_stride;
    const float *deviations = q->channels, *means = q->channels + depth;
    if (q->are_weights) {
        FOR_VECTORS(i, n, 0, depth,
                    store(values + i,
                          (load(x + i, n) - load(means + i, n)) / load_or(deviations + i, n, 1),
                          n));
    } else {
        Vector shift = splat(0);
        FOR_VECTORS(i, n, 0, depth, {
            prefetch_to_level2(x + IN_FLIGHT * q->x.row_stride + i, 1);
            const Vector v = load(x + i, n);
            shift = multiply_add(v, load(means + i, n), shift);
            store(values + i, v * load(deviations + i, n), n);
        });
        if (q->shifts)
            q->shifts[row] = sum_lanes(shift);
    }
    if (padded > depth)
        memset(values + depth, 0, (padded - depth) * sizeof(float));
    if (!q->is_rectified)
        rotate(values, divide_up(depth, ROTATION));
}

INLINE void round_row(const Quantization *q, Index row, Index segments, const float *values,
                      float factor) {
    for (Index i = 0, at = row * segments; i < segments; i++, at++) {
        const QuadMask sums = round_segment(values + i * SEGMENT_VALUES, factor,
                                            (int8_t *)q->words + at * SEGMENT_VALUES);
        if (q->sums)
            q->sums[at][0] = (int16_t)sums[0], q->sums[at][1] = (int16_t)sums[2];
    }
    // The two rotations together multiply a dot product by ROTATION.
    q->scales[row] = 1 / factor / (q->are_weights && !q->is_rectified ? ROTATION : 1);
}

// Each pass over a row waits for a number from the one before, so short rows take each in turn.
static void int8_rows(const void *job, Index first, Index end) {
    const Quantization q = *(const Quantization *)job;
    const Index segments = divide_up(q.x.columns, SEGMENT_VALUES),
                padded = segments * SEGMENT_VALUES;
    const Index together = padded <= SHORT_DEPTH ? IN_FLIGHT : 1;
    _Static_assert(sizeof(float[MAX_INT8_DEPTH]) <= SCRATCH_BYTES, "a row fits");
    float *values = thread_scratch(), factors[IN_FLIGHT];
    prefetch_rows((RowList){q.channels, 0, NULL, 1, 2 * q.x.columns});
    for (; first < end; first += together) {
        const Index rows = min_index(together, end - first);
        for (Index r = 0; r < rows; r++)
            transform_row(&q, first + r, padded, values + r * padded);
        for (Index r = 0; r < rows; r++)
            factors[r] = MAX_PAIR / largest_magnitude(values + r * padded, padded, !q.are_weights);
        for (Index r = 0; r < rows; r++) {
            const float norm = largest_norm(values + r * padded, padded, factors[r]);
            factors[r] *= MAX_NORM / (norm > MAX_NORM ? norm : MAX_NORM);
        }
        for (Index r = 0; r < rows; r++)
            round_row(&q, first + r, segments, values + r * padded, factors[r]);
    }
}

static void to_int8(int threads, const Quantization *n) {
    const Index grain = row_grain(4 * n->x.columns);
    parallel_for_guided(threads, n->x.rows, grain, 16 * grain, int8_rows, n);
}
