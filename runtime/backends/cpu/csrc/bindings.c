// The methods of `Kernels`, as `native.pyi` declares them.
#include "bindings/attention.h"
#include "bindings/layers.h"
#include "bindings/matmul.h"
#include "bindings/sums.h"

#define ENTRY(name) {#name, (PyCFunction)name, METH_VARARGS, NULL}

PyMethodDef kernel_methods[] = {
    ENTRY(packed_size),      ENTRY(pack),
    ENTRY(multiply),         ENTRY(multiply_gathered),
    ENTRY(multiply_batches), ENTRY(to_int8),
    ENTRY(attend),           ENTRY(attend_cache),
    ENTRY(layer_norm),       ENTRY(layer_norm_gradient),
    ENTRY(relu_gradient),    ENTRY(lstm),
    ENTRY(lstm_gradient),    ENTRY(pointwise),
    ENTRY(cross_entropy),    ENTRY(log_softmax_top_k),
    ENTRY(dropout),          ENTRY(uniform),
    ENTRY(sum_of_squares),   ENTRY(sum_rows),
    ENTRY(copy_rows),        ENTRY(add_scaled),
    ENTRY(add_rows),         ENTRY(adam),
    ENTRY(unpack_columns),   ENTRY(interpolate),
    ENTRY(split_outer_sum),  {0},
};
