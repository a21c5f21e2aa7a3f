// Kernels for small arrays, on which NumPy's dispatch costs many times more than the work does.
//
// A plan calls them with no Python in between. Each takes only the plain case, and gives exactly
// what NumPy gives. It leaves all else, including every error, to the op's general kernel.
#include "shortcuts.h"

#include "kernels.h"
#include "memory.h"

#include <math.h>
#include <string.h>

enum { MAX_ELEMENTS = 1 << 14, MAX_RANK = 6, MAX_VIEWS = 4, MAX_PARTS = 8 };

// Returns NULL, with no exception, to decline. `setting` is fixed when the kernel is made.
typedef PyObject *Shortcut(PyObject *setting, const View *inputs, int count);

// NumPy's inner loop: so many elements of each operand, which lie so many bytes apart.
typedef PyUFuncGenericFunction Loop;
#define LOOP(name)                                                                                 \
    static void name(char **at, const npy_intp *count, const npy_intp *steps,                      \
                     __attribute__((unused)) void *context)
#define AT(type, operand) (*(type *)(at[operand] + i * steps[operand]))
#define FOR_ELEMENTS for (Index i = 0; i < *count; i++)

// Runs a loop over `shape`, to which each view must broadcast.
static void iterate(Loop loop, void *context, const View *views, int count, int rank,
                    const npy_intp *shape) {
    npy_intp sizes[MAX_RANK] = {1}, steps[MAX_RANK][MAX_VIEWS], places[MAX_RANK] = {0};
    char *at[MAX_VIEWS];
    for (int i = 0; i < count; i++)
        at[i] = views[i].data, steps[0][i] = views[i].item_bytes;
    int axes = 0; // From the innermost, without those of size 1, and merged where possible.
    for (int back = 1; back <= rank; back++) {
        if (!shape[rank - back])
            return;
        if (shape[rank - back] == 1)
            continue;
        bool merges = axes > 0;
        for (int i = 0; i < count; i++) {
            const int axis = views[i].rank - back;
            steps[axes][i] = axis < 0 || views[i].shape[axis] == 1 ? 0 : views[i].strides[axis];
            merges = merges && steps[axes][i] == steps[axes - 1][i] * sizes[axes - 1];
        }
        if (merges)
            sizes[axes - 1] *= shape[rank - back];
        else
            sizes[axes++] = shape[rank - back];
    }
    for (;;) {
        loop(at, sizes, steps[0], context);
        int axis = 1;
        for (; axis < axes && ++places[axis] == sizes[axis]; places[axis++] = 0)
            for (int i = 0; i < count; i++)
                at[i] -= steps[axis][i] * (sizes[axis] - 1);
        if (axis >= axes)
            return;
        for (int i = 0; i < count; i++)
            at[i] += steps[axis][i];
    }
}

// Declines a large one.
static PyObject *new_result(int rank, const npy_intp *shape, int type, View *view) {
    Index size = 1;
    for (int axis = 0; axis < rank; axis++)
        if (shape[axis] < 0 || shape[axis] > MAX_ELEMENTS ||
            (size *= max_index(shape[axis], 1)) > MAX_ELEMENTS)
            return NULL;
    PyObject *result = rank <= MAX_RANK ? new_array(rank, shape, type) : NULL;
    if (result && !view_of(result, view))
        Py_CLEAR(result);
    return result;
}

// Widens the sizes at the end of `shape`, which has MAX_RANK of them, to hold a view.
static bool broadcast(npy_intp *shape, const View *x) {
    shape += MAX_RANK - x->rank;
    for (int axis = 0; axis < x->rank; axis++) {
        if (shape[axis] == 1)
            shape[axis] = x->shape[axis];
        else if (x->shape[axis] != 1 && x->shape[axis] != shape[axis])
            return false;
    }
    return true;
}

static PyObject *map_elements(Loop loop, void *context, const View *inputs, int count, int type) {
    npy_intp shape[MAX_RANK] = {1, 1, 1, 1, 1, 1};
    View views[MAX_VIEWS];
    int rank = 0;
    for (int i = 0; i < count; i++) {
        rank = (int)max_index(rank, (views[i] = inputs[i]).rank);
        if (!broadcast(shape, &inputs[i]))
            return NULL;
    }
    PyObject *result = new_result(rank, shape + MAX_RANK - rank, type, &views[count]);
    if (result)
        iterate(loop, context, views, count + 1, rank, views[count].shape);
    return result;
}

// It runs the ufunc's own inner loop.
static PyObject *elementwise(PyObject *setting, const View *inputs, int count) {
    const PyUFuncObject *ufunc = (PyUFuncObject *)setting;
    if (!PyObject_TypeCheck(setting, &PyUFunc_Type) || ufunc->core_enabled || count > 2 ||
        ufunc->nin != count || ufunc->nout != 1)
        return NULL;
    for (int i = 0; i < ufunc->ntypes; i++) {
        const char *types = ufunc->types + i * ufunc->nargs;
        if (types[0] != inputs[0].type || types[count - 1] != inputs[count - 1].type ||
            types[count] > NPY_DOUBLE || !ufunc->functions[i])
            continue;
        void *context = ufunc->data ? ufunc->data[i] : NULL;
        PyObject *result = map_elements(ufunc->functions[i], context, inputs, count, types[count]);
        if (PyErr_Occurred()) // A negative power of an integer.
            Py_CLEAR(result);
        return result;
    }
    return NULL;
}

static bool is_int32_scalar(const View *x) { return holds_integers(x, 4) && !x->rank; }
static Index int32_of(const View *x) { return *(const int32_t *)x->data; }

// An integer division by 0 is an error, which no inner loop raises.
static PyObject *division(PyObject *setting, const View *x, int count) {
    return count == 2 && is_int32_scalar(&x[1]) && int32_of(&x[1]) ? elementwise(setting, x, 2)
                                                                   : NULL;
}

LOOP(select_words) {
    FOR_ELEMENTS AT(uint32_t, 3) = AT(char, 0) ? AT(uint32_t, 1) : AT(uint32_t, 2);
}

static PyObject *select_(PyObject *Py_UNUSED(setting), const View *x, int count) {
    if (count != 3 || x[0].type != NPY_BOOL || x[1].type != x[2].type || x[1].item_bytes != 4)
        return NULL;
    return map_elements(select_words, NULL, x, 3, x[1].type);
}

LOOP(find_true) { FOR_ELEMENTS *(bool *)context |= AT(char, 0) != 0; }

static PyObject *any(PyObject *Py_UNUSED(setting), const View *x, int count) {
    if (count != 1 || x->type != NPY_BOOL || x->size > MAX_ELEMENTS)
        return NULL;
    bool found = false;
    iterate(find_true, &found, x, 1, x->rank, x->shape);
    return Py_NewRef(found ? PyArrayScalar_True : PyArrayScalar_False);
}

LOOP(copy_items) {
    const Index bytes = *(const Index *)context;
    if (steps[0] == bytes && steps[1] == bytes)
        memcpy(at[1], at[0], *count * bytes);
    else if (bytes == 4)
        FOR_ELEMENTS AT(uint32_t, 1) = AT(uint32_t, 0);
    else
        FOR_ELEMENTS memcpy(&AT(char, 1), &AT(char, 0), bytes);
}

static void copy(View source, View target) {
    iterate(copy_items, &target.item_bytes, (View[]){source, target}, 2, target.rank, target.shape);
}

static PyObject *shape(PyObject *Py_UNUSED(setting), const View *x, int count) {
    View out;
    for (int axis = 0; axis < x->rank; axis++)
        if (x->shape[axis] > INT32_MAX)
            return NULL;
    PyObject *result = count == 1 ? new_result(1, (npy_intp[]){x->rank}, NPY_INT32, &out) : NULL;
    for (int axis = 0; result && axis < x->rank; axis++)
        ((int32_t *)out.data)[axis] = (int32_t)x->shape[axis];
    return result;
}

static bool read_sizes(const View *x, npy_intp *sizes) {
    if (!holds_integers(x, 4) || x->rank != 1 || x->size > MAX_RANK)
        return false;
    for (Index axis = 0; axis < x->size; axis++)
        sizes[axis] = *(const int32_t *)(x->data + axis * x->strides[0]);
    return true;
}

static PyObject *broadcast_to(PyObject *Py_UNUSED(setting), const View *x, int count) {
    npy_intp sizes[MAX_RANK];
    if (count != 2 || !read_sizes(&x[1], sizes) || x->rank > x[1].size)
        return NULL;
    for (int axis = 0; axis < x->rank; axis++)
        if (x->shape[axis] != 1 && x->shape[axis] != sizes[x[1].size - x->rank + axis])
            return NULL;
    View out;
    PyObject *result = new_result((int)x[1].size, sizes, x->type, &out);
    if (result)
        copy(*x, out);
    return result;
}

// It copies, which for so few elements costs no more than a view does.
static PyObject *reshape(PyObject *Py_UNUSED(setting), const View *x, int count) {
    npy_intp sizes[MAX_RANK];
    if (count != 2 || !read_sizes(&x[1], sizes) || x->size > MAX_ELEMENTS / 4)
        return NULL;
    Index known = 1, open = -1;
    for (int axis = 0; axis < x[1].size; axis++) {
        if (sizes[axis] == -1 && open < 0)
            open = axis;
        else if (sizes[axis] < 1 || (known *= sizes[axis]) > x->size)
            return NULL;
    }
    if (open >= 0)
        known *= sizes[open] = x->size / known;
    View out;
    PyObject *result = known == x->size ? new_result((int)x[1].size, sizes, x->type, &out) : NULL;
    if (!result)
        return NULL;
    npy_intp strides[MAX_RANK], stride = x->item_bytes;
    for (int axis = x->rank - 1; axis >= 0; stride *= x->shape[axis--])
        strides[axis] = stride;
    out.rank = x->rank, out.shape = x->shape, out.strides = strides;
    copy(*x, out);
    return result;
}

static PyObject *range(PyObject *Py_UNUSED(setting), const View *x, int count) {
    if (count != 3 || !is_int32_scalar(&x[0]) || !is_int32_scalar(&x[1]) ||
        !is_int32_scalar(&x[2]) || int32_of(&x[2]) != 1)
        return NULL;
    View out;
    const npy_intp size = int32_of(&x[1]) - int32_of(&x[0]);
    PyObject *result = new_result(1, &size, x->type, &out);
    for (Index i = 0; result && i < size; i++)
        ((int32_t *)out.data)[i] = (int32_t)(int32_of(x) + i);
    return result;
}

// The setting is (axis, padding). With a padding of None, the other axes must match.
static PyObject *concat(PyObject *setting, const View *parts, int count) {
    PyObject *padding;
    int axis;
    if (!PyArg_ParseTuple(setting, "iO", &axis, &padding))
        return NULL;
    const int rank = parts->rank;
    axis += axis < 0 ? rank : 0;
    View out, filler;
    const bool pads = view_of(padding, &filler) && filler.type == parts->type && !filler.rank;
    npy_intp sizes[MAX_RANK] = {0};
    for (const View *x = parts; x < parts + count; x++) {
        if (x->rank != rank || x->type != parts->type || axis < 0 || axis >= rank)
            return NULL;
        for (int i = 0; i < rank; i++) {
            if (i != axis && x->shape[i] != parts->shape[i] && !pads)
                return NULL;
            sizes[i] = i == axis ? sizes[i] + x->shape[i] : max_index(sizes[i], x->shape[i]);
        }
    }
    PyObject *result = new_result(rank, sizes, parts->type, &out);
    if (result && pads)
        copy(filler, out);
    for (const View *x = parts; result && x < parts + count; x++) {
        out.shape = x->shape;
        copy(*x, out);
        out.data += x->shape[axis] * out.strides[axis];
    }
    return result;
}

static PyObject *stack(PyObject *Py_UNUSED(setting), const View *parts, int count) {
    npy_intp sizes[1 + MAX_RANK] = {count};
    for (const View *x = parts; x < parts + count; x++) {
        if (x->rank != parts->rank || x->type != parts->type)
            return NULL;
        for (int axis = 0; axis < x->rank; axis++)
            if ((sizes[1 + axis] = x->shape[axis]) != parts->shape[axis])
                return NULL;
    }
    View out;
    PyObject *result = new_result(1 + parts->rank, sizes, parts->type, &out);
    if (!result)
        return NULL;
    out.rank--, out.shape++, out.strides++;
    for (int i = 0; i < count; i++, out.data += out.strides[-1])
        copy(parts[i], out);
    return result;
}

typedef struct {
    Index rows, row_bytes;
    bool is_outside;
} Gathering;

LOOP(copy_rows) {
    Gathering *g = context;
    FOR_ELEMENTS {
        const Index row = AT(int32_t, 1);
        if (row < 0 || row >= g->rows)
            g->is_outside = true;
        else
            memcpy(&AT(char, 2), &AT(char, 0) + row * g->row_bytes, g->row_bytes);
    }
}

// The setting is the number of batch axes: 0 for Gather, and 1 for BatchGather.
static PyObject *gather(PyObject *setting, const View *x, int count) {
    const int batch = PyLong_AsLong(setting) == 1;
    if (count != 2 || !holds_integers(&x[1], 4) || !(x->flags & NPY_ARRAY_C_CONTIGUOUS) ||
        x->rank <= batch || (batch && (x[1].rank != 2 || x[1].shape[0] != x->shape[0])))
        return NULL;
    npy_intp sizes[2 * MAX_RANK];
    Gathering g = {x->shape[batch], x->item_bytes, false};
    int rank = 0;
    for (; rank < x[1].rank; rank++)
        sizes[rank] = x[1].shape[rank];
    for (int axis = batch + 1; axis < x->rank; axis++)
        g.row_bytes *= sizes[rank++] = x->shape[axis];
    View tables = *x, out;
    PyObject *result = new_result(rank, sizes, x->type, &out);
    if (!result)
        return NULL;
    const npy_intp one_for_each[] = {x->shape[0], 1};
    tables.rank = 2 * batch, tables.shape = one_for_each, out.rank = x[1].rank;
    iterate(copy_rows, &g, (View[]){tables, x[1], out}, 3, out.rank, sizes);
    if (g.is_outside)
        Py_CLEAR(result);
    return result;
}

// By insertion, and so for short rows.
static PyObject *top_k(PyObject *Py_UNUSED(setting), const View *x, int count) {
    if (count != 2 || x->type != NPY_FLOAT || !x->rank || !(x->flags & NPY_ARRAY_C_CONTIGUOUS) ||
        !is_int32_scalar(&x[1]) || !x->size || x->size > MAX_ELEMENTS)
        return NULL;
    const float *row = (const float *)x->data;
    const Index length = x->shape[x->rank - 1], k = min_index(int32_of(&x[1]), length);
    for (Index i = 0; i < x->size; i++)
        if (isnan(row[i]))
            return NULL;
    npy_intp sizes[MAX_RANK];
    memcpy(sizes, x->shape, x->rank * sizeof *sizes);
    sizes[x->rank - 1] = k;
    View a, b;
    PyObject *best = 1 <= k && k <= 64 ? new_result(x->rank, sizes, NPY_FLOAT, &a) : NULL;
    PyObject *places = best ? new_result(x->rank, sizes, NPY_INT32, &b) : NULL;
    for (Index r = 0; places && r < x->size / length; r++, row += length) {
        float *values = (float *)a.data + r * k;
        for (Index i = 0; i < length; i++)
            if (i < k || row[i] > values[k - 1])
                insert_sorted(values, (int32_t *)b.data + r * k, min_index(i, k - 1), row[i], i);
    }
    PyObject *result = places ? PyTuple_Pack(2, best, places) : NULL;
    Py_XDECREF(best);
    Py_XDECREF(places);
    return result;
}

// `bound` is the pair of the setting and the general kernel.
static PyObject *call(Shortcut function, PyObject *bound, PyObject *const *args, Index count) {
    View inputs[MAX_PARTS];
    bool is_plain = 1 <= count && count <= MAX_PARTS;
    for (int i = 0; is_plain && i < count; i++)
        is_plain = view_of(args[i], &inputs[i]) && inputs[i].rank <= MAX_RANK &&
                   inputs[i].flags & NPY_ARRAY_ALIGNED;
    PyObject *result = is_plain ? function(PyTuple_GetItem(bound, 0), inputs, (int)count) : NULL;
    if (result || PyErr_Occurred())
        return result;
    PyObject *all = PyTuple_New(count);
    if (!all)
        return NULL;
    for (Index i = 0; i < count; i++)
        PyTuple_SetItem(all, i, Py_NewRef(args[i]));
    result = PyObject_CallObject(PyTuple_GetItem(bound, 1), all);
    Py_DECREF(all);
    return result;
}

#define EACH_SHORTCUT(DO)                                                                          \
    DO(elementwise, "elementwise")                                                                 \
    DO(division, "division")                                                                       \
    DO(select_, "select")                                                                          \
    DO(any, "any")                                                                                 \
    DO(shape, "shape")                                                                             \
    DO(broadcast_to, "broadcast_to")                                                               \
    DO(reshape, "reshape")                                                                         \
    DO(range, "range")                                                                             \
    DO(concat, "concat")                                                                           \
    DO(stack, "stack")                                                                             \
    DO(gather, "gather")                                                                           \
    DO(top_k, "top_k")

#define CALLER(function, name)                                                                     \
    static PyObject *call_##function(PyObject *bound, PyObject *const *args, Py_ssize_t count) {   \
        return call(function, bound, args, count);                                                 \
    }
EACH_SHORTCUT(CALLER)

#define ENTRY(function, name)                                                                      \
    {name, (PyCFunction)(void (*)(void))call_##function, METH_FASTCALL, NULL},
static PyMethodDef shortcuts[] = {EACH_SHORTCUT(ENTRY){0}};

PyObject *shortcut(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *name;
    PyObject *setting, *general;
    if (!PyArg_ParseTuple(args, "sOO", &name, &setting, &general))
        return NULL;
    PyMethodDef *entry = shortcuts;
    while (entry->ml_name && strcmp(entry->ml_name, name))
        entry++;
    if (!entry->ml_name)
        return PyErr_Format(PyExc_ValueError, "no shortcut is named %s", name);
    PyObject *bound = PyTuple_Pack(2, setting, general);
    PyObject *kernel = bound ? PyCFunction_New(entry, bound) : NULL;
    Py_XDECREF(bound);
    return kernel;
}
