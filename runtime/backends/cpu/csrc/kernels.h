// The arguments of each kernel, and the table of kernels that each instruction set fills.
// The bindings have checked every size and index before a kernel sees it.
#pragma once
#include <stdbool.h>

#include "threads.h"

// Strides count elements.
typedef struct {
    const float *data;
    Index rows, columns, row_stride, column_stride;
} Matrix;

typedef enum { FLOAT32, BFLOAT16, INT8, FORMAT_COUNT } Format;

// The GEMM works on 32-bit words. It converts to bfloat16 on the fly; int8 arrives already packed.
static inline Index depth_in_words(Index depth, Format format) {
    return format == BFLOAT16 ? divide_up(depth, 2) : depth;
}

typedef struct {
    Format format;
    Matrix matrix;
    float *panels;
} Pack;

// Row i of `out` gets column indices[i] of a packed matrix, as `depth` floats. Only int8 has
// scales.
typedef struct {
    const float *panels, *scales, *channels;
    Index depth, words, units, count;
    const int64_t *indices;
    float *out;
} Unpack;

// Quantizes each contiguous row of a matrix to words of int8, with a scale per row.
// `channels` has the standard deviations of the weights' columns, and then their means.
// Weights are standardized by them. Inputs are multiplied by the deviations, and get as their shift
// each row's product with the means. Where inputs are rectified, neither operand is rotated.
//
// A row is padded to whole segments of words. For each segment, inputs also get two sums: of its
// words' first two values, and of their last two.
enum { ROTATION = 8, SEGMENT_WORDS = 16, MAX_INT8_DEPTH = 1 << 18 };
typedef int16_t SegmentSums[2];
typedef struct {
    Matrix x;
    const float *channels;
    bool are_weights, is_rectified;
    float *words, *scales, *shifts;
    SegmentSums *sums;
} Quantization;

typedef struct {
    const float *data;
    Index count;
} Floats;

// The GEMM leaves the rest of a thread's scratch buffer to its caller.
enum { GEMM_SCRATCH_BYTES = SCRATCH_BYTES / 2 };

// out = x·panels + bias + addend. Both extras may be NULL, and `addend` may be `out`.
// Only int8 has scales and sums.
typedef struct {
    Format format;
    Matrix x;
    const float *panels;
    Index units;
    const float *bias, *addend, *row_scales, *row_shifts, *column_scales;
    const SegmentSums *row_sums;
    bool is_rectified; // Whether int8's x keeps the zeros that a ReLU left.
    bool relu;
    bool is_streamed; // Whether the panels will have left the caches before their next use.
    float *out;
    Floats upcoming[2]; // What the caller reads next, if the panels are already in the cache.
} Gemm;

// out[g, r, j] = x[g, r]·matrix[ids[g, j]] + bias[ids[g, j]], or -inf for a negative id. Both
// operands have rows of `words` words. Only int8 has scales and sums.
typedef struct {
    Index groups, rows, count, words;
    const float *x, *matrix, *bias, *row_scales, *row_shifts, *scales;
    const SegmentSums *row_sums;
    const int32_t *ids;
    float *out;
} GatheredGemm;

// out[i] = a[i]·b[i], for small matrices that are each used once.
typedef struct {
    Matrix a, b;
    Index count, a_stride, b_stride;
    float *out;
} BatchedGemm;

enum { BLOCK_OF_ROWS = 32 };

// These bound what attention keeps in scratch memory.
enum { MAX_KEYS = 1 << 14, MAX_HEAD_DEPTH = 1 << 12 };

typedef struct {
    const float *data;
    Index stride;
} Rows;

typedef struct {
    float *data;
    Index stride;
} ResultRows;

typedef struct {
    int64_t start, length;
} Span;

// A score is scale·(q·k), plus, unless `data` is NULL, a relative position bias: that head's entry
// for the query's position less the key's, which is clipped to ±reach.
typedef struct {
    float scale;
    const float *data; // [heads, 2·reach + 1]
    Index reach;
} Scoring;

// The queries of a sequence see its keys or, if `causal`, none after their own position. The
// forward kernel fills `out`; the gradient's fills dq, dk and dv. `dout` is contiguous.
typedef struct {
    Index sequences, heads, head_depth, max_queries, max_keys;
    Rows q, k, v;
    const Span *query_spans, *key_spans;
    Scoring scoring;
    bool causal;
    float dropout;
    uint64_t key;
    const float *dout;
    ResultRows out, dq, dk, dv;
    float *dbias; // For each sequence, its share of the gradient of the bias.
} Attention;

// Key j of query i is row table[i, j] of k and v. The queries come in `sequences`
// equal groups. Without a table, each group sees its span of the keys.
typedef struct {
    Index queries, keys, heads, head_depth;
    Rows q, k, v;
    const int64_t *table;
    float *out;
    Scoring scoring; // Key j lies j positions before its query.
    const Span *spans;
    Index sequences;
} CachedAttention;

// The gradient's kernel sums [dgamma; dbeta] over each BLOCK_OF_ROWS rows into a row of `partials`.
typedef struct {
    Index rows, depth;
    const float *x, *gamma, *beta, *dy;
    float epsilon;
    bool is_centered; // If not, it is RMS normalization, and `beta` is NULL.
    float *out, *partials;
} LayerNorm;

// The forward kernel fills `new_c` and `new_h`; the gradient's fills `dgates` and `dold_c`.
typedef struct {
    Index rows, units;
    const float *gates, *c, *dc, *dh;
    float forget_bias;
    float *new_c, *new_h, *dgates, *dold_c;
} Lstm;

// Functions that work element by element, on matrices of one shape. Each is an op of that name.
typedef enum {
    ADD,
    MUL,
    TANH,
    SIGMOID,
    GELU,
    GELU_GRAD,
    EXACT_GELU,
    EXACT_GELU_GRAD,
    SWISH,
    SWISH_GRAD,
    HIGHWAY,
    HIGHWAY_GRAD,
    GRU_RESET,
    GRU_RESET_GRAD,
    GRU_UPDATE,
    GRU_UPDATE_GRAD,
    FUNCTION_COUNT
} Function;

enum { MAX_OPERANDS = 4, MAX_RESULTS = 3 };

static const struct {
    const char *name;
    int operands, results;
} FUNCTIONS[FUNCTION_COUNT] = {
    [ADD] = {"Add", 2, 1},
    [MUL] = {"Mul", 2, 1},
    [TANH] = {"Tanh", 1, 1},
    [SIGMOID] = {"Sigmoid", 1, 1},
    [GELU] = {"Gelu", 1, 1},
    [GELU_GRAD] = {"GeluGrad", 2, 1},
    [EXACT_GELU] = {"ExactGelu", 1, 1},
    [EXACT_GELU_GRAD] = {"ExactGeluGrad", 2, 1},
    [SWISH] = {"Swish", 1, 1},
    [SWISH_GRAD] = {"SwishGrad", 2, 1},
    [HIGHWAY] = {"Highway", 3, 1},
    [HIGHWAY_GRAD] = {"HighwayGrad", 4, 3},
    [GRU_RESET] = {"GruReset", 2, 1},
    [GRU_RESET_GRAD] = {"GruResetGrad", 3, 2},
    [GRU_UPDATE] = {"GruUpdate", 3, 1},
    [GRU_UPDATE_GRAD] = {"GruUpdateGrad", 4, 3},
};

typedef struct {
    Function function;
    Index rows, columns;
    Rows operands[MAX_OPERANDS];
    float *results[MAX_RESULTS];
} Pointwise;

// Each row's loss against a target of `on` for its label and `off` for every other class.
// With `to_gradient`, the logits become `scale` times the gradient of the losses, and
// each BLOCK_OF_ROWS of them is summed into a row of `partials`, unless that is NULL.
// With `consistency`, rows come in pairs, and each loss gains that times the row's Kullback-Leibler
// divergence from its twin.
typedef struct {
    Index rows, classes;
    float *logits, *losses, *partials;
    const int64_t *labels;
    float on, off, scale, consistency;
    bool to_gradient;
} CrossEntropy;

typedef struct {
    Index rows, classes, k;
    const float *logits;
    float *values;
    int32_t *indices;
} TopK;

// Inserts an entry at or before `last` in a list that is sorted best first, after any equal to it.
static inline void insert_sorted(float *values, int32_t *indices, Index last, float value,
                                 Index index) {
    for (; last && values[last - 1] < value; last--) {
        values[last] = values[last - 1];
        indices[last] = indices[last - 1];
    }
    values[last] = value;
    indices[last] = (int32_t)index;
}

// With u uniform in [0, 1), uniform gives u * scale + offset, and dropout gives
// (u >= offset) * x * scale + addend, of the positive part of x if `relu`.
typedef struct {
    Index count;
    const float *x, *addend;
    bool relu;
    uint64_t key;
    float offset, scale;
    float *out;
} Random;

// The sum over the rows of x, plus `addend` unless that is NULL.
typedef struct {
    Index rows, columns;
    const float *x, *addend;
    float *out;
} RowSum;

// Row i of `out` starts with row i of x, or with row indices[i] unless that is NULL. Without
// indices, x may be transposed.
typedef struct {
    Matrix x;
    const int64_t *indices;
    Index rows, out_stride;
    float *out;
} RowCopy;

// add_scaled gives a + scale * b, and interpolate a + scale * (b - a).
// relu_gradient gives (a > 0) * scale * b.
typedef struct {
    Index count;
    const float *a, *b;
    float scale;
    float *out;
} ScaledSum;

// A sparse gradient lists its rows by the table's row: `first[row]` is the first one for that row
// of the table, `next[i]` the one after i, and -1 ends a list. Both are NULL for a dense gradient.
typedef struct {
    Index rows, columns;
    float *weights, *m, *v;
    const float *gradient;
    const Index *first, *next;
    bool lazy; // Whether rows without a gradient stay as they are.
    float rate, scale, decay1, decay2, epsilon;
} Adam;

typedef struct {
    const char *name;
    Index panel_columns;
    void (*pack)(int threads, const Pack *);
    void (*unpack_columns)(int threads, const Unpack *);
    void (*multiply[FORMAT_COUNT])(int threads, const Gemm *);
    void (*to_int8)(int threads, const Quantization *);
    void (*multiply_gathered)(int threads, const GatheredGemm *);
    void (*multiply_batches)(int threads, const BatchedGemm *);
    void (*attend)(int threads, const Attention *);
    void (*attend_gradient)(int threads, const Attention *);
    void (*attend_cache)(int threads, const CachedAttention *);
    void (*layer_norm)(int threads, const LayerNorm *);
    void (*layer_norm_gradient)(int threads, const LayerNorm *);
    void (*lstm)(int threads, const Lstm *);
    void (*lstm_gradient)(int threads, const Lstm *);
    void (*pointwise)(int threads, const Pointwise *);
    void (*cross_entropy)(int threads, const CrossEntropy *);
    void (*log_softmax_top_k)(int threads, const TopK *);
    void (*dropout)(int threads, const Random *);
    void (*relu_gradient)(int threads, const ScaledSum *);
    void (*uniform)(int threads, const Random *);
    double (*sum_of_squares)(int threads, const float *x, Index count);
    void (*sum_rows)(int threads, const RowSum *);
    void (*copy_rows)(int threads, const RowCopy *);
    void (*add_scaled)(int threads, const ScaledSum *);
    void (*interpolate)(int threads, const ScaledSum *);
    void (*adam)(int threads, const Adam *);
} KernelTable;

extern Index level1_cache_bytes, level2_cache_bytes, victim_cache_bytes; // As in `Processor`.
extern const KernelTable avx512_kernels, avx2_kernels, portable_kernels;
void multiply_avx2_vnni(int threads, const Gemm *);
void multiply_neon_dotprod(int threads, const Gemm *);
void multiply_neon_i8mm(int threads, const Gemm *);
void multiply_neon_bfmmla(int threads, const Gemm *);
void multiply_avx512_vnni(int threads, const Gemm *);
void multiply_avx512_bf16(int threads, const Gemm *);
void multiply_amx(int threads, const Gemm *);

#if defined(__x86_64__) && (__GNUC__ >= 10 || __clang_major__ >= 10)
#define HAS_BF16_INTRINSICS
#endif
#if defined(__x86_64__) && (__GNUC__ >= 11 || __clang_major__ >= 13)
#define HAS_AVX_VNNI_INTRINSICS
#endif
#if defined(HAS_AVX_VNNI_INTRINSICS) && defined(__linux__)
#define HAS_AMX_INTRINSICS
#endif
#if defined(__aarch64__) && (__GNUC__ >= 10 || __clang_major__ >= 13)
#define HAS_ARM_MATRIX_INSTRUCTIONS
#endif
