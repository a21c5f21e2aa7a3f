// The Python type `Kernels`: one instruction set's kernels, on some number of threads.
#pragma once
#include "arguments.h"

typedef struct {
    PyObject ob_base;
    const KernelTable *table;
    int threads;
} Kernels;

extern PyMethodDef kernel_methods[];
