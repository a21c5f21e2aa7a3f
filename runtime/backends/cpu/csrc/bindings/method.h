// What each method of `Kernels` does: parse its arguments, check them, and run without the GIL.
#pragma once
#include "../bindings.h"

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

static Index row_size(Array table) { return table.first_axis ? table.size / table.first_axis : 0; }
static Index row_count(Array rows) { return rows.last_axis ? rows.size / rows.last_axis : 0; }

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
