// Turns NumPy's arrays into checked pointers. After the first failure each function does nothing
// and returns an empty result, so a binding takes all its arguments and then tests once.
#pragma once
#include "arrays.h"
#include "kernels.h"

enum { MAX_OWNED = 16, ANY_SIZE = -1 };
enum { READ = 0, WRITE = 1, OPTIONAL = 2 }; // An optional array may be None, which gives NULL.

typedef struct {
    PyObject *owned[MAX_OWNED]; // Copies, temporaries and results.
    int count;
    bool failed;
} Arguments;

typedef struct {
    void *data;
    Index size;
    Index first_axis, last_axis; // 1 for a scalar.
} Array;

// Contiguous arrays of `size` elements. One that is only read is copied if it has other strides.
Array take_floats(Arguments *, PyObject *, Index size, int access);
Array take_int32s(Arguments *, PyObject *, Index size, int access);
// Integers as contiguous int64 values, each of which must lie in [0, limit).
Array take_indices(Arguments *, PyObject *, Index size, Index limit);
Array take_indices_from(Arguments *, PyObject *, Index size, Index lowest, Index limit);

// A matrix with any strides; or, if `count` and `stride` are given, a stack of them.
Matrix take_matrix(Arguments *, PyObject *, Index *count, Index *stride);

// An array [..., depth] as a matrix of contiguous rows. The parts of a split tensor are not copied.
Matrix take_rows(Arguments *, PyObject *);

// A new array with the shape of one that has been taken, but for its last axis.
void *new_like(Arguments *, PyObject *like, Index last_axis, int type, PyObject **result);
float *new_floats(Arguments *, Index size);

// a * b, which must not overflow.
Index size_product(Arguments *, Index a, Index b);
void require(Arguments *, bool condition, const char *complaint);

// Releases what it owns. Returns None or `result`, or NULL if anything failed.
PyObject *finish(Arguments *);
PyObject *finish_with(Arguments *, PyObject *result);
