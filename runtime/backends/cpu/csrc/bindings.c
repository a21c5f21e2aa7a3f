// The methods of `Kernels`, as `native.pyi` declares them.
#include "bindings.h"

#include <string.h>

#define METHOD(name) static PyObject *name(Kernels *self, PyObject *args)

#define PARSE(...)                                                                                 \
    if (!PyArg_ParseTuple(args, __VA_ARGS__))                                                      \
        return NULL;                                                                               \
    Arguments a;                                                                                   \
    a.count = a.failed = 0

// Runs a statement without the GIL, unless an argument was refused.
#define RUN(...)                                                                                   \
    if (!a.failed && (a.failed = !thread_scratch()))                                               \
        PyErr_NoMemory();                                                                          \
    if (!a.failed) {                                                                               \
        PyThreadState *state = PyEval_SaveThread();                                                \
        uint64_t mode = flush_denormals();                                                         \
        __VA_ARGS__;                                                                               \
        restore_float_mode(mode);                                                                  \
        PyEval_RestoreThread(state);                                                               \
    }

#define RUN_KERNEL(name, job) RUN(self->table->name(self->threads, &job))

static Index panels_size(Arguments *a, const Kernels *self, int format, Index depth, Index units) {
    require(a, 0 <= format && format < FORMAT_COUNT, "the format is unknown");
    require(a, 0 <= units && units <= INT32_MAX && depth <= INT32_MAX, "a size is out of range");
    return a->failed ? 0
                     : size_product(a, depth_in_words(depth, format),
                                    round_up(units, self->table->panel_columns));
}

static Index row_size(Array table) { return table.first_axis ? table.size / table.first_axis : 0; }
static Index row_count(Array rows) { return rows.last_axis ? rows.size / rows.last_axis : 0; }
static bool has_contiguous_rows(Matrix m) {
    return m.column_stride == 1 || m.columns < 2 || !m.rows;
}

METHOD(packed_size) {
    Index depth, units;
    int format;
    PARSE("inn", &format, &depth, &units);
    Index size = panels_size(&a, self, format, depth, units);
    return a.failed ? NULL : PyLong_FromSsize_t(size);
}

METHOD(pack) {
    PyObject *matrix, *panels;
    int format;
    PARSE("iOO", &format, &matrix, &panels);
    Pack p = {.format = format, .matrix = take_matrix(&a, matrix, NULL, NULL)};
    Index size = panels_size(&a, self, format, p.matrix.rows, p.matrix.columns);
    p.panels = take_floats(&a, panels, size, WRITE).data;
    RUN_KERNEL(pack, p);
    return finish(&a);
}

static Index int8_words(Arguments *a, Index depth) {
    require(a, depth <= MAX_INT8_DEPTH, "int8 takes a depth of at most 262144");
    return 2 * divide_up(depth, ROTATION); // The words come in pairs.
}

// The fields of `packed.Layout`.
typedef struct {
    int format;
    Index depth, words, units;
    const float *panels, *statistics, *channel_scales;
} Packed;

static Packed take_packed(Arguments *a, const Kernels *self, PyObject *object) {
    Packed w = {0};
    PyObject *panels, *statistics, *channel_scales;
    require(a, PyTuple_Check(object), "a packed matrix is a tuple");
    if (a->failed || (a->failed = !PyArg_ParseTuple(object, "innOOO", &w.format, &w.depth, &w.units,
                                                    &panels, &statistics, &channel_scales)))
        return (Packed){0};
    w.words = w.format == INT8 ? int8_words(a, w.depth) : w.depth;
    w.panels = take_floats(a, panels, panels_size(a, self, w.format, w.words, w.units), READ).data;
    if (w.format == INT8) {
        w.statistics = take_floats(a, statistics, size_product(a, 2, w.units), READ).data;
        w.channel_scales = take_floats(a, channel_scales, w.depth, READ).data;
    }
    return a->failed ? (Packed){0} : w;
}

METHOD(unpack_columns) {
    PyObject *packed, *indices, *out;
    PARSE("OOO", &packed, &indices, &out);
    const Packed w = take_packed(&a, self, packed);
    const Array chosen = take_indices(&a, indices, ANY_SIZE, w.units);
    require(&a, w.format != BFLOAT16, "bfloat16 cannot be unpacked");
    Unpack u = {w.panels,
                w.statistics,
                w.channel_scales,
                w.depth,
                w.words,
                w.units,
                chosen.size,
                chosen.data,
                take_floats(&a, out, size_product(&a, chosen.size, w.depth), WRITE).data};
    RUN_KERNEL(unpack_columns, u);
    return finish(&a);
}

// Makes room for the rows of x in int8.
static Quantization plan_quantization(Arguments *a, Matrix x, const float *channel_scales) {
    const Index size = size_product(a, x.rows, int8_words(a, x.columns));
    float *words = new_floats(a, size + x.rows);
    return (Quantization){x, channel_scales, words, words ? words + size : NULL, NULL};
}

// Takes (has_bias, has_addend, relu, out, x, packed), and then the bias and the addend, if it has
// them.
METHOD(multiply) {
    PyObject *out, *x, *packed, *extras[2] = {Py_None, Py_None};
    int has_bias, has_addend, relu;
    PARSE("pppOOO|OO", &has_bias, &has_addend, &relu, &out, &x, &packed, extras, extras + 1);
    const Packed w = take_packed(&a, self, packed);
    const bool is_matrix = PyArray_Check(x) && PyArray_NDIM((PyArrayObject *)x) == 2;
    Gemm p = {.format = w.format, .panels = w.panels, .units = w.units, .relu = relu};
    p.x = is_matrix && w.format != INT8 ? take_matrix(&a, x, NULL, NULL) : take_rows(&a, x);
    if (!a.failed && (a.failed = p.x.columns != w.depth))
        PyErr_Format(PyExc_ValueError, "cannot multiply shapes (%zd, %zd) and (%zd, %zd)", p.x.rows,
                     p.x.columns, w.depth, w.units);
    const Index size = size_product(&a, p.x.rows, p.units);
    p.bias = has_bias ? take_floats(&a, extras[0], p.units, READ).data : NULL;
    p.addend = has_addend ? take_floats(&a, extras[has_bias], size, READ).data : NULL;
    p.out = out == Py_None ? new_like(&a, x, p.units, NPY_FLOAT, &out)
                           : take_floats(&a, out, size, WRITE).data;
    Quantization q = {0};
    if (w.format == INT8) {
        q = plan_quantization(&a, p.x, w.channel_scales);
        p.x = (Matrix){q.words, p.x.rows, w.words, w.words, 1};
        p.row_scales = q.scales, p.column_scales = w.statistics,
        p.column_sums = w.statistics + w.units;
    }
    RUN({
        if (q.words)
            self->table->to_int8(self->threads, &q);
        self->table->multiply[w.format](self->threads, &p);
    });
    return finish_with(&a, out);
}

METHOD(to_int8) {
    PyObject *x, *multipliers, *words, *scales, *sums;
    PARSE("OOOOO", &x, &multipliers, &words, &scales, &sums);
    Array input = take_floats(&a, x, ANY_SIZE, READ);
    const Index rows = input.first_axis, depth = input.last_axis;
    require(&a, size_product(&a, rows, depth) == input.size, "a matrix has the wrong rank");
    Quantization q = {.x = {input.data, rows, depth, depth, 1}};
    q.multipliers = take_floats(&a, multipliers, depth, READ).data;
    q.words = take_floats(&a, words, size_product(&a, rows, int8_words(&a, depth)), WRITE).data;
    q.scales = take_floats(&a, scales, rows, WRITE).data;
    q.sums = take_floats(&a, sums, rows, WRITE | OPTIONAL).data;
    RUN_KERNEL(to_int8, q);
    return finish(&a);
}

// The matrix is of floats, or is the tuple (words, statistics, channel scales) of one in int8.
METHOD(multiply_gathered) {
    PyObject *x, *matrix, *bias, *ids, *statistics = NULL, *channel_scales = NULL, *out = NULL;
    PARSE("OOOO", &x, &matrix, &bias, &ids);
    if (PyTuple_Check(matrix) &&
        !PyArg_ParseTuple(matrix, "OOO", &matrix, &statistics, &channel_scales))
        return NULL;
    const Array input = take_floats(&a, x, ANY_SIZE, READ),
                lists = take_int32s(&a, ids, ANY_SIZE, READ);
    const Array biases = take_floats(&a, bias, ANY_SIZE, READ);
    const Index units = biases.size, rows = row_count(input), depth = input.last_axis;
    GatheredGemm p = {.groups = lists.first_axis,
                      .count = lists.last_axis,
                      .words = depth,
                      .x = input.data,
                      .bias = biases.data,
                      .ids = lists.data};
    require(&a,
            depth && p.groups == input.first_axis &&
                size_product(&a, p.groups, p.count) == lists.size &&
                (!p.groups || rows % p.groups == 0),
            "each group of rows needs one list of ids");
    p.rows = p.groups ? rows / p.groups : 0;
    for (Index i = 0; i < lists.size && !a.failed; i++)
        if ((a.failed = p.ids[i] >= units))
            PyErr_Format(PyExc_IndexError, "index %d is not in [0, %zd)", (int)p.ids[i], units);
    Quantization q = {0};
    if (statistics) {
        require(&a, depth <= 1 << 15, "a shortlist in int8 takes a depth of at most 32768");
        q = plan_quantization(&a, (Matrix){p.x, rows, depth, depth, 1},
                              take_floats(&a, channel_scales, depth, READ).data);
        p.x = q.words, p.row_scales = q.scales, p.words = int8_words(&a, depth);
        p.scales = take_floats(&a, statistics, size_product(&a, 2, units), READ).data;
        p.sums = a.failed ? NULL : p.scales + units;
    }
    p.matrix = take_floats(&a, matrix, size_product(&a, units, p.words), READ).data;
    p.out = new_like(&a, x, p.count, NPY_FLOAT, &out);
    RUN({
        if (q.words)
            self->table->to_int8(self->threads, &q);
        self->table->multiply_gathered(self->threads, &p);
    });
    return finish_with(&a, out);
}

METHOD(multiply_batches) {
    PyObject *left, *right, *out;
    PARSE("OOO", &left, &right, &out);
    BatchedGemm p = {0};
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
        t.out = take_floats(&a, outputs[0], size, WRITE).data;
        RUN_KERNEL(attend, t);
    } else {
        require(&a, outputs[bias == Py_None ? 2 : 3] != NULL, "the gradient lacks a result");
        t.dout = take_floats(&a, dout, size, READ).data;
        t.dq = take_floats(&a, outputs[0], size, WRITE).data;
        t.dk = take_floats(&a, outputs[1], size_product(&a, h.keys, h.depth), WRITE).data;
        t.dv = take_floats(&a, outputs[2], size_product(&a, h.keys, h.depth), WRITE).data;
        if (bias != Py_None) { // It must start as zeros.
            const Index biases = size_product(&a, t.heads, 2 * t.scoring.reach + 1);
            t.dbias =
                take_floats(&a, outputs[3], size_product(&a, t.sequences, biases), WRITE).data;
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
    }
    require(&a, t.keys <= MAX_KEYS, "attention takes at most 16384 keys");
    t.out = new_like(&a, qkv[0], h.depth, NPY_FLOAT, &out);
    RUN_KERNEL(attend_cache, t);
    return finish_with(&a, out);
}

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

// Returns a new tuple of the results, or the only one.
static PyObject *finish_with_all(Arguments *a, PyObject *const *results, int count) {
    if (a->failed || count == 1)
        return finish_with(a, results[0]);
    PyObject *all = PyTuple_New(count);
    for (int i = 0; all && i < count; i++)
        PyTuple_SetItem(all, i, Py_NewRef(results[i]));
    Py_DECREF(finish(a));
    return all;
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

// Fills the columns of `out` from `column` on.
METHOD(copy_rows) {
    PyObject *x, *indices, *out;
    Index column;
    PARSE("OOOn", &x, &indices, &out, &column);
    RowCopy c = {.x = take_matrix(&a, x, NULL, NULL)};
    Array target = take_floats(&a, out, ANY_SIZE, WRITE);
    c.rows = row_count(target);
    c.out_stride = target.last_axis;
    require(&a, has_contiguous_rows(c.x), "rows must be contiguous");
    require(&a, 0 <= column && column <= c.out_stride - c.x.columns, "the rows do not fit");
    if (indices == Py_None)
        require(&a, c.rows == c.x.rows || !c.out_stride, "the numbers of rows differ");
    else if (c.out_stride)
        c.indices = take_indices(&a, indices, c.rows, c.x.rows).data;
    c.out = a.failed ? NULL : (float *)target.data + column;
    RUN_KERNEL(copy_rows, c);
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
    ENTRY(packed_size),      ENTRY(pack),
    ENTRY(multiply),         ENTRY(multiply_gathered),
    ENTRY(multiply_batches), ENTRY(to_int8),
    ENTRY(attend),           ENTRY(attend_cache),
    ENTRY(layer_norm),       ENTRY(layer_norm_gradient),
    ENTRY(relu_gradient),    ENTRY(lstm),
    ENTRY(lstm_gradient),    ENTRY(pointwise),
    ENTRY(cross_entropy),    ENTRY(log_softmax_top_k),
    ENTRY(dropout),          ENTRY(uniform),
    ENTRY(sum_of_squares),   ENTRY(sum_rows),
    ENTRY(copy_rows),        ENTRY(add_scaled),
    ENTRY(add_rows),         ENTRY(adam),
    ENTRY(unpack_columns),   {0},
};
