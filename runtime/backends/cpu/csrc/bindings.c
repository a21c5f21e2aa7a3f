// The methods of `Kernels`, as `native.pyi` declares them.
#include "bindings.h"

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
    return times(a, depth, a->failed ? 0 : round_up(units, self->table->panel_columns));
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
    PyObject *x, *panels, *bias, *addend, *out;
    Product p;
    PARSE("OOnOOO", &x, &panels, &p.units, &bias, &addend, &out);
    p.x = take_matrix(&a, x, NULL, NULL);
    p.panels = take_floats(&a, panels, panels_size(&a, self, p.x.columns, p.units), READ).data;
    p.bias = take_floats(&a, bias, p.units, OPTIONAL).data;
    p.addend = take_floats(&a, addend, times(&a, p.x.rows, p.units), OPTIONAL).data;
    p.out = take_floats(&a, out, times(&a, p.x.rows, p.units), WRITE).data;
    RUN_KERNEL(multiply, p);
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
    p.out = take_floats(&a, out, times(&a, times(&a, count, p.a.rows), p.b.columns), WRITE).data;
    RUN_KERNEL(multiply_batches, p);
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
    t.values = take_floats(&a, values, times(&a, t.rows, t.k), WRITE).data;
    t.indices = take_int32s(&a, indices, times(&a, t.rows, t.k), WRITE).data;
    RUN_KERNEL(log_softmax_top_k, t);
    return finish(&a);
}

METHOD(dropout) {
    PyObject *x, *out;
    unsigned long long key;
    float rate, scale;
    PARSE("OKffO", &x, &key, &rate, &scale, &out);
    Array input = take_floats(&a, x, ANY_SIZE, READ);
    Random r = {input.size, input.data, key,
                rate,       scale,      take_floats(&a, out, input.size, WRITE).data};
    RUN_KERNEL(dropout, r);
    return finish(&a);
}

METHOD(uniform) {
    PyObject *out;
    unsigned long long key;
    float low, width;
    PARSE("KffO", &key, &low, &width, &out);
    Array result = take_floats(&a, out, ANY_SIZE, WRITE);
    Random r = {result.size, NULL, key, low, width, result.data};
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

METHOD(add_scaled) {
    PyObject *left, *right, *out;
    ScaledSum s;
    PARSE("OOfO", &left, &right, &s.scale, &out);
    Array result = take_floats(&a, out, ANY_SIZE, WRITE);
    s.out = result.data;
    s.count = result.size;
    s.a = take_floats(&a, left, s.count, READ).data;
    s.b = take_floats(&a, right, s.count, READ).data;
    RUN_KERNEL(add_scaled, s);
    return finish(&a);
}

METHOD(add_rows) {
    PyObject *table_object, *indices_object, *rows_object;
    float scale;
    PARSE("OOOf", &table_object, &indices_object, &rows_object, &scale);
    Array table = take_floats(&a, table_object, ANY_SIZE, WRITE);
    Array indices = take_indices(&a, indices_object, ANY_SIZE, table.first_axis);
    Index columns = row_size(table);
    const float *rows = take_floats(&a, rows_object, times(&a, indices.size, columns), READ).data;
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
    PARSE("OOOOOfffff", &weights, &m, &v, &gradient, &indices_object, &step.rate, &step.scale,
          &step.decay1, &step.decay2, &step.epsilon);
    Array table = take_floats(&a, weights, ANY_SIZE, WRITE);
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
    step.gradient = take_floats(&a, gradient, times(&a, gradient_rows, step.columns), READ).data;
    RUN_KERNEL(adam, step);
    PyMem_Free(lists);
    return finish(&a);
}

#define ENTRY(name) {#name, (PyCFunction)name, METH_VARARGS, NULL}

PyMethodDef kernel_methods[] = {
    ENTRY(packed_size), ENTRY(pack),          ENTRY(multiply),       ENTRY(multiply_batches),
    ENTRY(lstm),        ENTRY(lstm_gradient), ENTRY(cross_entropy),  ENTRY(log_softmax_top_k),
    ENTRY(dropout),     ENTRY(uniform),       ENTRY(sum_of_squares), ENTRY(sum_rows),
    ENTRY(add_scaled),  ENTRY(add_rows),      ENTRY(adam),           {0},
};
