// The methods that pack, quantize and multiply matrices.
#pragma once
#include "../outer_sum.h"
#include "method.h"

static Index panels_size(Arguments *a, const Kernels *self, int format, Index depth, Index units) {
    require(a, 0 <= format && format < FORMAT_COUNT, "the format is unknown");
    require(a, 0 <= units && units <= INT32_MAX && depth <= INT32_MAX, "a size is out of range");
    return a->failed ? 0
                     : size_product(a, depth_in_words(depth, format),
                                    round_up(units, self->table->panel_columns));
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
    return round_up(divide_up(depth, 4), SEGMENT_WORDS);
}

// The fields of `packed.Layout`.
typedef struct {
    int format;
    Index depth, words, units;
    const float *panels, *scales, *channels;
    int is_rectified;
} Packed;

static Packed take_packed(Arguments *a, const Kernels *self, PyObject *object) {
    Packed w = {0};
    PyObject *panels, *scales, *channels;
    require(a, PyTuple_Check(object), "a packed matrix is a tuple");
    if (a->failed ||
        (a->failed = !PyArg_ParseTuple(object, "innOOOp", &w.format, &w.depth, &w.units, &panels,
                                       &scales, &channels, &w.is_rectified)))
        return (Packed){0};
    w.words = w.format == INT8 ? int8_words(a, w.depth) : w.depth;
    w.panels = take_floats(a, panels, panels_size(a, self, w.format, w.words, w.units), READ).data;
    if (w.format == INT8) {
        w.scales = take_floats(a, scales, w.units, READ).data;
        w.channels = take_floats(a, channels, 2 * w.depth, READ).data;
    }
    return a->failed ? (Packed){0} : w;
}

METHOD(unpack_columns) {
    PyObject *packed, *indices, *out;
    PARSE("OOO", &packed, &indices, &out);
    const Packed w = take_packed(&a, self, packed);
    const Array chosen = take_indices(&a, indices, ANY_SIZE, w.units);
    require(&a, w.format != BFLOAT16 && !w.is_rectified, "this form cannot be unpacked");
    Unpack u = {w.panels,
                w.scales,
                w.channels,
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
static Quantization plan_quantization(Arguments *a, Matrix x, const float *channels) {
    const Index size = size_product(a, x.rows, int8_words(a, x.columns));
    float *words = new_floats(a, size + 2 * x.rows + size / SEGMENT_WORDS);
    return words ? (Quantization){x,
                                  channels,
                                  .words = words,
                                  .scales = words + size,
                                  .shifts = words + size + x.rows,
                                  .sums = (SegmentSums *)(words + size + 2 * x.rows)}
                 : (Quantization){0};
}

// A step of a large model reads more weights than the caches hold. They would evict the KV cache
// and the interpreter, for nothing. This goes by how much has been read since the matrix was last
// used. The GIL guards its state, and a collision in the table costs only speed.
static bool is_streamed(const Packed *w) {
    enum { PLACES = 1021 };
    static uint64_t bytes_read, last_uses[PLACES];
    uint64_t *last_use = &last_uses[(uintptr_t)w->panels % PLACES], since = bytes_read - *last_use;
    *last_use = bytes_read;
    bytes_read += depth_in_words(w->words, w->format) * w->units * sizeof(float);
    return victim_cache_bytes && since > 2 * (uint64_t)victim_cache_bytes;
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
    p.is_streamed = is_streamed(&w);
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
        q = plan_quantization(&a, p.x, w.channels);
        p.x = (Matrix){q.words, p.x.rows, w.words, w.words, 1};
        p.row_scales = q.scales, p.row_shifts = q.shifts, p.column_scales = w.scales;
        p.row_sums = q.sums;
        p.is_rectified = q.is_rectified = w.is_rectified;
    }
    RUN({
        if (q.words)
            self->table->to_int8(self->threads, &q);
        self->table->multiply[w.format](self->threads, &p);
    });
    return finish_with(&a, out);
}

METHOD(split_outer_sum) {
    PyObject *left, *right, *out;
    PARSE("OOO", &left, &right, &out);
    const Array x = take_floats(&a, left, ANY_SIZE, READ);
    const Index rows = row_count(x), m = x.last_axis;
    const Array y = take_floats(&a, right, ANY_SIZE, READ);
    const Index n = y.last_axis, size = size_product(&a, m, n);
    require(&a, rows == row_count(y), "the numbers of rows differ");
    require(&a, n <= MAX_SPLIT_RESULT_COLUMNS, "the result is too wide to split");
    OuterSum s = {.table = self->table, .a = {x.data, rows, m, m, 1}, .b = {y.data, rows, n, n, 1}};
    s.out = take_floats(&a, out, size, WRITE).data;
    s.partials = new_floats(&a, size_product(&a, OUTER_SUM_SPLITS, size));
    RUN(outer_sum(self->threads, &s));
    return finish(&a);
}

METHOD(to_int8) {
    PyObject *x, *channels, *words, *scales;
    int are_weights, is_rectified;
    PARSE("ppOOOO", &are_weights, &is_rectified, &x, &channels, &words, &scales);
    Array input = take_floats(&a, x, ANY_SIZE, READ);
    const Index rows = input.first_axis, depth = input.last_axis;
    require(&a, size_product(&a, rows, depth) == input.size, "a matrix has the wrong rank");
    Quantization q = {.x = {input.data, rows, depth, depth, 1},
                      .are_weights = are_weights,
                      .is_rectified = is_rectified};
    q.channels = take_floats(&a, channels, 2 * depth, READ).data;
    q.words = take_floats(&a, words, size_product(&a, rows, int8_words(&a, depth)), WRITE).data;
    q.scales = take_floats(&a, scales, rows, WRITE).data;
    RUN_KERNEL(to_int8, q);
    return finish(&a);
}

// The matrix is of floats, or is the tuple (words, scales, channels) of one in int8.
METHOD(multiply_gathered) {
    PyObject *x, *matrix, *bias, *ids, *scales = NULL, *channels = NULL, *out = NULL;
    PARSE("OOOO", &x, &matrix, &bias, &ids);
    if (PyTuple_Check(matrix) && !PyArg_ParseTuple(matrix, "OOO", &matrix, &scales, &channels))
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
    if (scales) {
        require(&a, depth <= 1 << 15, "a shortlist in int8 takes a depth of at most 32768");
        q = plan_quantization(&a, (Matrix){p.x, rows, depth, depth, 1},
                              take_floats(&a, channels, 2 * depth, READ).data);
        p.x = q.words, p.row_scales = q.scales, p.row_shifts = q.shifts,
        p.words = int8_words(&a, depth);
        p.scales = take_floats(&a, scales, units, READ).data;
        p.row_sums = q.sums;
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
