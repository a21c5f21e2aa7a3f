// The checks that keep every kernel inside its buffers.
#include "arguments.h"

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

// `formats` lists the struct codes that may stand for the type.
static Py_buffer *take(Arguments *a, PyObject *object, int flags, const char *formats,
                       Index bytes) {
    require(a, a->count < MAX_BUFFERS, "a kernel takes more arrays than MAX_BUFFERS");
    Py_buffer *view = &a->views[a->count];
    if (a->failed || (a->failed = PyObject_GetBuffer(object, view, flags | PyBUF_FORMAT) < 0))
        return NULL;
    a->count++;
    const char *format = view->format + (view->format[0] == '=' || view->format[0] == '@');
    require(a, view->itemsize == bytes && strlen(format) == 1 && strchr(formats, *format),
            "an array has the wrong type");
    require(a, (uintptr_t)view->buf % bytes == 0, "an array's elements are not aligned");
    return a->failed ? NULL : view;
}

static Array take_array(Arguments *a, PyObject *object, Index size, int access, const char *formats,
                        Index bytes) {
    if (access & OPTIONAL && object == Py_None)
        return (Array){0};
    int flags = PyBUF_C_CONTIGUOUS | (access & WRITE ? PyBUF_WRITABLE : 0);
    Py_buffer *view = take(a, object, flags, formats, bytes);
    if (!view)
        return (Array){0};
    if (size != ANY_SIZE && view->len / bytes != size) {
        PyErr_Format(PyExc_ValueError, "an array has %zd elements where %zd are needed",
                     view->len / bytes, size);
        a->failed = true;
        return (Array){0};
    }
    int rank = view->ndim;
    return (Array){view->buf, view->len / bytes, rank ? view->shape[0] : 1,
                   rank ? view->shape[rank - 1] : 1};
}

Array take_floats(Arguments *a, PyObject *object, Index size, int access) {
    return take_array(a, object, size, access, "f", sizeof(float));
}

Array take_int32s(Arguments *a, PyObject *object, Index size, int access) {
    return take_array(a, object, size, access, "il", sizeof(int32_t));
}

Array take_indices(Arguments *a, PyObject *object, Index size, Index limit) {
    return take_indices_from(a, object, size, 0, limit);
}

Array take_indices_from(Arguments *a, PyObject *object, Index size, Index lowest, Index limit) {
    Array indices = take_array(a, object, size, READ, "lq", sizeof(int64_t));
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
    Py_buffer *view = take(a, object, PyBUF_STRIDES, "f", bytes);
    require(a, view && view->ndim == first + 2, "a matrix has the wrong rank");
    for (int axis = 0; !a->failed && axis < view->ndim; axis++)
        require(a, view->strides[axis] % bytes == 0, "an array's elements are not aligned");
    if (a->failed)
        return (Matrix){0};
    if (count) {
        *count = view->shape[0];
        *stride = view->strides[0] / bytes;
    }
    const Py_ssize_t *shape = view->shape + first, *strides = view->strides + first;
    return (Matrix){view->buf, shape[0], shape[1], strides[0] / bytes, strides[1] / bytes};
}

PyObject *finish(Arguments *a) {
    while (a->count)
        PyBuffer_Release(&a->views[--a->count]);
    return a->failed ? NULL : Py_NewRef(Py_None);
}
