// The methods that sum and copy rows, and update weights.
#pragma once
#include "method.h"

static bool has_contiguous_rows(Matrix m) {
    return m.column_stride == 1 || m.columns < 2 || !m.rows;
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
    const bool is_transposed = c.x.row_stride == 1 && indices == Py_None;
    require(&a, has_contiguous_rows(c.x) || is_transposed, "rows must be contiguous");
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
METHOD(interpolate) { return run_scaled(self, args, self->table->interpolate); }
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
