// Vectors of LANES floats, and the functions on them that kernels share.
#pragma once

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 24")

typedef float Vector __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t Mask __attribute__((vector_size(LANES * sizeof(float))));
typedef uint32_t Bits __attribute__((vector_size(LANES * sizeof(float))));

typedef float Quad __attribute__((vector_size(16), aligned(4), may_alias));
typedef int32_t QuadMask __attribute__((vector_size(sizeof(Quad))));
#ifdef __clang__
#define SHUFFLE __builtin_shufflevector
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (QuadMask){__VA_ARGS__})
#endif

enum {
    CACHE_LINE_FLOATS = 16,
    // A work item with fewer simple operations than this is not worth handing to a thread.
    GRAIN = 1 << 14,
    // The same for elements that are in no cache, such as an optimizer's state.
    COLD_GRAIN = GRAIN / 2,
};

// Runs a statement for each vector in [begin, end), with its position `i` and its width `n`. The
// last, narrower one takes the same arithmetic, so a result never depends on where it lies.
#define FOR_VECTORS(i, n, begin, end, ...)                                                         \
    do {                                                                                           \
        Index i = (begin);                                                                         \
        for (const Index n = LANES; i + n <= (end); i += n) {                                      \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
        if (i < (end)) {                                                                           \
            const Index n = (end) - i;                                                             \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
    } while (0)

// Each step of a long formula waits for the one before, and a processor looks too few steps ahead
// to overlap many vectors on its own. So such a formula takes each step for several in turn.
enum { IN_FLIGHT = 4 };
#define FOR_EACH(i, count) UNROLL for (int i = 0; i < (count); i++)

// The number of rows in one work item, given the work per row.
INLINE Index row_grain(Index work) { return divide_up(GRAIN, max_index(work, 1)); }

// For data that may be far away. A core has room for about twice as many of these prefetches at
// once as of those into L1.
INLINE void prefetch_to_level2(const float *x, Index count) {
    for (Index i = 0; i < count; i += CACHE_LINE_FLOATS)
        __builtin_prefetch(x + i, 0, 2);
}

INLINE Vector splat(float x) { return x - (Vector){0}; }

INLINE Bits lane_numbers(void) {
    Bits lanes;
    UNROLL for (int lane = 0; lane < LANES; lane++) lanes[lane] = lane;
    return lanes;
}

// The first `count` floats at `source`; the other lanes get `rest`.
INLINE Vector load_or(const float *source, Index count, float rest) {
    Vector x;
    if (count >= LANES) {
        memcpy(&x, source, sizeof x);
        return x;
    }
#ifdef LOAD_PART
    return LOAD_PART(source, count, splat(rest));
#else
    float lanes[LANES];
    for (int lane = 0; lane < LANES; lane++)
        lanes[lane] = lane < count ? source[lane] : rest;
    memcpy(&x, lanes, sizeof x);
    return x;
#endif
}

INLINE Vector load(const float *source, Index count) { return load_or(source, count, 0); }

INLINE void store(float *target, Vector x, Index count) {
    if (count >= LANES) {
        memcpy(target, &x, sizeof x);
        return;
    }
#ifdef STORE_PART
    STORE_PART(target, count, x);
#else
    float lanes[LANES];
    memcpy(lanes, &x, sizeof x);
    for (int lane = 0; lane < count; lane++)
        target[lane] = lanes[lane];
#endif
}

INLINE Quad load_quad(const float *source) { return *(const Quad *)source; }

// Writes the columns of four rows, `stride` apart.
INLINE void transpose_quads(Quad a, Quad b, Quad c, Quad d, float *target, Index stride) {
    Quad low_ab = SHUFFLE(a, b, 0, 4, 1, 5), high_ab = SHUFFLE(a, b, 2, 6, 3, 7);
    Quad low_cd = SHUFFLE(c, d, 0, 4, 1, 5), high_cd = SHUFFLE(c, d, 2, 6, 3, 7);
    *(Quad *)target = SHUFFLE(low_ab, low_cd, 0, 1, 4, 5);
    *(Quad *)(target + stride) = SHUFFLE(low_ab, low_cd, 2, 3, 6, 7);
    *(Quad *)(target + 2 * stride) = SHUFFLE(high_ab, high_cd, 0, 1, 4, 5);
    *(Quad *)(target + 3 * stride) = SHUFFLE(high_ab, high_cd, 2, 3, 6, 7);
}

INLINE Vector multiply_add(Vector a, Vector b, Vector c) { return MULTIPLY_ADD(a, b, c); }
INLINE Vector square_root(Vector x) { return (Vector)SQUARE_ROOT(x); }

INLINE Vector choose(Mask mask, Vector a, Vector b) {
    return (Vector)((mask & (Mask)a) | (~mask & (Mask)b));
}

// Both keep a NaN in `x`.
#ifdef MAXIMUM
INLINE Vector at_least(Vector x, Vector low) { return MAXIMUM(low, x); }
INLINE Vector at_most(Vector x, Vector high) { return MINIMUM(high, x); }
#else
INLINE Vector at_least(Vector x, Vector low) { return choose(x < low, low, x); }
INLINE Vector at_most(Vector x, Vector high) { return choose(x > high, high, x); }
#endif

// Swaps each two neighbouring groups of `width` lanes.
INLINE Vector swap_lanes(Vector x, const int width) {
    Vector swapped;
    UNROLL for (int lane = 0; lane < LANES; lane++) swapped[lane] = x[lane ^ width];
    return swapped;
}

INLINE float sum_lanes(Vector x) {
    UNROLL for (int width = LANES / 2; width; width /= 2) x += swap_lanes(x, width);
    return x[0];
}

INLINE float max_lanes(Vector x) {
    UNROLL for (int width = LANES / 2; width; width /= 2) x = at_least(x, swap_lanes(x, width));
    return x[0];
}

// Bit i says whether lane i is set.
INLINE uint32_t lane_bits(Mask mask) {
#ifdef SIGN_BITS
    return SIGN_BITS(mask);
#else
    const Bits bits = (Bits)mask & 1 << lane_numbers();
    uint32_t all = 0;
    UNROLL for (int lane = 0; lane < LANES; lane++) all |= bits[lane];
    return all;
#endif
}

// Writes exp(x) as power * (1 + fraction), where the power is one of 2. Beyond +-87, where float
// runs out, x counts as that limit.
INLINE Vector split_exp(Vector x, Vector *power) {
    const Vector round = splat(0x1.8p23f); // Adding this leaves a whole number in the low bits.
    x = at_most(at_least(x, splat(-87)), splat(87));
    Vector shifted = multiply_add(x, splat(1.44269504f), round), exponent = shifted - round;
    *power = (Vector)(((Bits)shifted + 127) << 23);
    // ln 2 in two parts, of which the first is short enough to multiply exactly.
    Vector r = multiply_add(exponent, splat(-0x1.63p-1f), x);
    r = multiply_add(exponent, splat(2.12194440e-4f), r);
    // Taylor's series, whose error on |r| <= ln 2 / 2 is then about one rounding.
    Vector series = multiply_add(r, splat(1.0f / 720), splat(1.0f / 120));
    series = multiply_add(r, series, splat(1.0f / 24));
    series = multiply_add(r, series, splat(1.0f / 6));
    series = multiply_add(r, series, splat(1.0f / 2));
    return multiply_add(r * r, series, r);
}

INLINE Vector exponential(Vector x) {
    Vector power, fraction = split_exp(x, &power);
    return multiply_add(power, fraction, power);
}

// exp(x) for x <= 0, as a softmax needs it, in fewer and more independent steps. Its error is about
// two roundings of 1, and below -88 it is 0.
INLINE Vector exponential_to_one(Vector x) {
    const Vector round = splat(0x1.8p23f + 127); // The low bits get the exponent, with its bias.
    const Vector t = at_least(x * 1.44269504f, splat(-127)), shifted = t + round;
    const Vector r = t - (shifted - round), square = r * r;
    // The minimax polynomial of 2^r on |r| <= 1/2.
    const Vector low = multiply_add(r, splat(0.693147004f), splat(1));
    const Vector middle = multiply_add(r, splat(0.0555073358f), splat(0.240222424f));
    const Vector high = multiply_add(r, splat(0.00132647273f), splat(0.00967151299f));
    const Vector power = (Vector)((Bits)shifted << 23);
    return power * multiply_add(multiply_add(high, square, middle), square, low);
}

INLINE Vector sigmoid(Vector x) { return 1 / (1 + exponential(-x)); }

// From exp(2x) - 1, which keeps its precision near zero.
INLINE Vector hyperbolic_tangent(Vector x) {
    Vector power, fraction = split_exp(x + x, &power);
    Vector excess = multiply_add(power, fraction, power - 1);
    return excess / (excess + 2);
}
