// Reads columns of a packed matrix back as floats, so that an embedding needs no other copy.
#pragma once
#include "int8.h"
#include "pack.h"
#include "sums.h"

static void unpack_some(const void *job, Index i, Index end) {
    const Unpack u = *(const Unpack *)job;
    _Static_assert(sizeof(float[MAX_INT8_DEPTH / 4 * 5]) <= SCRATCH_BYTES, "both forms fit");
    float *scratch = thread_scratch();
    for (; i < end; i++) {
        const Index lane = u.indices[i] % PANEL_COLUMNS, column = u.indices[i] - lane;
        float *out = u.out + i * u.depth, *words = u.scales ? scratch : out;
        for (Index row = 0; row < u.words; row += SLICE_DEPTH) {
            const Index depth = min_index(SLICE_DEPTH, u.words - row);
            const float *source = u.panels + panel_offset(u.units, row, column, depth) + lane;
            for (Index k = 0; k < depth; k++)
                memcpy(words + row + k, source + k * PANEL_COLUMNS, sizeof(float));
        }
        if (!u.scales)
            continue;
        float *values = scratch + u.words;
        for (Index k = 0; k < 4 * u.words; k++)
            values[k] = (int8_t)(((const uint8_t *)words)[k] ^ WEIGHT_OFFSET);
        rotate(values, divide_up(u.depth, ROTATION));
        for (Index k = 0; k < u.depth; k++)
            out[k] = values[k] * u.scales[u.indices[i]] * u.channels[k];
        // Apart, since a fused multiply-add would round otherwise than NumPy does.
        add_scaled(1, &(ScaledSum){u.depth, out, u.channels + u.depth, 1, out});
    }
}

static void unpack_columns(int threads, const Unpack *u) {
    parallel_for(threads, u->count, row_grain(4 * u->words), unpack_some, u);
}
