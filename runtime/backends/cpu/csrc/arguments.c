// The checks that keep every kernel inside its buffers.
#include "arguments.h"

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

static Array take_array(Arguments *a, PyObject *object, Index size, int access, Index bytes) {
    View x;
    if ((access & OPTIONAL && object == Py_None) || !take(a, object, bytes, &x))
        return (Array){0};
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
    Array indices = take_array(a, object, size, READ, sizeof(int64_t));
    for (Index i = 0; i < indices.size && !a->failed; i++) {
        int64_t index = ((const int64_t *)indices.data)[i];
        if ((a->failed = index < lowest || index >= limit))
            PyErr_Format(PyExc_IndexError, "index %lld is not in [0, %zd)", (long long)index,
                         limit);
    }
    return indices;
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

PyObject *finish(Arguments *a) { return a->failed ? NULL : Py_NewRef(Py_None); }
