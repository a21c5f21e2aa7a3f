// Copies a slice of some rows of x into the layout that the microkernel reads.
#pragma once
#include "tile.h"

INLINE void copy_by_row(const float *x, const Matrix *m, Index rows, Slice s, const bool pairs,
                        float *copy) {
    const Index stride = m->row_stride, step = m->column_stride,
                vectorized = step == 1 ? s.whole : 0;
    for (Index r = 0; r < rows; r++, x += stride, copy += COPY_STRIDE) {
        FOR_VECTORS(k, n, 0, vectorized, {
            __builtin_prefetch(x + 4 * stride + k);
            if (pairs)
                __builtin_prefetch(x + 4 * stride + k + s.partner);
            store(copy + k, load_words(x + k, n, s, pairs), n);
        });
        for (Index k = vectorized; k < s.depth; k++)
            copy_word(x + k * step, k, s, pairs, copy + k);
    }
}

#if HAS_AMX
INLINE void transpose(Vector *v) {
    const Bits low = lane_numbers() / 2 + lane_numbers() % 2 * LANES, high = low + LANES / 2;
    UNROLL for (int width = 1; width < LANES; width *= 2) {
        Vector mixed[LANES];
        UNROLL for (int i = 0; i < LANES; i++) mixed[i] =
            _mm512_permutex2var_ps(v[i / 2], (__m512i)(i % 2 ? high : low), v[i / 2 + LANES / 2]);
        UNROLL for (int i = 0; i < LANES; i++) v[i] = mixed[i];
    }
}

// For adjacent rows of bfloat16. A tile register loads only contiguous rows, so this transposes.
INLINE void copy_transposed(const float *x, Index step, Index rows, Slice s, float *copy) {
    Index k = 0;
    for (; k + LANES <= s.whole; k += LANES)
        FOR_VECTORS(r, n, 0, rows, {
            Vector v[LANES];
            UNROLL for (int i = 0; i < LANES; i++) {
                const float *source = x + (k + i) * step + r;
                prefetch_to_level2(source + LANES * step, 1);
                prefetch_to_level2(source + LANES * step + s.partner, 1);
                v[i] = load_words(source, n, s, true);
            }
            transpose(v);
            UNROLL for (int i = 0; i < LANES; i++)
                store(copy + (r + i) * COPY_STRIDE + k, v[i], LANES);
        });
    for (; k < s.depth; k++)
        for (Index r = 0; r < rows; r++)
            copy_word(x + k * step + r, k, s, true, copy + r * COPY_STRIDE + k);
}

static __attribute__((noinline)) void copy_block(const float *x, const Matrix *m, Index rows,
                                                 Slice s, bool by_step, bool pairs, float *copy) {
    if (by_step)
        copy_transposed(x, m->column_stride, rows, s, copy);
    else
        pairs ? copy_by_row(x, m, rows, s, true, copy) : copy_by_row(x, m, rows, s, false, copy);
    // Each row gets zeros up to a whole register.
    for (Index r = 0; s.depth % LANES && r < rows; r++)
        store(copy + r * COPY_STRIDE + s.depth, splat(0), LANES - s.depth % LANES);
}
#else
// PACK_ROWS steps of floats. Each tile gets them in one run, a whole vector at a time: the next
// store overwrites what is too much.
INLINE void copy_steps(const float *x, Index step, Index rows, float *copy) {
    for (Index r = 0; r < rows; r += TILE_ROWS, copy += TILE_ROWS * COPY_STRIDE) {
        UNROLL for (int i = 0; i < PACK_ROWS; i++)
            __builtin_prefetch(x + (PACK_ROWS + i) * step + r);
        if (r + LANES <= rows)
            UNROLL for (int i = 0; i < PACK_ROWS; i++)
                store(copy + i * TILE_ROWS, load(x + i * step + r, LANES), LANES);
        else if (r + TILE_ROWS <= rows)
            UNROLL for (int i = 0; i < PACK_ROWS; i++)
                memcpy(copy + i * TILE_ROWS, x + i * step + r, sizeof(float[TILE_ROWS]));
        else
            for (Index j = 0; r + j < rows; j++)
                UNROLL for (int i = 0; i < PACK_ROWS; i++) copy[i * TILE_ROWS + j] =
                    x[i * step + r + j];
    }
}

// For adjacent rows, which it keeps adjacent.
INLINE void copy_by_step(const float *x, Index step, Index rows, Slice s, const bool pairs,
                         float *copy) {
    Index k = 0;
    if (!pairs && TILE_ROWS < LANES && !FILLS_LINES)
        for (; k + PACK_ROWS <= s.depth;
             k += PACK_ROWS, x += PACK_ROWS * step, copy += PACK_ROWS * TILE_ROWS)
            copy_steps(x, step, rows, copy);
    for (; k < s.depth; k++, x += step, copy += TILE_ROWS) {
        for (Index r = 0; r < rows + CACHE_LINE_FLOATS; r += CACHE_LINE_FLOATS) {
            __builtin_prefetch(x + PACK_ROWS * step + r);
            if (pairs)
                __builtin_prefetch(x + PACK_ROWS * step + r + s.partner);
        }
        Index r = 0;
        for (; k < s.whole && r + TILE_ROWS <= rows; r += TILE_ROWS) {
#ifdef LOAD_PART
            // A whole vector is stored faster, and the next step overwrites its end.
            store(copy + r * COPY_STRIDE, load_words(x + r, TILE_ROWS, s, pairs), LANES);
#else
            if (!pairs)
                memcpy(copy + r * COPY_STRIDE, x + r, sizeof(float[TILE_ROWS]));
            UNROLL for (int i = 0; pairs && i < TILE_ROWS; i++)
                copy_word(x + r + i, 0, s, pairs, copy + r * COPY_STRIDE + i);
#endif
        }
        for (; r < rows; r++)
            copy_word(x + r, k, s, pairs,
                      copy + r / TILE_ROWS * TILE_ROWS * COPY_STRIDE + r % TILE_ROWS);
    }
}

static __attribute__((noinline)) void copy_block(const float *x, const Matrix *m, Index rows,
                                                 Slice s, bool by_step, bool pairs, float *copy) {
    if (by_step)
        pairs ? copy_by_step(x, m->column_stride, rows, s, true, copy)
              : copy_by_step(x, m->column_stride, rows, s, false, copy);
    else
        pairs ? copy_by_row(x, m, rows, s, true, copy) : copy_by_row(x, m, rows, s, false, copy);
}
#endif
