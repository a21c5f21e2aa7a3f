// NumPy's arrays and scalars, as C sees them.
#pragma once
#define PY_SSIZE_T_CLEAN
#define Py_LIMITED_API 0x030A0000 // So one build serves Python 3.10 and all later ones.
#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL numpy_array_api
#define PY_UFUNC_UNIQUE_SYMBOL numpy_ufunc_api
#ifndef IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#define NO_IMPORT_UFUNC
#endif
#include <numpy/arrayobject.h>
#include <numpy/arrayscalars.h>
#include <numpy/ufuncobject.h>

#include "threads.h"

// It borrows from its object. Strides count bytes.
typedef struct {
    char *data;
    int rank, type, flags;
    Index item_bytes, size;
    const npy_intp *shape, *strides;
} View;

// False, with no exception, for anything but an array or a common scalar of plain numbers in this
// machine's byte order.
static inline bool view_of(PyObject *object, View *view) {
    if (PyArray_Check(object)) {
        PyArrayObject *x = (PyArrayObject *)object;
        *view = (View){PyArray_DATA(x),  PyArray_NDIM(x),     PyArray_TYPE(x),
                       PyArray_FLAGS(x), PyArray_ITEMSIZE(x), 1,
                       PyArray_DIMS(x),  PyArray_STRIDES(x)};
        for (int axis = 0; axis < view->rank; axis++)
            view->size *= view->shape[axis];
        return view->type <= NPY_DOUBLE && PyArray_ISNOTSWAPPED(x);
    }
#define SCALAR(kind, number)                                                                       \
    if (Py_IS_TYPE(object, &Py##kind##ArrType_Type)) {                                             \
        *view = (View){.data = (char *)&((Py##kind##ScalarObject *)object)->obval,                 \
                       .type = number,                                                             \
                       .flags = NPY_ARRAY_CARRAY_RO,                                               \
                       .item_bytes = sizeof((Py##kind##ScalarObject *)object)->obval,              \
                       .size = 1};                                                                 \
        return true;                                                                               \
    }
    SCALAR(Int, NPY_INT)
    SCALAR(Float, NPY_FLOAT)
    SCALAR(Bool, NPY_BOOL)
    SCALAR(Long, NPY_LONG)
    SCALAR(LongLong, NPY_LONGLONG)
#undef SCALAR
    return false;
}

// By size, since C has two names for one of the integer types, and which one varies.
static inline bool holds_integers(const View *view, Index bytes) {
    return PyTypeNum_ISSIGNED(view->type) && view->item_bytes == bytes;
}
