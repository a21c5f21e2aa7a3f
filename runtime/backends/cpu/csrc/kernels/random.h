// Random numbers as a hash of a key and a position: the same as the reference kernels'.
#pragma once
#include "vector.h"

INLINE Bits scramble(Bits x) {
    x = (x ^ x >> 16) * 0x85EBCA6Bu;
    x = (x ^ x >> 13) * 0xC2B2AE35u;
    return x ^ x >> 16;
}

INLINE Vector uniform_at(uint64_t key, Index position) {
    Bits bits =
        scramble(scramble(lane_numbers() + (uint32_t)(position + key)) + (uint32_t)(key >> 32));
    return __builtin_convertvector((Mask)(bits >> 8), Vector) * 0x1p-24f;
}

static void dropout_piece(const void *job, Index begin, Index end) {
    const Random r = *(const Random *)job;
    FOR_VECTORS(i, n, begin, end, {
        Mask kept = uniform_at(r.key, i) >= r.offset;
        Vector x = r.relu ? at_least(load(r.x + i, n), splat(0)) : load(r.x + i, n);
        x = choose(kept, x * r.scale, splat(0));
        store(r.out + i, r.addend ? x + load(r.addend + i, n) : x, n);
    });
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
