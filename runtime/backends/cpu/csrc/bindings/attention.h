// The methods of multi-head attention.
#pragma once
#include "method.h"

typedef struct {
    Rows q, k, v;
    Index queries, keys, depth, head_depth;
} Heads;

static Heads take_heads(Arguments *a, PyObject *const qkv[3], Index heads) {
    Matrix m[3];
    for (int i = 0; i < 3; i++)
        m[i] = take_rows(a, qkv[i]);
    const Index depth = m[0].columns;
    require(a, m[1].rows == m[2].rows && m[1].columns == depth && m[2].columns == depth,
            "the shapes of q, k and v differ");
    require(a, 0 < heads && heads <= depth && depth % heads == 0,
            "the heads do not divide the depth");
    require(a, !a->failed && depth / heads <= MAX_HEAD_DEPTH, "a head's depth is at most 4096");
    return (Heads){{m[0].data, m[0].row_stride},
                   {m[1].data, m[1].row_stride},
                   {m[2].data, m[2].row_stride},
                   m[0].rows,
                   m[1].rows,
                   depth,
                   a->failed ? 0 : depth / heads};
}

// Spans of `rows` rows. Those of rows that a kernel writes must cover each one once.
static const Span *take_spans(Arguments *a, PyObject *object, Index *count, Index rows,
                              bool are_written, Index *longest) {
    Array pairs = take_indices(a, object, *count == ANY_SIZE ? ANY_SIZE : 2 * *count, rows + 1);
    const Span *spans = pairs.data;
    Index end = 0;
    *count = pairs.size / 2;
    for (Index i = 0; i < *count; i++) {
        require(a, !are_written || spans[i].start == end, "the spans must follow each other");
        end = spans[i].start + spans[i].length;
        require(a, end <= rows, "a span ends after the last row");
        *longest = max_index(*longest, spans[i].length);
    }
    require(a, !are_written || end == rows, "the spans must follow each other");
    return spans;
}

static Scoring take_scoring(Arguments *a, float scale, PyObject *object, Index heads) {
    const Array bias = take_floats(a, object, ANY_SIZE, OPTIONAL);
    require(a, object == Py_None || (bias.last_axis % 2 && bias.size / bias.last_axis == heads),
            "the bias needs a row of odd length for each head");
    return (Scoring){scale, bias.data, bias.last_axis / 2};
}

// An array may hold the next of dq, dk and dv, or several side by side. Returns how many it took.
static int take_gradients(Arguments *a, PyObject *const *objects, Heads h, Attention *t) {
    ResultRows *const gradients[] = {&t->dq, &t->dk, &t->dv};
    Array array = {0};
    int taken = 0;
    for (Index i = 0, column = 0; i < 3 && !a->failed; i++, column += h.depth) {
        if (column == array.last_axis) {
            require(a, objects[taken] != NULL, "the gradient lacks a result");
            array = take_floats(a, objects[taken++], ANY_SIZE, WRITE), column = 0;
        }
        const Index size = size_product(a, i ? h.keys : h.queries, array.last_axis);
        require(a, array.size == size && column + h.depth <= array.last_axis,
                "a gradient does not fit");
        if (!a->failed)
            *gradients[i] = (ResultRows){(float *)array.data + column, array.last_axis};
    }
    return taken;
}

// Runs forward if `dout` is None, and then `outputs` holds the one result.
METHOD(attend) {
    PyObject *qkv[3], *query_spans, *key_spans, *bias, *dout, *outputs[4] = {NULL};
    float scale;
    Attention t = {.sequences = ANY_SIZE};
    unsigned long long key;
    int causal;
    PARSE("OOOOOnfOpfKOO|OOO", qkv, qkv + 1, qkv + 2, &query_spans, &key_spans, &t.heads, &scale,
          &bias, &causal, &t.dropout, &key, &dout, outputs, outputs + 1, outputs + 2, outputs + 3);
    const Heads h = take_heads(&a, qkv, t.heads);
    t.scoring = take_scoring(&a, scale, bias, t.heads);
    const Index size = size_product(&a, h.queries, h.depth);
    t.q = h.q, t.k = h.k, t.v = h.v, t.head_depth = h.head_depth, t.causal = causal, t.key = key;
    t.query_spans = take_spans(&a, query_spans, &t.sequences, h.queries, true, &t.max_queries);
    t.key_spans = take_spans(&a, key_spans, &t.sequences, h.keys, dout != Py_None, &t.max_keys);
    require(&a, t.max_keys <= MAX_KEYS, "attention takes at most 16384 keys");
    if (dout == Py_None) {
        t.out = (ResultRows){take_floats(&a, outputs[0], size, WRITE).data, h.depth};
        RUN_KERNEL(attend, t);
    } else {
        t.dout = take_floats(&a, dout, size, READ).data;
        PyObject *shares = outputs[take_gradients(&a, outputs, h, &t)];
        require(&a, bias == Py_None || shares, "the gradient lacks a result");
        if (bias != Py_None) { // It must start as zeros.
            const Index biases = size_product(&a, t.heads, 2 * t.scoring.reach + 1);
            t.dbias = take_floats(&a, shares, size_product(&a, t.sequences, biases), WRITE).data;
        }
        RUN_KERNEL(attend_gradient, t);
    }
    return finish(&a);
}

// With `has_spans`, `table` holds those.
METHOD(attend_cache) {
    PyObject *qkv[3], *table, *bias = Py_None, *out = NULL;
    Index heads;
    float scale;
    int has_spans;
    PARSE("nfpOOOO|O", &heads, &scale, &has_spans, qkv, qkv + 1, qkv + 2, &table, &bias);
    const Heads h = take_heads(&a, qkv, heads);
    CachedAttention t = {.queries = h.queries,
                         .heads = heads,
                         .head_depth = h.head_depth,
                         .q = h.q,
                         .k = h.k,
                         .v = h.v,
                         .scoring = take_scoring(&a, scale, bias, heads),
                         .sequences = ANY_SIZE};
    if (has_spans) {
        t.spans = take_spans(&a, table, &t.sequences, h.keys, false, &t.keys);
        require(&a, !t.queries || (t.sequences && t.queries % t.sequences == 0),
                "the spans do not fit");
    } else {
        const Array rows = take_indices_from(&a, table, ANY_SIZE, -1, h.keys);
        t.table = rows.data, t.keys = rows.last_axis;
        require(&a, rows.size == size_product(&a, t.queries, t.keys), "the table does not fit");
        t.sequences =
            rows.first_axis && t.queries % rows.first_axis == 0 ? rows.first_axis : t.queries;
    }
    require(&a, t.keys <= MAX_KEYS, "attention takes at most 16384 keys");
    t.out = new_like(&a, qkv[0], h.depth, NPY_FLOAT, &out);
    RUN_KERNEL(attend_cache, t);
    return finish_with(&a, out);
}
