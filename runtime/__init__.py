"""A dataflow runtime in TensorFlow 1's style: build a graph, then run parts of it in a session."""

import importlib
from typing import TYPE_CHECKING, Any

from runtime import io, losses, nn, random, saved_model, summary
from runtime.autodiff import gradients
from runtime.control.cond import cond
from runtime.control.scan import map_fn, scan, scan_with_state
from runtime.control.while_loop import while_loop
from runtime.execution import timeline
from runtime.execution.session import InteractiveSession, Session, get_default_session
from runtime.graph import errors, nest
from runtime.graph.devices import DeviceSpec
from runtime.graph.dtypes import (
    DType,
    as_dtype,
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    string,
    uint8,
    uint16,
)
from runtime.graph.dtypes import bool_ as bool
from runtime.graph.dtypes import float64 as double
from runtime.graph.gradients import IndexedSlices
from runtime.graph.graph import Graph, Operation, get_default_graph, reset_default_graph
from runtime.graph.scopes import (
    GraphKeys,
    add_to_collection,
    control_dependencies,
    device,
    get_collection,
    get_collection_ref,
    name_scope,
)
from runtime.graph.shapes import Dimension, TensorShape
from runtime.graph.tensor import HOOKS, Tensor
from runtime.io.graph_def import import_graph_def
from runtime.ops import operators, update_rules, updates  # noqa: F401  # A graph may hold any op.
from runtime.ops.caches import append_rows
from runtime.ops.casting import (
    cast,
    to_complex64,
    to_complex128,
    to_double,
    to_float,
    to_int32,
    to_int64,
)
from runtime.ops.complex_numbers import absolute as abs
from runtime.ops.complex_numbers import conj, imag, real
from runtime.ops.complex_numbers import make_complex as complex
from runtime.ops.composites import (
    add_n,
    boolean_mask,
    clip_by_global_norm,
    clip_by_norm,
    clip_by_value,
    diag,
    eye,
    gather_nd,
    global_norm,
    linspace,
    norm,
    one_hot,
    pad,
    reverse,
    squared_difference,
    tile,
)
from runtime.ops.composites import slice_of as slice
from runtime.ops.elementwise import (
    add,
    div,
    divide,
    equal,
    floordiv,
    greater,
    greater_equal,
    less,
    less_equal,
    log,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    maximum,
    minimum,
    mod,
    multiply,
    not_equal,
    subtract,
    truediv,
    where,
)
from runtime.ops.elementwise import power as pow
from runtime.ops.filling import arange as range
from runtime.ops.filling import fill, ones, ones_like, zeros, zeros_like
from runtime.ops.functions import (
    acos,
    asin,
    atan,
    ceil,
    cos,
    exp,
    expm1,
    floor,
    is_finite,
    is_inf,
    is_nan,
    log1p,
    negative,
    reciprocal,
    rsqrt,
    sigmoid,
    sign,
    sin,
    sqrt,
    square,
    tan,
    tanh,
)
from runtime.ops.functions import rint as round
from runtime.ops.indexing import (
    batch_gather,
    gather,
    reverse_sequence,
    sequence_mask,
    set_rows,
    true_indices,
)
from runtime.ops.joining import concat, split, unstack
from runtime.ops.linear import matmul
from runtime.ops.random import (
    random_normal,
    random_shuffle,
    random_uniform,
    run_counter,
    set_random_seed,
    truncated_normal,
)
from runtime.ops.reductions import (
    argmax,
    argmin,
    cumsum,
    rank,
    reduce_all,
    reduce_any,
    reduce_logsumexp,
    reduce_max,
    reduce_mean,
    reduce_min,
    reduce_prod,
    reduce_sum,
    size,
)
from runtime.ops.shaping import (
    broadcast_to,
    ensure_shape,
    expand_dims,
    identity,
    placeholder_with_default,
    reshape,
    shape,
    size_of,
    squeeze,
    stack,
    stop_gradient,
    transpose,
)
from runtime.ops.sources import constant, convert_to_tensor, placeholder
from runtime.ops.state import group, no_op
from runtime.ops.strings import as_string, string_join, string_to_number
from runtime.protos import (
    ConfigProto,
    GPUOptions,
    GraphDef,
    GraphOptions,
    OptimizerOptions,
    RPCOptions,
    RunMetadata,
    RunOptions,
    Summary,
    ThreadPoolOptionProto,
)
from runtime.variables import (
    Variable,
    assign,
    assign_add,
    assign_sub,
    global_variables,
    global_variables_initializer,
    local_variables,
    local_variables_initializer,
    moving_average_variables,
    trainable_variables,
    variables_initializer,
)

if TYPE_CHECKING:
    from runtime import layers, train
    from runtime.layers.initializers import (
        constant_initializer,
        glorot_uniform_initializer,
        ones_initializer,
        random_normal_initializer,
        random_uniform_initializer,
        truncated_normal_initializer,
        zeros_initializer,
    )
    from runtime.layers.variable_scopes import (
        AUTO_REUSE,
        VariableScope,
        get_variable,
        get_variable_scope,
        variable_scope,
    )
else:

    def __getattr__(name: str) -> Any:
        """Imports layers and training on first use, since running a stored graph needs neither."""
        if name in ("layers", "train"):
            return importlib.import_module(f"runtime.{name}")
        if name in __all__:
            module = "initializers" if name.endswith("_initializer") else "variable_scopes"
            return getattr(importlib.import_module(f"runtime.layers.{module}"), name)
        raise AttributeError(f"module 'runtime' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


def _connect(*arguments: Any) -> Any:
    """Only a cluster waits for `asyncio` and `ssl` to be imported."""
    from runtime.distributed.server import connect

    return connect(*arguments)


HOOKS["connect"] = _connect
operators.install()

newaxis = None
all_variables, initialize_all_variables = global_variables, global_variables_initializer

__all__ = [
    "AUTO_REUSE",
    "ConfigProto",
    "DType",
    "DeviceSpec",
    "Dimension",
    "GPUOptions",
    "Graph",
    "GraphDef",
    "GraphKeys",
    "GraphOptions",
    "IndexedSlices",
    "InteractiveSession",
    "Operation",
    "OptimizerOptions",
    "RPCOptions",
    "RunMetadata",
    "RunOptions",
    "Session",
    "Summary",
    "Tensor",
    "TensorShape",
    "ThreadPoolOptionProto",
    "Variable",
    "VariableScope",
    "abs",
    "acos",
    "add",
    "add_n",
    "add_to_collection",
    "all_variables",
    "append_rows",
    "argmax",
    "argmin",
    "as_dtype",
    "as_string",
    "asin",
    "assign",
    "assign_add",
    "assign_sub",
    "atan",
    "batch_gather",
    "bool",
    "boolean_mask",
    "broadcast_to",
    "cast",
    "ceil",
    "clip_by_global_norm",
    "clip_by_norm",
    "clip_by_value",
    "complex",
    "complex64",
    "complex128",
    "concat",
    "cond",
    "conj",
    "constant",
    "constant_initializer",
    "control_dependencies",
    "convert_to_tensor",
    "cos",
    "cumsum",
    "device",
    "diag",
    "div",
    "divide",
    "double",
    "ensure_shape",
    "equal",
    "errors",
    "exp",
    "expand_dims",
    "expm1",
    "eye",
    "fill",
    "float16",
    "float32",
    "float64",
    "floor",
    "floordiv",
    "gather",
    "gather_nd",
    "get_collection",
    "get_collection_ref",
    "get_default_graph",
    "get_default_session",
    "get_variable",
    "get_variable_scope",
    "global_norm",
    "global_variables",
    "global_variables_initializer",
    "glorot_uniform_initializer",
    "gradients",
    "greater",
    "greater_equal",
    "group",
    "identity",
    "imag",
    "import_graph_def",
    "initialize_all_variables",
    "int8",
    "int16",
    "int32",
    "int64",
    "io",
    "is_finite",
    "is_inf",
    "is_nan",
    "layers",
    "less",
    "less_equal",
    "linspace",
    "local_variables",
    "local_variables_initializer",
    "log",
    "log1p",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "losses",
    "map_fn",
    "matmul",
    "maximum",
    "minimum",
    "mod",
    "moving_average_variables",
    "multiply",
    "name_scope",
    "negative",
    "nest",
    "newaxis",
    "nn",
    "no_op",
    "norm",
    "not_equal",
    "one_hot",
    "ones",
    "ones_initializer",
    "ones_like",
    "pad",
    "placeholder",
    "placeholder_with_default",
    "pow",
    "random",
    "random_normal",
    "random_normal_initializer",
    "random_shuffle",
    "random_uniform",
    "random_uniform_initializer",
    "range",
    "rank",
    "real",
    "reciprocal",
    "reduce_all",
    "reduce_any",
    "reduce_logsumexp",
    "reduce_max",
    "reduce_mean",
    "reduce_min",
    "reduce_prod",
    "reduce_sum",
    "reset_default_graph",
    "reshape",
    "reverse",
    "reverse_sequence",
    "round",
    "rsqrt",
    "run_counter",
    "saved_model",
    "scan",
    "scan_with_state",
    "sequence_mask",
    "set_random_seed",
    "set_rows",
    "shape",
    "sigmoid",
    "sign",
    "sin",
    "size",
    "size_of",
    "slice",
    "split",
    "sqrt",
    "square",
    "squared_difference",
    "squeeze",
    "stack",
    "stop_gradient",
    "string",
    "string_join",
    "string_to_number",
    "subtract",
    "summary",
    "tan",
    "tanh",
    "tile",
    "timeline",
    "to_complex64",
    "to_complex128",
    "to_double",
    "to_float",
    "to_int32",
    "to_int64",
    "train",
    "trainable_variables",
    "transpose",
    "true_indices",
    "truediv",
    "truncated_normal",
    "truncated_normal_initializer",
    "uint8",
    "uint16",
    "unstack",
    "variable_scope",
    "variables_initializer",
    "where",
    "while_loop",
    "zeros",
    "zeros_initializer",
    "zeros_like",
]  # fmt: skip
