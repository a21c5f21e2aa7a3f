// Cache-blocked GEMM: multiplies a matrix x with any strides by a packed matrix.
//
// A thread computes a block of the result. For each slice of the depth, it copies the block's rows
// of x to a buffer that stays in L2, unless it reads them in place. It then multiplies every tile
// of those rows by one panel at a time, and prefetches the next panel meanwhile.
//
// Every element is summed in the same order, whatever its tile, block or thread.
#pragma once
#include "block_copy.h"
#include "sparse.h"
#if HAS_AMX
#include "amx_tile.h"
#endif

enum {
    BLOCK_COLUMNS = 1024,
    // One tile's rows cost little to copy again, and threads that share small blocks end together.
    THIN_BLOCK_COLUMNS = 128,
    LAST_BLOCK_TILES = 4, // The blocks of a tall result shrink to this, for the same reason.
    IN_PLACE_COLUMNS = 12 * PANEL_COLUMNS,
    MIN_THREAD_WORK = 1 << 18, // In multiplications, or loads of equal cost.
};

typedef struct {
    float copy[MAX_BLOCK_ROWS * COPY_STRIDE];
    SparseBlock sparse;
    OffsetTerms offset_terms[MAX_BLOCK_ROWS];
} GemmScratch;
_Static_assert(sizeof(GemmScratch) <= GEMM_SCRATCH_BYTES, "a block fits");

typedef struct {
    const Gemm *gemm;
    TileKernel kernel;
    SparseKernel sparse_kernel;
    bool panels_fit; // In L2, beside a block of x.
    Index row_blocks, column_blocks;
} Blocks;

// Where part `i` of `parts` nearly equal ones starts, if each is a multiple of `unit`.
INLINE Index part_start(Index size, Index unit, Index parts, Index i) {
    return min_index(size, divide_up(size, unit) * i / parts * unit);
}

// The panel that a thread is likely to use after the one at (k, column), or else that one again.
INLINE const float *next_panel(const Gemm *p, Index k, Index column, Index left, Index right) {
    const Index depth = depth_in_words(p->x.columns, p->format);
    if (column + PANEL_COLUMNS < right) {
        column += PANEL_COLUMNS;
    } else if (k + SLICE_DEPTH < depth) {
        k += SLICE_DEPTH;
        column = left;
    } else if (!k && right < p->units) {
        column = right;
    }
    return p->panels + panel_offset(p->units, k, column, min_index(SLICE_DEPTH, depth - k));
}

// Panels that stay in L2 need no prefetching. Their tiles fetch the caller's next operands instead,
// or the next rows of x, in two parts. Returns false if there is nothing of the kind.
INLINE bool find_upcoming(const Blocks *b, Index row, Index rows, Floats parts[2]) {
    const Gemm *p = b->gemm;
    const Matrix *m = &p->x;
    parts[0] = p->upcoming[0], parts[1] = p->upcoming[1];
    const bool is_next_contiguous =
        m->row_stride == m->columns && m->columns <= SLICE_DEPTH && row + 2 * rows <= m->rows;
    if (!parts->count && b->panels_fit && is_next_contiguous && p->format == FLOAT32) {
        const Index half = rows * m->columns / 2;
        parts[0] = (Floats){m->data + (row + rows) * m->columns, half};
        parts[1] = (Floats){parts[0].data + half, half};
    }
    return parts->count;
}

// The panels take turns at the two parts, and each panel's tiles have so many prefetches.
INLINE void aim_at_upcoming(Tile *t, const Floats parts[2], Index panel, Index panels,
                            Index prefetches) {
    const Floats part = parts[panel % 2];
    t->ahead_step = divide_up(part.count * sizeof(float), max_index(panels / 2 * prefetches, 1));
    t->ahead = (const char *)part.data + panel / 2 * prefetches * t->ahead_step;
}

static const float NO_SHIFTS[MAX_BLOCK_ROWS];

// Aims a tile at the result from (row, column) on, for the slice at k.
INLINE void place_tile(Tile *t, const Gemm *p, Index k, Index row, Index column) {
    const float *addend = k ? p->out : p->addend;
    t->panel = p->panels + panel_offset(p->units, k, column, t->depth);
    t->bias = p->bias && !k ? p->bias + column : NULL;
    t->column_scales = p->column_scales ? p->column_scales + column : NULL;
    t->row_scales = p->row_scales ? p->row_scales + row : NULL;
    t->row_shifts = p->row_shifts && !k ? p->row_shifts + row : NO_SHIFTS;
    t->addend = addend ? addend + row * p->units + column : NULL;
    t->out = p->out + row * p->units + column;
}

// A copy of x does not pay if few panels use it, unless its rows would crowd into a few cache sets,
// or a tile would use little of each cache line that it loads.
INLINE bool reads_in_place(const Gemm *p, bool by_step) {
    const Index stride = by_step ? p->x.column_stride : p->x.row_stride;
    const bool is_spread = stride < SLICE_DEPTH || stride % (SLICE_DEPTH / 2);
    const bool fills_lines = by_step ? FILLS_LINES : p->x.column_stride == 1;
    return p->format == FLOAT32 && fills_lines && is_spread && p->units <= IN_PLACE_COLUMNS;
}

// A slice of some rows of x, as the kernels read it.
INLINE BlockOfX block_of_x(const Gemm *p, Index row, Index rows, Slice s, bool by_step,
                           float *copy) {
    const Matrix *m = &p->x;
    const float *x = m->data + row * m->row_stride + s.start * m->column_stride;
    if (reads_in_place(p, by_step))
        return (BlockOfX){x, TILE_ROWS * m->row_stride, m->row_stride, m->column_stride};
    copy_block(x, m, rows, s, by_step, p->format == BFLOAT16, copy);
    return (BlockOfX){copy, TILE_ROWS * COPY_STRIDE, by_step ? 1 : COPY_STRIDE,
                      by_step ? TILE_ROWS : 1};
}

// The slice at k of a block whose nonzeros are masked. `upcoming` is NULL, or two parts to
// prefetch.
INLINE void multiply_sparse_block(const Blocks *b, Tile *t, SparseBlock *block, Index k, Index row,
                                  Index left, Index right, const Floats *upcoming) {
    const Gemm *p = b->gemm;
    const Index runs =
        block->rows * divide_up(t->depth, run_words()) * divide_up(right - left, SPARSE_COLUMNS);
    for (int part = 0; part < 2; part++) {
        block->upcoming[part] = upcoming ? upcoming[part].data : p->panels;
        block->upcoming_share[part] = upcoming ? divide_up(upcoming[part].count, runs) : 0;
    }
    for (Index column = left; column < right; column += t->columns) {
        place_tile(t, p, k, row, column);
        const Index rest = right - column;
        t->columns = rest < SPARSE_COLUMNS ? min_index(PANEL_COLUMNS, rest) : SPARSE_COLUMNS;
        const bool has_next = column + 2 * SPARSE_COLUMNS <= p->units;
        t->ahead = (const char *)(t->panel + has_next * SPARSE_COLUMNS * t->depth);
        b->sparse_kernel(t, block);
    }
}

static void multiply_block(const Blocks *b, Index row, Index rows, Index left, Index right) {
    const Gemm *p = b->gemm;
    GemmScratch *own = thread_scratch();
    const bool by_step = p->x.row_stride == 1 && p->x.column_stride != 1 && !p->row_scales;
    const bool pairs = p->format == BFLOAT16;
    // A rotation leaves no zeros to skip, and a matrix instruction sums in another order.
    const bool may_be_sparse =
        (p->format != INT8 || p->is_rectified) && !HAS_MATRIX_PRODUCT && !HAS_AMX;
    const int density = max_density(p->format, rows, right - left, by_step);
    const Index tiles = divide_up(rows, TILE_ROWS);
    const Index total_depth = depth_in_words(p->x.columns, p->format);
    Tile t = {.out_stride = p->units, .offset_terms = own->offset_terms};
    const Index streams = tiles == 1 && rows < TILE_ROWS ? STREAMS : 1;
    t.is_streamed = p->is_streamed && streams > 1;
    t.ahead_step = divide_up(sizeof(float[PANEL_COLUMNS]), LINES_PER_WORD * tiles * streams);
    const Index panels = divide_up(right - left, PANEL_COLUMNS);
    Floats upcoming[2];
    const bool has_upcoming = panels > 1 && find_upcoming(b, row, rows, upcoming);
    // The first slice runs even if it is empty, since it initializes the output.
    for (Index k = 0; k == 0 || k < total_depth; k += SLICE_DEPTH) {
        const Slice slice = slice_at(k, p->x.columns, p->x.column_stride, pairs);
        t.depth = slice.depth;
        const BlockOfX x = block_of_x(p, row, rows, slice, by_step, own->copy);
        t.x = x.data, t.x_tile = x.tile, t.x_stride = by_step ? x.word : x.row;
        for (Index r = 0; p->row_sums && r < rows; r++)
            find_offset_terms(p->row_sums + ((row + r) * total_depth + k) / SEGMENT_WORDS,
                              t.depth / SEGMENT_WORDS, own->offset_terms + r);
        t.stream_stride = streams > 1 ? t.depth * sizeof(float[PANEL_COLUMNS]) / streams : 0;
        t.relu = p->relu && k + t.depth == total_depth;
        if (may_be_sparse && mask_nonzeros(x, rows, t.depth, density, &own->sparse.masks)) {
            own->sparse.x = x, own->sparse.rows = rows;
            multiply_sparse_block(b, &t, &own->sparse, k, row, left, right,
                                  has_upcoming ? upcoming : NULL);
            continue;
        }
        for (Index column = left; column < right; column += PANEL_COLUMNS) {
            if (has_upcoming)
                aim_at_upcoming(&t, upcoming, (column - left) / PANEL_COLUMNS, panels,
                                tiles * t.depth * LINES_PER_WORD);
            else
                t.ahead = (const char *)next_panel(p, k, column, left, right);
            t.columns = min_index(PANEL_COLUMNS, right - column);
            place_tile(&t, p, k, row, column);
            b->kernel(&t, rows, by_step);
        }
    }
}

// Several blocks at once are always adjacent rows, and are multiplied as one.
static void multiply_blocks(const void *job, Index block, Index end) {
    const Blocks *b = job;
    const Gemm *p = b->gemm;
#if HAS_AMX
    configure_tiles();
#endif
    // Blocks in one column follow each other, and so find its panels in the shared cache.
    const Index i = block % b->row_blocks, j = block / b->row_blocks;
    const Index top = part_start(p->x.rows, TILE_ROWS, b->row_blocks, i);
    const Index bottom = part_start(p->x.rows, TILE_ROWS, b->row_blocks, i + end - block);
    multiply_block(b, top, bottom - top, part_start(p->units, PANEL_COLUMNS, b->column_blocks, j),
                   part_start(p->units, PANEL_COLUMNS, b->column_blocks, j + 1));
#if HAS_AMX
    _tile_release();
#endif
}

static void multiply(int threads, const Gemm *p, TileKernel kernel, SparseKernel sparse_kernel) {
    const Index rows = p->x.rows, panels = divide_up(p->units, PANEL_COLUMNS);
    if (!rows || !panels)
        return;
    Index work = max_index(rows, TILE_ROWS) * p->x.columns * p->units;
    threads = (int)min_index(threads, 1 + work / MIN_THREAD_WORK);
    // The copy of x gets about half of L2, or a quarter if all the panels can stay there too.
    // Narrow rows use only the start of their room.
    const Index words = min_index(depth_in_words(p->x.columns, p->format), SLICE_DEPTH);
    const bool panels_fit = words * p->units * (Index)sizeof(float) <= level2_cache_bytes / 2;
    const Index fitting =
        level2_cache_bytes / (panels_fit ? 4 : 2) / (max_index(words, 1) * sizeof(float));
    // With so little depth, AMX waits for the result's lines, and few rows prefetch them better.
    const bool is_bound_by_result = HAS_AMX && words <= SLICE_DEPTH / 4 && p->units > SHORT_ROW;
    const Index block_rows = is_bound_by_result
                                 ? TILE_ROWS
                                 : min_index(round_up(fitting + 1, TILE_ROWS), MAX_BLOCK_ROWS);
    // Each block finds the nonzeros of rectified rows again.
    const bool is_thin = !p->is_rectified && threads > 1 && rows <= TILE_ROWS &&
                         words == depth_in_words(p->x.columns, p->format);
    Blocks b = {p,
                kernel,
                sparse_kernel,
                panels_fit,
                divide_up(rows, block_rows),
                divide_up(p->units, is_thin ? THIN_BLOCK_COLUMNS : BLOCK_COLUMNS)};
    if (threads > 1 && b.column_blocks == 1 && b.row_blocks >= 2 * threads) {
        const Index most = block_rows / TILE_ROWS;
        b.row_blocks = divide_up(rows, TILE_ROWS);
        parallel_for_guided(threads, b.row_blocks, min_index(LAST_BLOCK_TILES, most), most,
                            multiply_blocks, &b);
        return;
    }
    // Split further until the threads get equal shares. Each column block copies x again, so
    // splitting the rows is cheaper, as long as a panel is still reused by many tiles.
    while (b.row_blocks * b.column_blocks % threads &&
           b.row_blocks * b.column_blocks < 16 * threads) {
        if (rows / (b.row_blocks + 1) >= max_index(block_rows / 2, TILE_ROWS))
            b.row_blocks++;
        else if (b.column_blocks < panels)
            b.column_blocks++;
        else
            break;
    }
    parallel_for(threads, b.row_blocks * b.column_blocks, 1, multiply_blocks, &b);
}

static inline void multiply_float32(int threads, const Gemm *p) {
    multiply(threads, p, float32_tile, float32_sparse);
}

static inline void multiply_bfloat16(int threads, const Gemm *p) {
    multiply(threads, p, bfloat16_tile, bfloat16_sparse);
}

static inline void multiply_int8(int threads, const Gemm *p) {
    multiply(threads, p, int8_tile, int8_sparse);
}
