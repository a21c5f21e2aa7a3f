// The extension module, and the choice of an instruction set at run time.
#define IMPORTS_NUMPY
#include "bindings.h"
#include "memory.h"
#include "outer_sum.h"
#include "processor.h"
#include "shortcuts.h"

#include <stddef.h>
#include <string.h>
#include <structmember.h>

// The tables that this processor can run, slowest first.
static KernelTable usable[7];
static int usable_count;

Index level1_cache_bytes = 32 << 10, level2_cache_bytes = 512 << 10, victim_cache_bytes;

static KernelTable *add_table(const char *name, const KernelTable *like) {
    usable[usable_count] = *like;
    usable[usable_count].name = name;
    return &usable[usable_count++];
}

static void find_usable_tables(void) {
    const Processor has = find_processor();
    if (has.level1_cache_bytes)
        level1_cache_bytes = has.level1_cache_bytes;
    if (has.level2_cache_bytes)
        level2_cache_bytes = has.level2_cache_bytes;
    victim_cache_bytes = has.victim_cache_bytes;
    usable_count = 0;
    __attribute__((unused)) KernelTable *table = add_table("portable", &portable_kernels);
#if defined(__x86_64__)
    if (has.avx2)
        table = add_table("avx2", &avx2_kernels);
#ifdef HAS_AVX_VNNI_INTRINSICS
    if (has.avx_vnni)
        add_table("avx2_vnni", table)->multiply[INT8] = multiply_avx2_vnni;
#endif
    if (has.avx512)
        table = add_table("avx512", &avx512_kernels);
    if (has.avx512_vnni)
        (table = add_table("avx512_vnni", table))->multiply[INT8] = multiply_avx512_vnni;
#ifdef HAS_BF16_INTRINSICS
    // Processors with AMX run it at half the speed of float32, so there it is never the best.
    if (has.avx512_bf16 && (has.amx || !has.lists_amx))
        add_table("avx512_bf16", table)->multiply[BFLOAT16] = multiply_avx512_bf16;
#endif
#ifdef HAS_AMX_INTRINSICS
    if (has.amx) {
        table = add_table("amx", table);
        table->multiply[BFLOAT16] = table->multiply[INT8] = multiply_amx;
    }
#endif
#elif defined(__aarch64__)
    if (has.dot_product)
        (table = add_table("neon_dotprod", table))->multiply[INT8] = multiply_neon_dotprod;
#ifdef HAS_ARM_MATRIX_INSTRUCTIONS
    if (has.i8mm)
        (table = add_table("neon_i8mm", table))->multiply[INT8] = multiply_neon_i8mm;
    if (has.bf16)
        add_table("neon_bfmmla", table)->multiply[BFLOAT16] = multiply_neon_bfmmla;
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
    Kernels *self = (Kernels *)PyType_GenericAlloc(type, 0);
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

static PyType_Slot slots[] = {
    {Py_tp_methods, kernel_methods}, {Py_tp_members, members}, {Py_tp_new, new_kernels}, {0}};
static PyType_Spec kernels_spec = {"runtime.backends.cpu.native.Kernels", sizeof(Kernels), 0,
                                   Py_TPFLAGS_DEFAULT, slots};

static PyMethodDef functions[] = {
    {"instruction_sets", instruction_sets, METH_NOARGS, "Those that can run here, fastest first."},
    {"empty", (PyCFunction)(void (*)(void))empty, METH_FASTCALL, "An array from the pool."},
    {"append_rows", (PyCFunction)(void (*)(void))append_rows, METH_FASTCALL,
     "In place, if it can."},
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
    if (!start_pool())
        return PyErr_NoMemory();
    PyObject *type = start_memory() ? PyType_FromSpec(&kernels_spec) : NULL;
    PyObject *module = type ? PyModule_Create(&definition) : NULL;
    if (module && (PyModule_AddObjectRef(module, "Kernels", type) < 0 ||
                   PyModule_AddIntMacro(module, BLOCK_OF_ROWS) < 0 ||
                   PyModule_AddIntMacro(module, MAX_SPLIT_RESULT_COLUMNS) < 0))
        Py_CLEAR(module);
    Py_XDECREF(type);
    return module;
}
