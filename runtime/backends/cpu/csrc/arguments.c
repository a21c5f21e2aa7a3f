// The checks that keep every kernel inside its buffers.
#include "arguments.h"

#include "memory.h"

#include <string.h>

void require(Arguments *a, bool condition, const char *complaint) {
    if (!condition && !a->failed) {
        PyErr_SetString(PyExc_ValueError, complaint);
        a->failed = true;
    }
}

Index size_product(Arguments *a, Index x, Index y) {
    Index product;
    require(a, !__builtin_mul_overflow(x, y, &product) && x >= 0 && y >= 0,
            "a size is out of range");
    return a->failed ? 0 : product;
}

// `bytes` is the size of a signed integer, or 0 for float32.
static bool take(Arguments *a, PyObject *object, Index bytes, View *view) {
    require(a,
            !a->failed && view_of(object, view) &&
                (bytes ? holds_integers(view, bytes) : view->type == NPY_FLOAT),
            "an array has the wrong type");
    require(a, !a->failed && view->flags & NPY_ARRAY_ALIGNED,
            "an array's elements are not aligned");
    return !a->failed;
}

static PyObject *new_owned(Arguments *a, int rank, const npy_intp *shape, int type) {
    require(a, a->count < MAX_OWNED, "a kernel makes more arrays than MAX_OWNED");
    PyObject *array = a->failed ? NULL : new_array(rank, shape, type);
    if (!(a->failed = !array))
        a->owned[a->count++] = array;
    return array;
}

void *new_like(Arguments *a, PyObject *like, Index last_axis, int type, PyObject **result) {
    View x;
    npy_intp shape[NPY_MAXDIMS];
    require(a, !a->failed && view_of(like, &x) && x.rank, "an array has the wrong rank");
    if (a->failed)
        return NULL;
    memcpy(shape, x.shape, x.rank * sizeof *shape);
    shape[x.rank - 1] = last_axis;
    *result = new_owned(a, x.rank, shape, type);
    return *result ? PyArray_DATA((PyArrayObject *)*result) : NULL;
}

float *new_floats(Arguments *a, Index size) {
    PyObject *array = new_owned(a, 1, (npy_intp[]){size}, NPY_FLOAT);
    return array ? PyArray_DATA((PyArrayObject *)array) : NULL;
}

static void make_contiguous(Arguments *a, PyObject *object, View *x) {
    if (x->flags & NPY_ARRAY_C_CONTIGUOUS)
        return;
    PyObject *copy = new_owned(a, x->rank, x->shape, x->type);
    if (copy && !(a->failed = PyArray_CopyInto((PyArrayObject *)copy, (PyArrayObject *)object) < 0))
        view_of(copy, x);
}

static Array take_array(Arguments *a, PyObject *object, Index size, int access, Index bytes) {
    View x;
    if ((access & OPTIONAL && object == Py_None) || !take(a, object, bytes, &x))
        return (Array){0};
    if (!(access & WRITE))
        make_contiguous(a, object, &x);
    require(a, x.flags & NPY_ARRAY_C_CONTIGUOUS, "an array is not C-contiguous");
    require(a, !(access & WRITE) || x.flags & NPY_ARRAY_WRITEABLE, "an array is read-only");
    if (!a->failed && (a->failed = size != ANY_SIZE && x.size != size))
        PyErr_Format(PyExc_ValueError, "an array has %zd elements where %zd are needed", x.size,
                     size);
    if (a->failed)
        return (Array){0};
    return (Array){x.data, x.size, x.rank ? x.shape[0] : 1, x.rank ? x.shape[x.rank - 1] : 1};
}

Array take_floats(Arguments *a, PyObject *object, Index size, int access) {
    return take_array(a, object, size, access, 0);
}

Array take_int32s(Arguments *a, PyObject *object, Index size, int access) {
    return take_array(a, object, size, access, sizeof(int32_t));
}

Array take_indices(Arguments *a, PyObject *object, Index size, Index limit) {
    return take_indices_from(a, object, size, 0, limit);
}

Array take_indices_from(Arguments *a, PyObject *object, Index size, Index lowest, Index limit) {
    View x;
    const bool is_narrow = view_of(object, &x) && holds_integers(&x, sizeof(int32_t));
    Array indices =
        take_array(a, object, size, READ, is_narrow ? sizeof(int32_t) : sizeof(int64_t));
    PyObject *wide = is_narrow ? new_owned(a, 1, (npy_intp[]){indices.size}, NPY_INT64) : NULL;
    if (wide) {
        const int32_t *narrow = indices.data;
        indices.data = PyArray_DATA((PyArrayObject *)wide);
        for (Index i = 0; i < indices.size; i++)
            ((int64_t *)indices.data)[i] = narrow[i];
    }
    for (Index i = 0; i < indices.size && !a->failed; i++) {
        int64_t index = ((const int64_t *)indices.data)[i];
        if ((a->failed = index < lowest || index >= limit))
            PyErr_Format(PyExc_IndexError, "index %lld is not in [0, %zd)", (long long)index,
                         limit);
    }
    return a->failed ? (Array){0} : indices;
}

Matrix take_matrix(Arguments *a, PyObject *object, Index *count, Index *stride) {
    const int first = count ? 1 : 0;
    const Index bytes = sizeof(float);
    View x;
    if (take(a, object, 0, &x))
        require(a, x.rank == first + 2, "a matrix has the wrong rank");
    if (a->failed)
        return (Matrix){0};
    if (count) {
        *count = x.shape[0];
        *stride = x.strides[0] / bytes;
    }
    const npy_intp *shape = x.shape + first, *strides = x.strides + first;
    if (x.flags & NPY_ARRAY_C_CONTIGUOUS) // An axis of size 1 may have any stride.
        return (Matrix){(float *)x.data, shape[0], shape[1], shape[1], 1};
    return (Matrix){(float *)x.data, shape[0], shape[1], strides[0] / bytes, strides[1] / bytes};
}

// The bytes from each row to the next, or -1 if the rows are not contiguous and evenly spaced.
static Index row_spacing(const View *x) {
    const int last = x->rank - 1;
    if (x->flags & NPY_ARRAY_C_CONTIGUOUS)
        return x->shape[last] * x->item_bytes;
    Index spacing = -1, rows = 1;
    for (int axis = last - 1; axis >= 0; rows *= x->shape[axis--]) {
        if (x->shape[axis] > 1 && rows == 1)
            spacing = x->strides[axis];
        else if (x->shape[axis] > 1 && x->strides[axis] != rows * spacing)
            return -1;
    }
    return x->strides[last] == x->item_bytes ? spacing : -1;
}

Matrix take_rows(Arguments *a, PyObject *object) {
    View x;
    if (take(a, object, 0, &x))
        require(a, x.rank, "an array has the wrong rank");
    if (!a->failed && row_spacing(&x) < 0)
        make_contiguous(a, object, &x);
    if (a->failed)
        return (Matrix){0};
    Index rows = 1;
    for (int axis = 0; axis < x.rank - 1; axis++)
        rows *= x.shape[axis];
    return (Matrix){(float *)x.data, rows, x.shape[x.rank - 1], row_spacing(&x) / x.item_bytes, 1};
}

PyObject *finish_with(Arguments *a, PyObject *result) {
    result = a->failed ? NULL : Py_NewRef(result);
    while (a->count)
        Py_DECREF(a->owned[--a->count]);
    return result;
}

PyObject *finish(Arguments *a) { return finish_with(a, Py_None); }
