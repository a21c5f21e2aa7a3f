// Fresh memory from the system costs a fault on each page, which would take longer than many
// kernels do. So freed blocks wait in a list for each size class. The GIL guards all state here.
#include "memory.h"

#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

enum {
    ALIGNMENT = 64,
    CLASSES_PER_DOUBLING = 4,
    CLASS_COUNT = 42 * CLASSES_PER_DOUBLING,
    MAPPED_BYTES = 1 << 20, // Blocks this large are mapped, so that freeing one returns its pages.
    HUGE_PAGE = 2 << 20,
    MIN_IDLE_BYTES = 64 << 20,
};

// An idle block holds its own links.
typedef struct Idle {
    struct Idle *newer, *older;
    uint64_t freed_at;
} Idle;

static struct {
    Idle *newest, *oldest;
} idle[CLASS_COUNT];
static size_t live_bytes, peak_live_bytes, idle_bytes;
static uint64_t frees;

static size_t class_bytes(int size_class) {
    size_t steps = CLASSES_PER_DOUBLING + size_class % CLASSES_PER_DOUBLING;
    return steps * ALIGNMENT << size_class / CLASSES_PER_DOUBLING;
}

// The smallest class that holds `size`.
static int class_of(size_t size) {
    int size_class = 0;
    while (class_bytes(size_class + CLASSES_PER_DOUBLING) < size)
        size_class += CLASSES_PER_DOUBLING;
    while (class_bytes(size_class) < size)
        size_class++;
    return size_class;
}

static void *system_allocate(size_t bytes) {
    if (bytes < MAPPED_BYTES)
        return aligned_alloc(ALIGNMENT, bytes);
    // Map more than is needed, and trim it to start on a huge page.
    char *mapped =
        mmap(NULL, bytes + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (mapped == MAP_FAILED)
        return NULL;
    size_t before = -(uintptr_t)mapped % HUGE_PAGE;
    if (before)
        munmap(mapped, before);
    munmap(mapped + before + bytes, HUGE_PAGE - before);
#ifdef MADV_HUGEPAGE
    madvise(mapped + before, bytes, MADV_HUGEPAGE);
#endif
    return mapped + before;
}

static void system_free(void *block, size_t bytes) {
    if (bytes < MAPPED_BYTES)
        free(block);
    else
        munmap(block, bytes);
}

static void *unlink_idle(int size_class, Idle *block) {
    *(block->newer ? &block->newer->older : &idle[size_class].newest) = block->older;
    *(block->older ? &block->older->newer : &idle[size_class].oldest) = block->newer;
    idle_bytes -= class_bytes(size_class);
    return block;
}

// Frees the blocks that have waited longest, until the pool holds at most an eighth more than was
// ever in use at once.
static void trim(void) {
    while (live_bytes + idle_bytes > peak_live_bytes + peak_live_bytes / 8 + MIN_IDLE_BYTES) {
        int stalest = -1;
        for (int c = 0; c < CLASS_COUNT; c++)
            if (idle[c].oldest &&
                (stalest < 0 || idle[c].oldest->freed_at < idle[stalest].oldest->freed_at))
                stalest = c;
        system_free(unlink_idle(stalest, idle[stalest].oldest), class_bytes(stalest));
    }
}

// Finds a block of `*size_class`, or an idle one up to twice as large, whose class it then sets.
static void *take(int *size_class) {
    void *block = NULL;
    for (int c = *size_class; !block && c <= *size_class + CLASSES_PER_DOUBLING; c++)
        if (idle[c].newest)
            block = unlink_idle(*size_class = c, idle[c].newest);
    if (!block && !(block = system_allocate(class_bytes(*size_class))))
        return NULL;
    live_bytes += class_bytes(*size_class);
    if (live_bytes > peak_live_bytes)
        peak_live_bytes = live_bytes;
    trim();
    return block;
}

static void give_back(Idle *block, int size_class) {
    *block = (Idle){.older = idle[size_class].newest, .freed_at = frees++};
    *(block->older ? &block->older->newer : &idle[size_class].oldest) = block;
    idle[size_class].newest = block;
    live_bytes -= class_bytes(size_class);
    idle_bytes += class_bytes(size_class);
}

typedef struct {
    PyObject ob_base;
    void *block;
    Py_ssize_t size;
    int size_class;
} Buffer;

static int get_buffer(PyObject *self, Py_buffer *view, int flags) {
    return PyBuffer_FillInfo(view, self, ((Buffer *)self)->block, ((Buffer *)self)->size, 0, flags);
}

static void drop_buffer(PyObject *self) {
    give_back(((Buffer *)self)->block, ((Buffer *)self)->size_class);
    PyObject_Free(self);
}

PyTypeObject BufferType = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "runtime.backends.cpu.native.Buffer",
    .tp_basicsize = sizeof(Buffer),
    .tp_dealloc = drop_buffer,
    .tp_as_buffer = &(PyBufferProcs){.bf_getbuffer = get_buffer},
    .tp_flags = Py_TPFLAGS_DEFAULT,
};

PyObject *allocate(PyObject *Py_UNUSED(module), PyObject *argument) {
    Py_ssize_t size = PyLong_AsSsize_t(argument);
    if (size < 0)
        return PyErr_Occurred() ? NULL : PyErr_Format(PyExc_ValueError, "a size is negative");
    if ((size_t)size > class_bytes(CLASS_COUNT - 2 * CLASSES_PER_DOUBLING))
        return PyErr_NoMemory();
    int size_class = class_of(size);
    void *block = take(&size_class);
    if (!block)
        return PyErr_NoMemory();
    Buffer *buffer = PyObject_New(Buffer, &BufferType);
    if (!buffer) {
        give_back(block, size_class);
        return NULL;
    }
    buffer->block = block;
    buffer->size = size;
    buffer->size_class = size_class;
    return (PyObject *)buffer;
}

PyObject *memory_in_use(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return Py_BuildValue("nn", (Py_ssize_t)live_bytes, (Py_ssize_t)idle_bytes);
}
