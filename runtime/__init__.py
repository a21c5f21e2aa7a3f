"""A dataflow runtime in TensorFlow 1's style: build a graph, then run parts of it in a session."""

from runtime import layers, nn, train
from runtime.autodiff import gradients
from runtime.control.cond import cond
from runtime.control.scan import scan, scan_with_state
from runtime.control.while_loop import while_loop
from runtime.execution.session import Session
from runtime.graph import errors, nest
from runtime.graph.dtypes import DType, float16, float32, float64, int8, int16, int32, int64, uint8
from runtime.graph.dtypes import bool_ as bool
from runtime.graph.gradients import IndexedSlices
from runtime.graph.graph import Graph, Operation, get_default_graph
from runtime.graph.shapes import TensorShape
from runtime.graph.tensor import Tensor
from runtime.ops.caches import append_rows
from runtime.ops.elementwise import (
    cast,
    cos,
    equal,
    exp,
    log,
    maximum,
    sigmoid,
    sin,
    sqrt,
    tanh,
    where,
)
from runtime.ops.indexing import (
    batch_gather,
    gather,
    reverse_sequence,
    sequence_mask,
    set_rows,
    true_indices,
)
from runtime.ops.linear import matmul
from runtime.ops.random import random_uniform, run_counter, set_random_seed
from runtime.ops.reductions import cumsum, reduce_max, reduce_sum
from runtime.ops.shaping import (
    arange,
    broadcast_to,
    concat,
    fill,
    identity,
    reshape,
    shape,
    size_of,
    split,
    stack,
    transpose,
    zeros,
    zeros_like,
)
from runtime.ops.sources import constant, convert_to_tensor, placeholder
from runtime.ops.state import group
from runtime.protos import ConfigProto
from runtime.variables import (
    Variable,
    global_variables,
    global_variables_initializer,
    trainable_variables,
    variables_initializer,
)

__all__ = [
    "ConfigProto",
    "DType",
    "Graph",
    "IndexedSlices",
    "Operation",
    "Session",
    "Tensor",
    "TensorShape",
    "Variable",
    "append_rows",
    "arange",
    "batch_gather",
    "bool",
    "broadcast_to",
    "cast",
    "concat",
    "cond",
    "constant",
    "convert_to_tensor",
    "cos",
    "cumsum",
    "equal",
    "errors",
    "exp",
    "fill",
    "float16",
    "float32",
    "float64",
    "gather",
    "get_default_graph",
    "global_variables",
    "global_variables_initializer",
    "gradients",
    "group",
    "identity",
    "int8",
    "int16",
    "int32",
    "int64",
    "layers",
    "log",
    "matmul",
    "maximum",
    "nest",
    "nn",
    "placeholder",
    "random_uniform",
    "reduce_max",
    "reduce_sum",
    "reshape",
    "reverse_sequence",
    "run_counter",
    "scan",
    "scan_with_state",
    "sequence_mask",
    "set_random_seed",
    "set_rows",
    "shape",
    "sigmoid",
    "sin",
    "size_of",
    "split",
    "sqrt",
    "stack",
    "tanh",
    "train",
    "trainable_variables",
    "transpose",
    "true_indices",
    "uint8",
    "variables_initializer",
    "where",
    "while_loop",
    "zeros",
    "zeros_like",
]
