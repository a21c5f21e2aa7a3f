// Aligned buffers for arrays, kept for reuse when Python drops them.
#pragma once
#include "arrays.h"

bool start_memory(void); // Once, before the first use.

// An uninitialized, contiguous array of one of NumPy's type numbers.
PyObject *new_array(int rank, const npy_intp *shape, int type);
PyObject *empty(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *append_rows(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *memory_in_use(PyObject *module, PyObject *unused);
PyObject *trim_memory(PyObject *module, PyObject *unused);
