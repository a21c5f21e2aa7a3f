// The extension module, and the choice of an instruction set at run time.
#define IMPORTS_NUMPY
#include "bindings.h"
#include "memory.h"
#include "shortcuts.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif
#include <string.h>
#include <structmember.h>

// The tables that this processor can run, slowest first.
static KernelTable usable[5];
static int usable_count;

Index level2_cache_bytes = 512 << 10;

static void find_cache_size(void) {
#ifdef __x86_64__ // Intel and AMD both answer this leaf, in KiB.
    unsigned a, b, c, d;
    if (__get_cpuid(0x80000006, &a, &b, &c, &d) && c >> 16)
        level2_cache_bytes = (Index)(c >> 16) << 10;
#endif
}

static KernelTable *add_table(const char *name, const KernelTable *like) {
    usable[usable_count] = *like;
    usable[usable_count].name = name;
    return &usable[usable_count++];
}

static void find_usable_tables(void) {
    usable_count = 0;
    add_table("portable", &portable_kernels);
#ifdef __x86_64__
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
        return;
    add_table("avx2", &avx2_kernels);
    if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512dq") ||
        !__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512vl"))
        return;
    KernelTable *table = add_table("avx512", &avx512_kernels);
    if (!__builtin_cpu_supports("avx512vnni"))
        return;
    table = add_table("avx512_vnni", table);
    table->multiply[INT8] = multiply_avx512_vnni;
#ifdef HAS_BF16_INTRINSICS
    if (__builtin_cpu_supports("avx512bf16"))
        add_table("avx512_bf16", table)->multiply[BFLOAT16] = multiply_avx512_bf16;
#endif
#endif
}

static PyObject *instruction_sets(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    PyObject *names = PyList_New(0);
    for (int i = usable_count - 1; names && i >= 0; i--) {
        PyObject *name = PyUnicode_FromString(usable[i].name);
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
    int i = 0;
    while (i < usable_count && strcmp(usable[i].name, name))
        i++;
    if (i == usable_count || threads < 1)
        return PyErr_Format(PyExc_ValueError, "cannot run %s kernels on %d threads", name, threads);
    Kernels *self = (Kernels *)type->tp_alloc(type, 0);
    if (self) {
        self->table = &usable[i];
        self->threads = threads;
    }
    return (PyObject *)self;
}

static PyMemberDef members[] = {
    {"threads", T_INT, offsetof(Kernels, threads), 0, "The most that one kernel may use."},
    {0},
};

static PyTypeObject KernelsType = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "runtime.backends.cpu.native.Kernels",
    .tp_basicsize = sizeof(Kernels),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_methods = kernel_methods,
    .tp_members = members,
    .tp_new = new_kernels,
};

static PyMethodDef functions[] = {
    {"instruction_sets", instruction_sets, METH_NOARGS, "Those that can run here, fastest first."},
    {"empty", (PyCFunction)(void (*)(void))empty, METH_FASTCALL, "An array from the pool."},
    {"shortcut", shortcut, METH_VARARGS, "A kernel that takes small arrays itself."},
    {"trim_memory", trim_memory, METH_NOARGS, "Gives idle memory back to the system."},
    {"memory_in_use", memory_in_use, METH_NOARGS, "The pool's bytes: (in buffers, idle)."},
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "native", .m_size = -1,
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit_native(void) {
    if (PyArray_ImportNumPyAPI() < 0 || PyUFunc_ImportUFuncAPI() < 0)
        return NULL;
    find_usable_tables();
    find_cache_size();
    if (!start_scratch())
        return PyErr_NoMemory();
    PyObject *module = PyModule_Create(&definition);
    if (module && (PyType_Ready(&BufferType) < 0 || PyModule_AddType(module, &KernelsType) < 0 ||
                   PyModule_AddIntMacro(module, BLOCK_OF_ROWS) < 0))
        Py_CLEAR(module);
    return module;
}
