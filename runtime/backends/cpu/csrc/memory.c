// A best-fit pool allocator. Fresh memory from the system costs a page fault per page, which takes
// longer than many kernels do. So each buffer is cut from the best-fitting gap in a large region,
// and a freed one is coalesced with its neighbours. Sizes can vary between batches at no cost.
// The GIL guards all state here.
#include "memory.h"

#include "system.h"

#include <stdlib.h>
#include <string.h>

// Under AddressSanitizer every array comes from malloc, so that its bounds are checked.
#ifdef __SANITIZE_ADDRESS__
enum { HAS_POOL = false };
#else
enum { HAS_POOL = true };
#endif
enum { POOLED_BYTES = 1 << 10 }; // Smaller arrays come from NumPy's own cache.

typedef struct Piece {
    char *start;
    size_t size;
    size_t unused; // The bytes at its end that are known to take no memory.
    bool is_gap;
    struct Piece *before, *after; // In its region.
    struct Piece *newer, *older;  // Among the gaps.
} Piece;

static Piece *newest_gap;
static size_t live_bytes, used_bytes;

static void add_gap(Piece *piece) {
    piece->is_gap = true;
    piece->newer = NULL;
    piece->older = newest_gap;
    if (newest_gap)
        newest_gap->newer = piece;
    newest_gap = piece;
}

static void remove_gap(Piece *gap) {
    gap->is_gap = false;
    *(gap->newer ? &gap->newer->older : &newest_gap) = gap->older;
    if (gap->older)
        gap->older->newer = gap->newer;
}

static Piece *add_region(size_t size) {
    Piece *region = malloc(sizeof(Piece));
    char *start = region ? map_region(size) : NULL;
    if (!start) {
        free(region);
        return NULL;
    }
    *region = (Piece){.start = start, .size = size, .unused = size};
    add_gap(region);
    return region;
}

static void drop_region(Piece *region) {
    used_bytes -= region->size - region->unused;
    unmap_region(region->start, region->size);
    free(region);
}

// Of equal gaps, the newest is likeliest to be in a cache. Fresh pages come last.
static Piece *best_gap(size_t size) {
    Piece *best = NULL;
    size_t least = SIZE_MAX;
    for (Piece *gap = newest_gap; gap && least; gap = gap->older) {
        size_t used = gap->size - gap->unused;
        size_t cost = used >= size ? used - size : SIZE_MAX / 2 + (size - used);
        if (gap->size >= size && cost < least)
            best = gap, least = cost;
    }
    if (!best && size < region_bytes())
        best = add_region(region_bytes());
    return best ? best : add_region(round_up(size, HUGE_PAGE));
}

static Piece *take(size_t size) {
    Piece *piece = best_gap(size), *rest = piece ? malloc(sizeof(Piece)) : NULL;
    if (!rest)
        return NULL;
    remove_gap(piece);
    const size_t left = piece->size - size, unused = min_index(piece->unused, left);
    live_bytes += size;
    used_bytes += piece->unused - unused;
    *rest = (Piece){piece->start + size, left, unused, .before = piece, .after = piece->after};
    piece->size = size;
    piece->unused = 0;
    if (!left) {
        free(rest);
        return piece;
    }
    if (piece->after)
        piece->after->before = rest;
    add_gap(piece->after = rest);
    return piece;
}

static void absorb_next(Piece *piece) {
    Piece *next = piece->after;
    piece->size += next->size;
    if (next->unused < next->size) { // Its own unused bytes are no longer at the end.
        used_bytes += piece->unused;
        piece->unused = 0;
    }
    piece->unused += next->unused;
    if ((piece->after = next->after))
        piece->after->before = piece;
    free(next);
}

static void release(Piece *piece) {
    live_bytes -= piece->size;
    if (piece->after && piece->after->is_gap) {
        remove_gap(piece->after);
        absorb_next(piece);
    }
    if (piece->before && piece->before->is_gap) {
        remove_gap(piece = piece->before);
        absorb_next(piece);
    }
    // A region that was sized for one buffer is unlikely to be reused.
    if (!piece->before && !piece->after && piece->size != region_bytes())
        drop_region(piece);
    else
        add_gap(piece);
}

typedef struct {
    PyObject ob_base;
    void *block;
    Piece *piece;           // NULL without a pool.
    Index filled, capacity; // In bytes, of one that `append_rows` made. Any other has no capacity.
} Buffer;

static PyObject *buffer_type;

static void drop_buffer(PyObject *self) {
    const Buffer *buffer = (Buffer *)self;
    if (buffer->piece)
        release(buffer->piece);
    else
        free_aligned(buffer->block);
    PyObject_Free(self);
    Py_DECREF(buffer_type);
}

bool start_memory(void) {
    static PyType_Slot slots[] = {{Py_tp_dealloc, drop_buffer}, {0}};
    static PyType_Spec spec = {"runtime.backends.cpu.native.Buffer", sizeof(Buffer), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    return (buffer_type = PyType_FromSpec(&spec));
}

static PyObject *allocate(Index size) {
    Buffer *buffer = PyObject_New(Buffer, (PyTypeObject *)buffer_type);
    if (!buffer)
        return NULL;
    buffer->block = buffer->piece = NULL;
    buffer->filled = buffer->capacity = 0;
    if (!HAS_POOL) {
        buffer->block = allocate_aligned(size ? size : 1);
    } else if ((buffer->piece = take(round_up(size, ALIGNMENT)))) {
        buffer->block = buffer->piece->start;
    }
    if (buffer->block)
        return (PyObject *)buffer;
    Py_DECREF(buffer);
    return PyErr_NoMemory();
}

// An array at the start of a buffer. It takes over the references to `type` and `buffer`.
static PyObject *array_in(PyObject *buffer, int rank, const npy_intp *shape, PyArray_Descr *type) {
    PyObject *array = PyArray_NewFromDescr(&PyArray_Type, type, rank, shape, NULL,
                                           ((Buffer *)buffer)->block, NPY_ARRAY_CARRAY, NULL);
    if (!array)
        Py_DECREF(buffer);
    else if (PyArray_SetBaseObject((PyArrayObject *)array, buffer) < 0)
        Py_CLEAR(array);
    return array;
}

// Takes over the reference to `type`.
static PyObject *array_of(int rank, const npy_intp *shape, PyArray_Descr *type) {
    Index bytes = PyDataType_ELSIZE(type);
    bool is_huge = false, is_negative = false;
    for (int axis = 0; axis < rank; axis++) {
        is_huge |= __builtin_mul_overflow(bytes, shape[axis], &bytes);
        is_negative |= shape[axis] < 0;
    }
    PyObject *buffer = NULL;
    if (is_negative)
        PyErr_SetString(PyExc_ValueError, "a size is negative");
    else if (is_huge || bytes > PY_SSIZE_T_MAX / 4)
        PyErr_NoMemory();
    else if ((HAS_POOL && bytes < POOLED_BYTES) || PyDataType_REFCHK(type))
        return PyArray_NewFromDescr(&PyArray_Type, type, rank, shape, NULL, NULL, 0, NULL);
    else
        buffer = allocate(bytes);
    if (!buffer) {
        Py_DECREF(type);
        return NULL;
    }
    return array_in(buffer, rank, shape, type);
}

PyObject *new_array(int rank, const npy_intp *shape, int type) {
    return array_of(rank, shape, PyArray_DescrFromType(type));
}

PyObject *empty(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    npy_intp shape[NPY_MAXDIMS];
    if (count < 1 || count > 2 || !PyTuple_Check(args[0]) || PyTuple_Size(args[0]) > NPY_MAXDIMS)
        return PyErr_Format(PyExc_TypeError, "empty takes a tuple of sizes, and perhaps a dtype");
    const int rank = (int)PyTuple_Size(args[0]);
    for (int axis = 0; axis < rank; axis++) {
        shape[axis] = PyNumber_AsSsize_t(PyTuple_GetItem(args[0], axis), PyExc_MemoryError);
        if (shape[axis] == -1 && PyErr_Occurred())
            return NULL;
    }
    PyArray_Descr *type;
    if (count == 1)
        return new_array(rank, shape, NPY_FLOAT);
    return PyArray_DescrConverter(args[1], &type) ? array_of(rank, shape, type) : NULL;
}

// A new buffer for appending has room for at least so many appends of the current size, and so many
// bytes.
enum { FIRST_APPENDS = 8, MIN_ROOM = 256 << 10 };

// Only the newest table of a buffer ends where the buffer is filled to, and so may grow in place.
static PyObject *appended(PyArrayObject *table, PyArrayObject *rows) {
    const int rank = PyArray_NDIM(table);
    npy_intp shape[NPY_MAXDIMS];
    if (!rank || rank != PyArray_NDIM(rows) ||
        memcmp(PyArray_DIMS(table) + 1, PyArray_DIMS(rows) + 1, (rank - 1) * sizeof *shape))
        return PyErr_Format(PyExc_ValueError, "the rows do not fit the table");
    memcpy(shape, PyArray_DIMS(table), rank * sizeof *shape);
    shape[0] += PyArray_DIM(rows, 0);
    const Index size = PyArray_NBYTES(table), more = PyArray_NBYTES(rows);
    PyObject *base = PyArray_BASE(table);
    Buffer *buffer = base && Py_IS_TYPE(base, (PyTypeObject *)buffer_type) ? (Buffer *)base : NULL;
    if (buffer && buffer->filled == size && size + more <= buffer->capacity) {
        Py_INCREF(base);
    } else {
        const Index capacity =
            size + max_index(max_index(size / 2, FIRST_APPENDS * more), MIN_ROOM);
        if (!(buffer = (Buffer *)allocate(capacity)))
            return NULL;
        buffer->capacity = capacity;
        Py_BEGIN_ALLOW_THREADS;
        memcpy(buffer->block, PyArray_DATA(table), size);
        Py_END_ALLOW_THREADS;
    }
    memcpy((char *)buffer->block + size, PyArray_DATA(rows), more);
    buffer->filled = size + more;
    return array_in((PyObject *)buffer, rank, shape, PyArray_DescrFromType(NPY_FLOAT));
}

PyObject *append_rows(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    if (count != 2)
        return PyErr_Format(PyExc_TypeError, "append_rows takes a table and rows");
    PyObject *table = PyArray_FROM_OTF(args[0], NPY_FLOAT, NPY_ARRAY_IN_ARRAY);
    PyObject *rows = table ? PyArray_FROM_OTF(args[1], NPY_FLOAT, NPY_ARRAY_IN_ARRAY) : NULL;
    PyObject *result = rows ? appended((PyArrayObject *)table, (PyArrayObject *)rows) : NULL;
    Py_XDECREF(table);
    Py_XDECREF(rows);
    return result;
}

PyObject *memory_in_use(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return Py_BuildValue("nn", (Py_ssize_t)live_bytes, (Py_ssize_t)(used_bytes - live_bytes));
}

PyObject *trim_memory(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    const Index page = page_bytes();
    for (Piece *gap = newest_gap, *next; gap; gap = next) {
        next = gap->older;
        if (!gap->before && !gap->after) {
            remove_gap(gap);
            drop_region(gap);
            continue;
        }
        char *first = (char *)round_up((Index)gap->start, page);
        const Index whole_pages = (gap->start + gap->size - first) / page;
        if (whole_pages > 0 && gap->unused < gap->size)
            discard_pages(first, whole_pages * page);
        used_bytes -= gap->size - gap->unused;
        gap->unused = gap->size;
    }
    trim_heap(); // NumPy's arrays, such as the weights as they were read, come from there.
    Py_RETURN_NONE;
}
