// Turns NumPy's arrays into checked pointers. After the first failure each function does nothing
// and returns an empty result, so a binding takes all its arguments and then tests once.
#pragma once
#include "arrays.h"
#include "kernels.h"

enum { ANY_SIZE = -1 };
enum { READ = 0, WRITE = 1, OPTIONAL = 2 }; // An optional array may be None, which gives NULL.

typedef struct {
    bool failed;
} Arguments;

typedef struct {
    void *data;
    Index size;
    Index first_axis, last_axis; // 1 for a scalar.
} Array;

// Contiguous arrays of `size` elements.
Array take_floats(Arguments *, PyObject *, Index size, int access);
Array take_int32s(Arguments *, PyObject *, Index size, int access);
// Contiguous int64 values, each of which must lie in [0, limit).
Array take_indices(Arguments *, PyObject *, Index size, Index limit);
Array take_indices_from(Arguments *, PyObject *, Index size, Index lowest, Index limit);

// A matrix with any strides; or, if `count` and `stride` are given, a stack of them.
Matrix take_matrix(Arguments *, PyObject *, Index *count, Index *stride);

// a * b, which must not overflow.
Index size_product(Arguments *, Index a, Index b);
void require(Arguments *, bool condition, const char *complaint);

// Returns None, or NULL if anything failed.
PyObject *finish(Arguments *);
