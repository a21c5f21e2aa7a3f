// The extension module, and the choice of an instruction set at run time.
#include "bindings.h"
#include "memory.h"

#include <string.h>

// The tables that this processor can run, fastest first, and then NULL.
static const KernelTable *usable[4];

static void find_usable_tables(void) {
    const KernelTable **next = usable;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
            __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"))
            *next++ = &avx512_kernels;
        *next++ = &avx2_kernels;
    }
#endif
    *next = &portable_kernels;
}

static PyObject *instruction_sets(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    PyObject *names = PyList_New(0);
    for (const KernelTable **table = usable; names && *table; table++) {
        PyObject *name = PyUnicode_FromString((*table)->name);
        if (!name || PyList_Append(names, name) < 0)
            Py_CLEAR(names);
        Py_XDECREF(name);
    }
    return names;
}

static PyObject *new_kernels(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    const char *name;
    int threads;
    if (!PyArg_ParseTuple(args, "si", &name, &threads))
        return NULL;
    const KernelTable **table = usable;
    while (*table && strcmp((*table)->name, name))
        table++;
    if (!*table || threads < 1)
        return PyErr_Format(PyExc_ValueError, "cannot run %s kernels on %d threads", name, threads);
    Kernels *self = (Kernels *)type->tp_alloc(type, 0);
    if (self) {
        self->table = *table;
        self->threads = threads;
    }
    return (PyObject *)self;
}

static PyTypeObject KernelsType = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "runtime.backends.cpu.native.Kernels",
    .tp_basicsize = sizeof(Kernels),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_methods = kernel_methods,
    .tp_new = new_kernels,
};

static PyMethodDef functions[] = {
    {"instruction_sets", instruction_sets, METH_NOARGS, "Those that can run here, fastest first."},
    {"allocate", allocate, METH_O, "A buffer of so many bytes, from the pool."},
    {"memory_in_use", memory_in_use, METH_NOARGS, "The pool's bytes: (in buffers, idle)."},
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "native", .m_size = -1,
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit_native(void) {
    find_usable_tables();
    PyObject *module = PyModule_Create(&definition);
    if (module && (PyType_Ready(&BufferType) < 0 || PyModule_AddType(module, &KernelsType) < 0))
        Py_CLEAR(module);
    return module;
}
