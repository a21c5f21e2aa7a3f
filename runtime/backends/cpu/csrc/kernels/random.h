// Random numbers as a hash of a key and a position: the same as the reference kernels'.
#pragma once
#include "vector.h"

INLINE void scramble(Bits *x, const int count) {
    FOR_EACH (i, count)
        x[i] = (x[i] ^ x[i] >> 16) * 0x85EBCA6Bu;
    FOR_EACH (i, count)
        x[i] = (x[i] ^ x[i] >> 13) * 0xC2B2AE35u;
    FOR_EACH (i, count)
        x[i] ^= x[i] >> 16;
}

// The `count` vectors from `position` on.
INLINE void uniforms_at(uint64_t key, Index position, const int count, Vector *out) {
    const Bits first = (uint32_t)(position + key) + (Bits){0};
    Bits x[IN_FLIGHT];
    FOR_EACH (i, count)
        x[i] = first + (lane_numbers() + i * LANES);
    scramble(x, count);
    FOR_EACH (i, count)
        x[i] += (uint32_t)(key >> 32);
    scramble(x, count);
    FOR_EACH (i, count)
        out[i] = __builtin_convertvector((Mask)(x[i] >> 8), Vector) * 0x1p-24f;
}

INLINE Vector uniform_at(uint64_t key, Index position) {
    Vector result;
    uniforms_at(key, position, 1, &result);
    return result;
}

INLINE void drop_vectors(const Random *r, Index first, const int count, Index n) {
    Vector uniforms[IN_FLIGHT], x[IN_FLIGHT];
    const Index ahead = first + 32 * CACHE_LINE_FLOATS;
    prefetch_to_level2(r->x + ahead, count * LANES);
    prefetch_to_level2(r->out + ahead, count * LANES);
    if (r->addend)
        prefetch_to_level2(r->addend + ahead, count * LANES);
    uniforms_at(r->key, first, count, uniforms);
    FOR_EACH (i, count)
        x[i] = load(r->x + first + i * LANES, n);
    if (r->relu)
        FOR_EACH (i, count)
            x[i] = at_least(x[i], splat(0));
    FOR_EACH (i, count)
        x[i] = choose(uniforms[i] >= r->offset, x[i] * r->scale, splat(0));
    if (r->addend)
        FOR_EACH (i, count)
            x[i] += load(r->addend + first + i * LANES, n);
    FOR_EACH (i, count)
        store(r->out + first + i * LANES, x[i], n);
}

static void dropout_piece(const void *job, Index begin, Index end) {
    const Random r = *(const Random *)job;
    for (; begin + IN_FLIGHT * LANES <= end; begin += IN_FLIGHT * LANES)
        drop_vectors(&r, begin, IN_FLIGHT, LANES);
    FOR_VECTORS(i, n, begin, end, drop_vectors(&r, i, 1, n));
}

static void uniform_piece(const void *job, Index begin, Index end) {
    const Random r = *(const Random *)job;
    FOR_VECTORS(i, n, begin, end, store(r.out + i, uniform_at(r.key, i) * r.scale + r.offset, n));
}

static void dropout(int threads, const Random *r) {
    parallel_for(threads, r->count, GRAIN, dropout_piece, r);
}

static void uniform(int threads, const Random *r) {
    parallel_for(threads, r->count, GRAIN, uniform_piece, r);
}
