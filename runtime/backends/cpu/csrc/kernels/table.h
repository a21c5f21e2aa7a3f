// The one source of the kernels. Each instruction set's file includes it, after it has defined:
//   KERNEL_TABLE, KERNEL_TABLE_NAME  the table to define
//   LANES                            floats in a vector
//   TILE_ROWS, TILE_VECTORS          the part of a product that the registers hold
//   MULTIPLY_ADD, SQUARE_ROOT        on vectors
#include "adam.h"
#include "batches.h"
#include "lstm.h"
#include "pack.h"
#include "product.h"
#include "random.h"
#include "softmax.h"
#include "sums.h"

const KernelTable KERNEL_TABLE = {
    .name = KERNEL_TABLE_NAME,
    .panel_columns = PANEL_COLUMNS,
    .pack = pack,
    .multiply = multiply,
    .multiply_batches = multiply_batches,
    .lstm = lstm,
    .lstm_gradient = lstm_gradient,
    .cross_entropy = cross_entropy,
    .log_softmax_top_k = log_softmax_top_k,
    .dropout = dropout,
    .uniform = uniform,
    .sum_of_squares = sum_of_squares,
    .sum_rows = sum_rows,
    .add_scaled = add_scaled,
    .adam = adam,
};
