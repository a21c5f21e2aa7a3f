// The one source of the kernels. Each instruction set's file includes it, after it has defined:
//   KERNEL_TABLE                     the table to define
//   LANES                            floats in a vector
//   TILE_ROWS, TILE_VECTORS          the GEMM's register tile
//   MULTIPLY_ADD, SQUARE_ROOT        on vectors
// and, where it has faster instructions for them, MAXIMUM and MINIMUM (which give their second
// operand for a NaN), LOAD_PART, STORE_PART, BYTE_PRODUCTS, WIDEN, LOW_BYTES, SIGN_BITS and
// SUM_FLOATS. MAX_FLOAT_DENSITY is for one on which the sparse kernel was measured to reach
// further.
#include "adam.h"
#include "attention.h"
#include "batched_gemm.h"
#include "cached_attention.h"
#include "gathered_gemm.h"
#include "int8.h"
#include "layer_norm.h"
#include "lstm.h"
#include "pack.h"
#include "pointwise.h"
#include "gemm.h"
#include "random.h"
#include "softmax.h"
#include "sums.h"
#include "unpack.h"

const KernelTable KERNEL_TABLE = {
    .panel_columns = PANEL_COLUMNS,
    .pack = pack,
    .unpack_columns = unpack_columns,
    .multiply = {multiply_float32, multiply_bfloat16, multiply_int8},
    .to_int8 = to_int8,
    .multiply_gathered = multiply_gathered,
    .multiply_batches = multiply_batches,
    .attend = attend,
    .attend_gradient = attend_gradient,
    .attend_cache = attend_cache,
    .layer_norm = layer_norm,
    .layer_norm_gradient = layer_norm_gradient,
    .lstm = lstm,
    .lstm_gradient = lstm_gradient,
    .pointwise = pointwise,
    .cross_entropy = cross_entropy,
    .log_softmax_top_k = log_softmax_top_k,
    .dropout = dropout,
    .relu_gradient = relu_gradient,
    .uniform = uniform,
    .sum_of_squares = sum_of_squares,
    .sum_rows = sum_rows,
    .copy_rows = copy_rows,
    .add_scaled = add_scaled,
    .interpolate = interpolate,
    .adam = adam,
};
