// Multiplies a few rows of x by chosen rows of a matrix, as for a shortlist of the vocabulary.
//
// Each chosen row is read where it lies, once for all the rows of x that chose it.
#pragma once
#include "byte_products.h"
#include "rows.h"
#include "slices.h"

enum { GATHERED_BLOCK = 32 };

INLINE void prefetch_unit(const GatheredGemm *p, Index id) {
    id = max_index(id, 0);
    prefetch_to_level2(p->matrix + id * p->words, p->words);
    prefetch_to_level2(p->bias + id, 1);
    if (p->scales)
        prefetch_to_level2(p->scales + id, 1);
}

// As `dot_each`, on words of int8. It gives the integer sums, each from `start` on.
static void dot_each_int8(const float *x, RowList rows, int32_t start, int32_t *out) {
    for (Index j = 0; j < rows.count; j += 4) {
        const float *row[4];
        UNROLL for (int i = 0; i < 4; i++) row[i] = row_at(rows, min_index(j + i, rows.count - 1));
        Mask sums[4] = {0};
        FOR_VECTORS(k, n, 0, rows.depth, {
            const Vector values = load(x + k, n);
            UNROLL for (int i = 0; i < 4; i++) sums[i] =
                ADD_INT8_DOT(sums[i], values, with_offset(load(row[i] + k, n)));
        });
        QuadMask folded[4];
        UNROLL for (int i = 0; i < 4; i++) folded[i] = FOLD_TO_QUAD(QuadMask, sums[i]);
        const QuadMask totals = SUM_EACH_QUAD(folded) + start;
        memcpy(out + j, &totals, sizeof totals);
    }
}

static void multiply_gathered_blocks(const void *job, Index block, Index end) {
    const GatheredGemm p = *(const GatheredGemm *)job;
    for (const Index blocks = divide_up(p.count, GATHERED_BLOCK); block < end; block++) {
        const Index group = block / blocks, first = block % blocks * GATHERED_BLOCK;
        const Index count = min_index(GATHERED_BLOCK, p.count - first);
        const int32_t *ids = p.ids + group * p.count + first;
        int64_t chosen[GATHERED_BLOCK];
        RowList rows = {p.matrix, p.words, chosen, 0, p.words};
        for (Index j = 0; j < count; j++)
            if (ids[j] >= 0)
                chosen[rows.count++] = ids[j];
        const Index later = p.ids + p.groups * p.count - ids - count;
        for (Index j = 0; j < min_index(later, GATHERED_BLOCK); j++)
            prefetch_unit(&p, ids[count + j]);
        for (Index r = group * p.rows; r < (group + 1) * p.rows; r++) {
            float dots[GATHERED_BLOCK];
            if (p.row_scales) {
                int32_t sums[GATHERED_BLOCK];
                const Index segments = p.words / SEGMENT_WORDS;
                dot_each_int8(p.x + r * p.words, rows,
                              offset_term(p.row_sums + r * segments, segments), sums);
                for (Index j = 0; j < rows.count; j++)
                    dots[j] = sums[j] * (p.scales[chosen[j]] * p.row_scales[r]) + p.row_shifts[r];
            } else {
                dot_each(p.x + r * p.words, rows, 0, dots);
            }
            float *out = p.out + r * p.count + first;
            for (Index j = 0, next = 0; j < count; j++)
                out[j] = ids[j] < 0 ? -INFINITY : dots[next++] + p.bias[ids[j]];
        }
    }
}

static void multiply_gathered(int threads, const GatheredGemm *p) {
    parallel_for(threads, p->groups * divide_up(p->count, GATHERED_BLOCK),
                 row_grain(GATHERED_BLOCK * p->words / 2), multiply_gathered_blocks, p);
}
