// What each kernel is given, and the table of them that each instruction set fills.
// The bindings have checked every size and index before a kernel sees it.
#pragma once
#include <stdbool.h>

#include "threads.h"

// Strides count elements.
typedef struct {
    const float *data;
    Index rows, columns, row_stride, column_stride;
} Matrix;

typedef struct {
    Matrix matrix;
    float *panels;
} Pack;

// out = x·panels + bias + addend. Both extras may be NULL, and `addend` may be `out`.
typedef struct {
    Matrix x;
    const float *panels;
    Index units;
    const float *bias, *addend;
    float *out;
} Product;

// out[i] = a[i]·b[i], for small matrices that are each used once.
typedef struct {
    Matrix a, b;
    Index count, a_stride, b_stride;
    float *out;
} Products;

// The forward kernel fills `new_c` and `new_h`; the gradient's fills `dgates` and `dold_c`.
typedef struct {
    Index rows, units;
    const float *gates, *c, *dc, *dh;
    float forget_bias;
    float *new_c, *new_h, *dgates, *dold_c;
} Lstm;

// Each row's loss against a target of `on` for its label and `off` for every other class.
// With `to_gradient`, the logits become `scale` times the gradient of the losses.
typedef struct {
    Index rows, classes;
    float *logits, *losses;
    const int64_t *labels;
    float on, off, scale;
    bool to_gradient;
} CrossEntropy;

typedef struct {
    Index rows, classes, k;
    const float *logits;
    float *values;
    int32_t *indices;
} TopK;

// With u uniform in [0, 1): dropout gives (u >= offset) * x * scale, uniform u * scale + offset.
typedef struct {
    Index count;
    const float *x;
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

// out = a + scale * b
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
    float rate, scale, decay1, decay2, epsilon;
} Adam;

typedef struct {
    const char *name;
    Index panel_columns;
    void (*pack)(int threads, const Pack *);
    void (*multiply)(int threads, const Product *);
    void (*multiply_batches)(int threads, const Products *);
    void (*lstm)(int threads, const Lstm *);
    void (*lstm_gradient)(int threads, const Lstm *);
    void (*cross_entropy)(int threads, const CrossEntropy *);
    void (*log_softmax_top_k)(int threads, const TopK *);
    void (*dropout)(int threads, const Random *);
    void (*uniform)(int threads, const Random *);
    double (*sum_of_squares)(int threads, const float *x, Index count);
    void (*sum_rows)(int threads, const RowSum *);
    void (*add_scaled)(int threads, const ScaledSum *);
    void (*adam)(int threads, const Adam *);
} KernelTable;

extern const KernelTable avx512_kernels, avx2_kernels, portable_kernels;
