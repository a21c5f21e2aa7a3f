// The methods of the other layers: norms, cells, activations, the softmax and dropout.
#pragma once
#include "method.h"

// Takes what both directions read, and returns the size of x.
static Index take_layer_norm(Arguments *a, PyObject *x, PyObject *gamma, PyObject **out,
                             LayerNorm *l) {
    Array rows = take_floats(a, x, ANY_SIZE, READ);
    l->x = rows.data;
    l->rows = row_count(rows);
    l->depth = rows.last_axis;
    l->gamma = take_floats(a, gamma, l->depth, READ).data;
    l->out = new_like(a, x, l->depth, NPY_FLOAT, out);
    return rows.size;
}

METHOD(layer_norm) {
    PyObject *x, *gamma, *beta = Py_None, *out = NULL;
    LayerNorm l = {0};
    PARSE("fOO|O", &l.epsilon, &x, &gamma, &beta);
    take_layer_norm(&a, x, gamma, &out, &l);
    l.beta = take_floats(&a, beta, l.depth, OPTIONAL).data;
    l.is_centered = beta != Py_None;
    RUN_KERNEL(layer_norm, l);
    return finish_with(&a, out);
}

METHOD(layer_norm_gradient) {
    PyObject *x, *gamma, *dy, *dx = NULL, *partials;
    LayerNorm l = {0};
    int is_centered;
    PARSE("OOOfpO", &x, &gamma, &dy, &l.epsilon, &is_centered, &partials);
    l.is_centered = is_centered;
    Index size = take_layer_norm(&a, x, gamma, &dx, &l);
    l.dy = take_floats(&a, dy, size, READ).data;
    l.partials =
        take_floats(&a, partials, divide_up(l.rows, BLOCK_OF_ROWS) * 2 * l.depth, WRITE).data;
    RUN_KERNEL(layer_norm_gradient, l);
    return finish_with(&a, dx);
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

METHOD(pointwise) {
    const char *name;
    PyObject *operands[MAX_OPERANDS], *results[MAX_RESULTS] = {NULL};
    PARSE("sO|OOO", &name, operands, operands + 1, operands + 2, operands + 3);
    Pointwise p = {0};
    while (p.function < FUNCTION_COUNT && strcmp(FUNCTIONS[p.function].name, name))
        p.function++;
    if (p.function == FUNCTION_COUNT || PyTuple_Size(args) != 1 + FUNCTIONS[p.function].operands)
        return PyErr_Format(PyExc_ValueError, "no function %s takes so many arrays", name);
    for (int i = 0; i < FUNCTIONS[p.function].operands; i++) {
        const Matrix x = take_rows(&a, operands[i]);
        require(&a, !i || (x.rows == p.rows && x.columns == p.columns), "the shapes differ");
        p.rows = x.rows, p.columns = x.columns, p.operands[i] = (Rows){x.data, x.row_stride};
    }
    for (int i = 0; i < FUNCTIONS[p.function].results; i++)
        p.results[i] = new_like(&a, operands[0], p.columns, NPY_FLOAT, &results[i]);
    RUN_KERNEL(pointwise, p);
    return finish_with_all(&a, results, FUNCTIONS[p.function].results);
}

METHOD(cross_entropy) {
    PyObject *logits, *labels, *losses, *partials = Py_None;
    CrossEntropy c = {0};
    int to_gradient;
    PARSE("OOOffpf|Of", &logits, &labels, &losses, &c.on, &c.off, &to_gradient, &c.scale, &partials,
          &c.consistency);
    Array rows = take_floats(&a, logits, ANY_SIZE, WRITE);
    c.logits = rows.data;
    c.rows = row_count(rows);
    c.classes = rows.last_axis;
    c.to_gradient = to_gradient;
    c.labels = take_indices(&a, labels, c.rows, c.classes).data;
    c.losses = take_floats(&a, losses, c.rows, WRITE).data;
    Index sums = divide_up(c.rows, BLOCK_OF_ROWS) * c.classes;
    c.partials = take_floats(&a, partials, sums, WRITE | OPTIONAL).data;
    require(&a, !c.consistency || (c.to_gradient && c.partials && c.rows % 2 == 0),
            "twins need gradients and partial sums");
    RUN_KERNEL(cross_entropy, c);
    return finish(&a);
}

METHOD(log_softmax_top_k) {
    PyObject *logits, *results[2] = {NULL};
    TopK t;
    PARSE("On", &logits, &t.k);
    Array rows = take_floats(&a, logits, ANY_SIZE, READ);
    t.logits = rows.data;
    t.rows = row_count(rows);
    t.classes = rows.last_axis;
    require(&a, t.k >= 1, "k must be positive");
    require(&a, 1 <= t.classes && t.classes <= INT32_MAX, "the number of classes is out of range");
    t.k = min_index(t.k, t.classes);
    t.values = new_like(&a, logits, t.k, NPY_FLOAT, &results[0]);
    t.indices = new_like(&a, logits, t.k, NPY_INT32, &results[1]);
    RUN_KERNEL(log_softmax_top_k, t);
    return finish_with_all(&a, results, 2);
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
