// Aligned buffers for arrays, kept for reuse when Python drops them.
#pragma once
#define PY_SSIZE_T_CLEAN
#include <Python.h>

extern PyTypeObject BufferType;

PyObject *allocate(PyObject *module, PyObject *size);
PyObject *memory_in_use(PyObject *module, PyObject *unused);
PyObject *trim_memory(PyObject *module, PyObject *unused);
