// The plain GEMM would pack all of b, and has too few blocks of so small a result to share among
// threads. Here each thread takes runs of rows, and packs a few at a time, which stay in its cache.
#include "outer_sum.h"

enum { CHUNK_ROWS = 128 };
_Static_assert(sizeof(float[CHUNK_ROWS * MAX_SPLIT_RESULT_COLUMNS]) <=
                   SCRATCH_BYTES - GEMM_SCRATCH_BYTES,
               "a chunk's panels fit");

static void sum_split(const void *job, Index split, Index end) {
    const OuterSum *s = job;
    const Index m = s->a.columns, n = s->b.columns;
    const Index first = s->a.rows * split / OUTER_SUM_SPLITS;
    const Index rows = s->a.rows * end / OUTER_SUM_SPLITS - first;
    const Index chunks = max_index(divide_up(rows, CHUNK_ROWS), 1);
    float *panels = (float *)((char *)thread_scratch() + GEMM_SCRATCH_BYTES);
    float *out = s->partials + split * m * n;
    for (Index i = 0; i < chunks; i++) {
        const Index row = first + rows * i / chunks, depth = first + rows * (i + 1) / chunks - row;
        const float *a = s->a.data + row * m, *b = s->b.data + row * n;
        Gemm g = {FLOAT32, {a, m, depth, 1, m}, panels, n, .addend = i ? out : NULL, .out = out};
        g.upcoming[0] = (Floats){a + depth * m, depth * m};
        g.upcoming[1] = (Floats){b + depth * n, depth * n};
        s->table->pack(1, &(Pack){FLOAT32, {b, depth, n, n, 1}, panels});
        s->table->multiply[FLOAT32](1, &g);
    }
}

void outer_sum(int threads, const OuterSum *s) {
    parallel_for(threads, OUTER_SUM_SPLITS, 1, sum_split, s);
    const Index size = s->a.columns * s->b.columns;
    s->table->sum_rows(threads, &(RowSum){OUTER_SUM_SPLITS, size, s->partials, NULL, s->out});
}
