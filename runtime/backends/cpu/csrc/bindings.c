// The methods of `Kernels`, as `native.pyi` declares them.
#include "bindings.h"

#include <string.h>

#define METHOD(name) static PyObject *name(Kernels *self, PyObject *args)

#define PARSE(...)                                                                                 \
    if (!PyArg_ParseTuple(args, __VA_ARGS__))                                                      \
        return NULL;                                                                               \
    Arguments a = {.count = 0}

// Runs a statement without the GIL, unless an argument was refused.
#define RUN(...)                                                                                   \
    if (!a.failed) {                                                                               \
        PyThreadState *state = PyEval_SaveThread();                                                \
        uint64_t mode = flush_denormals();                                                         \
        __VA_ARGS__;                                                                               \
        restore_float_mode(mode);                                                                  \
        PyEval_RestoreThread(state);                                                               \
    }

#define RUN_KERNEL(name, job) RUN(self->table->name(self->threads, &job))

static Index panels_size(Arguments *a, const Kernels *self, Index depth, Index units) {
    require(a, 0 <= units && units <= INT32_MAX, "a size is out of range");
    return size_product(a, depth, a->failed ? 0 : round_up(units, self->table->panel_columns));
}

static Index row_size(Array table) { return table.first_axis ? table.size / table.first_axis : 0; }
static Index row_count(Array rows) { return rows.last_axis ? rows.size / rows.last_axis : 0; }

METHOD(packed_size) {
    Index depth, units;
    PARSE("nn", &depth, &units);
    Index size = panels_size(&a, self, depth, units);
    return a.failed ? NULL : PyLong_FromSsize_t(size);
}

METHOD(pack) {
    PyObject *matrix, *panels;
    PARSE("OO", &matrix, &panels);
    Pack p = {.matrix = take_matrix(&a, matrix, NULL, NULL)};
    p.panels =
        take_floats(&a, panels, panels_size(&a, self, p.matrix.rows, p.matrix.columns), WRITE).data;
    RUN_KERNEL(pack, p);
    return finish(&a);
}

METHOD(multiply) {
    PyObject *x, *panels, *bias, *addend, *out, *row_scales, *statistics;
    Product p = {0};
    int format, relu;
    PARSE("iOOnOOpOOO", &format, &x, &panels, &p.units, &bias, &addend, &relu, &row_scales,
          &statistics, &out);
    require(&a, 0 <= format && format < FORMAT_COUNT, "the format is unknown");
    p.x = take_matrix(&a, x, NULL, NULL);
    p.panels = take_floats(&a, panels, panels_size(&a, self, p.x.columns, p.units), READ).data;
    p.bias = take_floats(&a, bias, p.units, OPTIONAL).data;
    p.addend = take_floats(&a, addend, size_product(&a, p.x.rows, p.units), OPTIONAL).data;
    p.relu = relu;
    if (format == INT8) {
        p.row_scales = take_floats(&a, row_scales, p.x.rows, READ).data;
        p.column_scales = take_floats(&a, statistics, size_product(&a, 2, p.units), READ).data;
        p.column_sums = a.failed ? NULL : p.column_scales + p.units;
    }
    p.out = take_floats(&a, out, size_product(&a, p.x.rows, p.units), WRITE).data;
    RUN_KERNEL(multiply[format], p);
    return finish(&a);
}

// Takes a contiguous matrix, which is the transpose of x if `by_columns`.
static void take_narrowing(Arguments *a, PyObject *x, PyObject *words, Format format,
                           Narrowing *n) {
    Array input = take_floats(a, x, ANY_SIZE, READ);
    Index outer = input.first_axis, inner = input.last_axis;
    require(a, size_product(a, outer, inner) == input.size, "a matrix has the wrong rank");
    n->x = n->by_columns ? (Matrix){input.data, inner, outer, 1, inner}
                         : (Matrix){input.data, outer, inner, inner, 1};
    // int8 comes in pairs of words.
    Index width = format == INT8 ? 2 * divide_up(n->x.columns, 8) : divide_up(n->x.columns, 2);
    n->words = take_floats(a, words, n->x.rows * width, WRITE).data;
}

METHOD(to_bfloat16) {
    PyObject *x, *words;
    int by_columns;
    PARSE("OpO", &x, &by_columns, &words);
    Narrowing n = {.by_columns = by_columns};
    take_narrowing(&a, x, words, BFLOAT16, &n);
    RUN_KERNEL(to_bfloat16, n);
    return finish(&a);
}

METHOD(to_int8) {
    PyObject *x, *words, *scales, *sums;
    PARSE("OOOO", &x, &words, &scales, &sums);
    Narrowing n = {.by_columns = false};
    take_narrowing(&a, x, words, INT8, &n);
    n.scales = take_floats(&a, scales, n.x.rows, WRITE).data;
    n.sums = take_floats(&a, sums, n.x.rows, WRITE | OPTIONAL).data;
    RUN_KERNEL(to_int8, n);
    return finish(&a);
}

METHOD(multiply_batches) {
    PyObject *left, *right, *out;
    PARSE("OOO", &left, &right, &out);
    Products p = {0};
    Index count = 0;
    p.a = take_matrix(&a, left, &p.count, &p.a_stride);
    p.b = take_matrix(&a, right, &count, &p.b_stride);
    require(&a, count == p.count && p.a.columns == p.b.rows, "the matrices' shapes do not match");
    p.out = take_floats(&a, out, size_product(&a, size_product(&a, count, p.a.rows), p.b.columns),
                        WRITE)
                .data;
    RUN_KERNEL(multiply_batches, p);
    return finish(&a);
}

static Rows take_rows(Arguments *a, PyObject *object, Index shape[3]) {
    Rows rows = {0};
    Matrix m = take_matrix(a, object, &shape[0], &rows.batch_stride);
    require(a, m.column_stride == 1 || m.columns < 2 || !m.rows || !shape[0],
            "rows must be contiguous");
    shape[1] = m.rows;
    shape[2] = m.columns;
    return (Rows){m.data, rows.batch_stride, m.row_stride};
}

// Takes q, k and v, and returns the number of q's elements. `stored` gets the shape of k.
static Index take_heads(Arguments *a, PyObject *const qkv[3], Attention *t, Index stored[3]) {
    Index q[3] = {0}, v[3] = {0};
    t->q = take_rows(a, qkv[0], q);
    t->k = take_rows(a, qkv[1], stored);
    t->v = take_rows(a, qkv[2], v);
    require(a, !memcmp(stored, v, sizeof v) && q[2] == v[2], "the shapes of q, k and v differ");
    require(a, t->heads > 0 && q[2] % t->heads == 0, "the heads do not divide the depth");
    t->batch = q[0];
    t->queries = q[1];
    t->head_depth = a->failed ? 0 : q[2] / t->heads;
    return size_product(a, size_product(a, q[0], q[1]), q[2]);
}

// Runs forward if `dout` is None, and then `outputs` holds the one result.
METHOD(attend) {
    PyObject *qkv[3], *lengths, *dout, *outputs[3] = {NULL};
    Attention t = {0};
    unsigned long long key;
    int causal;
    PARSE("OOOOnpfKOO|OO", qkv, qkv + 1, qkv + 2, &lengths, &t.heads, &causal, &t.dropout, &key,
          &dout, outputs, outputs + 1, outputs + 2);
    Index stored[3] = {0}, size = take_heads(&a, qkv, &t, stored);
    t.keys = stored[1];
    t.causal = causal;
    t.key = key;
    require(&a, stored[0] == t.batch, "the shapes of q, k and v differ");
    require(&a, t.keys <= MAX_KEYS, "attention takes at most 32768 keys");
    t.lengths = take_indices(&a, lengths, t.batch, t.keys + 1).data;
    if (dout == Py_None) {
        t.out = take_floats(&a, outputs[0], size, WRITE).data;
        RUN_KERNEL(attend, t);
    } else {
        require(&a, outputs[2] != NULL, "the gradient has three results");
        Index stored_size = size_product(&a, size_product(&a, stored[0], stored[1]), stored[2]);
        t.dout = take_floats(&a, dout, size, READ).data;
        t.dq = take_floats(&a, outputs[0], size, WRITE).data;
        t.dk = take_floats(&a, outputs[1], stored_size, WRITE).data;
        t.dv = take_floats(&a, outputs[2], stored_size, WRITE).data;
        RUN_KERNEL(attend_gradient, t);
    }
    return finish(&a);
}

METHOD(attend_by_table) {
    PyObject *qkv[3], *table, *out;
    Attention t = {0};
    PARSE("OOOOnO", qkv, qkv + 1, qkv + 2, &table, &t.heads, &out);
    Index stored[3] = {0}, size = take_heads(&a, qkv, &t, stored);
    Array rows = take_indices(&a, table, ANY_SIZE, stored[1]);
    t.table = rows.data;
    t.keys = rows.last_axis;
    t.k.batch_stride = t.v.batch_stride = 0;
    require(&a, stored[0] == 1 && rows.size == size_product(&a, t.batch, t.keys),
            "the table does not fit");
    require(&a, t.keys <= MAX_KEYS, "attention takes at most 32768 keys");
    t.out = take_floats(&a, out, size, WRITE).data;
    RUN_KERNEL(attend, t);
    return finish(&a);
}

// Takes what both directions read, and returns the size of x.
static Index take_layer_norm(Arguments *a, PyObject *x, PyObject *gamma, PyObject *out,
                             LayerNorm *l) {
    Array rows = take_floats(a, x, ANY_SIZE, READ);
    l->x = rows.data;
    l->rows = row_count(rows);
    l->depth = rows.last_axis;
    l->gamma = take_floats(a, gamma, l->depth, READ).data;
    l->out = take_floats(a, out, rows.size, WRITE).data;
    return rows.size;
}

METHOD(layer_norm) {
    PyObject *x, *gamma, *beta, *out;
    LayerNorm l = {0};
    PARSE("OOOfO", &x, &gamma, &beta, &l.epsilon, &out);
    take_layer_norm(&a, x, gamma, out, &l);
    l.beta = take_floats(&a, beta, l.depth, READ).data;
    RUN_KERNEL(layer_norm, l);
    return finish(&a);
}

METHOD(layer_norm_gradient) {
    PyObject *x, *gamma, *dy, *dx, *partials;
    LayerNorm l = {0};
    PARSE("OOOfOO", &x, &gamma, &dy, &l.epsilon, &dx, &partials);
    Index size = take_layer_norm(&a, x, gamma, dx, &l);
    l.dy = take_floats(&a, dy, size, READ).data;
    l.partials = take_floats(&a, partials, divide_up(l.rows, NORM_ROWS) * 2 * l.depth, WRITE).data;
    RUN_KERNEL(layer_norm_gradient, l);
    return finish(&a);
}

// Takes what both directions read, and returns the size of the cell state.
static Index take_lstm(Arguments *a, PyObject *gates, PyObject *c, Lstm *l) {
    Array state = take_floats(a, c, ANY_SIZE, READ);
    l->c = state.data;
    l->rows = row_count(state);
    l->units = state.last_axis;
    l->gates = take_floats(a, gates, 4 * state.size, READ).data;
    return state.size;
}

METHOD(lstm) {
    PyObject *gates, *c, *new_c, *new_h;
    Lstm l = {0};
    PARSE("OOfOO", &gates, &c, &l.forget_bias, &new_c, &new_h);
    Index size = take_lstm(&a, gates, c, &l);
    l.new_c = take_floats(&a, new_c, size, WRITE).data;
    l.new_h = take_floats(&a, new_h, size, WRITE).data;
    RUN_KERNEL(lstm, l);
    return finish(&a);
}

METHOD(lstm_gradient) {
    PyObject *gates, *c, *dc, *dh, *dgates, *dold_c;
    Lstm l = {0};
    PARSE("OOfOOOO", &gates, &c, &l.forget_bias, &dc, &dh, &dgates, &dold_c);
    Index size = take_lstm(&a, gates, c, &l);
    l.dc = take_floats(&a, dc, size, READ).data;
    l.dh = take_floats(&a, dh, size, READ).data;
    l.dgates = take_floats(&a, dgates, 4 * size, WRITE).data;
    l.dold_c = take_floats(&a, dold_c, size, WRITE).data;
    RUN_KERNEL(lstm_gradient, l);
    return finish(&a);
}

METHOD(cross_entropy) {
    PyObject *logits, *labels, *losses;
    CrossEntropy c;
    int to_gradient;
    PARSE("OOOffpf", &logits, &labels, &losses, &c.on, &c.off, &to_gradient, &c.scale);
    Array rows = take_floats(&a, logits, ANY_SIZE, WRITE);
    c.logits = rows.data;
    c.rows = row_count(rows);
    c.classes = rows.last_axis;
    c.to_gradient = to_gradient;
    c.labels = take_indices(&a, labels, c.rows, c.classes).data;
    c.losses = take_floats(&a, losses, c.rows, WRITE).data;
    RUN_KERNEL(cross_entropy, c);
    return finish(&a);
}

METHOD(log_softmax_top_k) {
    PyObject *logits, *values, *indices;
    TopK t;
    PARSE("OnOO", &logits, &t.k, &values, &indices);
    Array rows = take_floats(&a, logits, ANY_SIZE, READ);
    t.logits = rows.data;
    t.rows = row_count(rows);
    t.classes = rows.last_axis;
    require(&a, 1 <= t.k && t.k <= t.classes && t.classes <= INT32_MAX, "k is out of range");
    t.values = take_floats(&a, values, size_product(&a, t.rows, t.k), WRITE).data;
    t.indices = take_int32s(&a, indices, size_product(&a, t.rows, t.k), WRITE).data;
    RUN_KERNEL(log_softmax_top_k, t);
    return finish(&a);
}

METHOD(dropout) {
    PyObject *x, *addend, *out;
    unsigned long long key;
    int relu;
    Random r;
    PARSE("OOpKffO", &x, &addend, &relu, &key, &r.offset, &r.scale, &out);
    Array input = take_floats(&a, x, ANY_SIZE, READ);
    r.x = input.data;
    r.count = input.size;
    r.addend = take_floats(&a, addend, r.count, OPTIONAL).data;
    r.out = take_floats(&a, out, r.count, WRITE).data;
    r.relu = relu;
    r.key = key;
    RUN_KERNEL(dropout, r);
    return finish(&a);
}

METHOD(uniform) {
    PyObject *out;
    unsigned long long key;
    float low, width;
    PARSE("KffO", &key, &low, &width, &out);
    Array result = take_floats(&a, out, ANY_SIZE, WRITE);
    Random r = {
        .count = result.size, .key = key, .offset = low, .scale = width, .out = result.data};
    RUN_KERNEL(uniform, r);
    return finish(&a);
}

METHOD(sum_of_squares) {
    PyObject *x;
    PARSE("O", &x);
    Array input = take_floats(&a, x, ANY_SIZE, READ);
    double sum = 0;
    RUN(sum = self->table->sum_of_squares(self->threads, input.data, input.size));
    Py_XDECREF(finish(&a));
    return a.failed ? NULL : PyFloat_FromDouble(sum);
}

METHOD(sum_rows) {
    PyObject *x, *addend, *out;
    PARSE("OOO", &x, &addend, &out);
    Array rows = take_floats(&a, x, ANY_SIZE, READ);
    RowSum s = {.rows = row_count(rows), .columns = rows.last_axis, .x = rows.data};
    s.addend = take_floats(&a, addend, s.columns, OPTIONAL).data;
    s.out = take_floats(&a, out, s.columns, WRITE).data;
    RUN_KERNEL(sum_rows, s);
    return finish(&a);
}

static PyObject *run_scaled(Kernels *self, PyObject *args, void (*kernel)(int, const ScaledSum *)) {
    PyObject *left, *right, *out;
    ScaledSum s;
    PARSE("OOfO", &left, &right, &s.scale, &out);
    Array result = take_floats(&a, out, ANY_SIZE, WRITE);
    s.out = result.data;
    s.count = result.size;
    s.a = take_floats(&a, left, s.count, READ).data;
    s.b = take_floats(&a, right, s.count, READ).data;
    RUN(kernel(self->threads, &s));
    return finish(&a);
}

METHOD(add_scaled) { return run_scaled(self, args, self->table->add_scaled); }
METHOD(relu_gradient) { return run_scaled(self, args, self->table->relu_gradient); }

METHOD(add_rows) {
    PyObject *table_object, *indices_object, *rows_object;
    float scale;
    PARSE("OOOf", &table_object, &indices_object, &rows_object, &scale);
    Array table = take_floats(&a, table_object, ANY_SIZE, WRITE);
    Array indices = take_indices(&a, indices_object, ANY_SIZE, table.first_axis);
    Index columns = row_size(table);
    const float *rows =
        take_floats(&a, rows_object, size_product(&a, indices.size, columns), READ).data;
    // One row after another, since two of them may have the same index.
    RUN(for (Index i = 0; i < indices.size; i++) {
        float *row = (float *)table.data + ((const int64_t *)indices.data)[i] * columns;
        self->table->add_scaled(1, &(ScaledSum){columns, row, rows + i * columns, scale, row});
    });
    return finish(&a);
}

// Builds the lists that `Adam` describes, in one block for the caller to free.
static Index *list_rows(Arguments *a, Array indices, Adam *step) {
    Index *first = a->failed ? NULL : PyMem_New(Index, step->rows + indices.size);
    if (!first) {
        if (!a->failed)
            PyErr_NoMemory();
        a->failed = true;
        return NULL;
    }
    Index *next = first + step->rows;
    for (Index row = 0; row < step->rows; row++)
        first[row] = -1;
    for (Index i = indices.size - 1; i >= 0; i--) {
        int64_t row = ((const int64_t *)indices.data)[i];
        next[i] = first[row];
        first[row] = i;
    }
    step->first = first;
    step->next = next;
    return first;
}

METHOD(adam) {
    PyObject *weights, *m, *v, *gradient, *indices_object;
    Adam step = {0};
    int lazy;
    PARSE("OOOOOpfffff", &weights, &m, &v, &gradient, &indices_object, &lazy, &step.rate,
          &step.scale, &step.decay1, &step.decay2, &step.epsilon);
    Array table = take_floats(&a, weights, ANY_SIZE, WRITE);
    step.lazy = lazy;
    step.weights = table.data;
    step.rows = table.first_axis;
    step.columns = row_size(table);
    step.m = take_floats(&a, m, table.size, WRITE).data;
    step.v = take_floats(&a, v, table.size, WRITE).data;
    Index gradient_rows = step.rows, *lists = NULL;
    if (indices_object != Py_None) {
        Array indices = take_indices(&a, indices_object, ANY_SIZE, step.rows);
        gradient_rows = indices.size;
        lists = list_rows(&a, indices, &step);
    }
    step.gradient =
        take_floats(&a, gradient, size_product(&a, gradient_rows, step.columns), READ).data;
    RUN_KERNEL(adam, step);
    PyMem_Free(lists);
    return finish(&a);
}

#define ENTRY(name) {#name, (PyCFunction)name, METH_VARARGS, NULL}

PyMethodDef kernel_methods[] = {
    ENTRY(packed_size),
    ENTRY(pack),
    ENTRY(multiply),
    ENTRY(multiply_batches),
    ENTRY(to_bfloat16),
    ENTRY(to_int8),
    ENTRY(attend),
    ENTRY(attend_by_table),
    ENTRY(layer_norm),
    ENTRY(layer_norm_gradient),
    ENTRY(relu_gradient),
    ENTRY(lstm),
    ENTRY(lstm_gradient),
    ENTRY(cross_entropy),
    ENTRY(log_softmax_top_k),
    ENTRY(dropout),
    ENTRY(uniform),
    ENTRY(sum_of_squares),
    ENTRY(sum_rows),
    ENTRY(add_scaled),
    ENTRY(add_rows),
    ENTRY(adam),
    {0},
};
