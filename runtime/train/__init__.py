"""Optimizers, and what else a training loop needs."""

from typing import TYPE_CHECKING, Any

from runtime.distributed.cluster import ClusterSpec, replica_device_setter
from runtime.train.accumulator import GradientAccumulator
from runtime.train.global_step import (
    create_global_step,
    exponential_decay,
    get_global_step,
    get_or_create_global_step,
)
from runtime.train.moving_average import ExponentialMovingAverage
from runtime.train.optimizers import (
    AdamOptimizer,
    GradientDescentOptimizer,
    LazyAdamOptimizer,
    Optimizer,
)
from runtime.train.rule_optimizers import (
    AdadeltaOptimizer,
    AdafactorOptimizer,
    AdagradOptimizer,
    AdaMaxOptimizer,
    MomentumOptimizer,
    MultistepAdamOptimizer,
    NadamOptimizer,
    RMSPropOptimizer,
)
from runtime.train.saver import (
    Saver,
    get_checkpoint_state,
    latest_checkpoint,
    list_variables,
    load_variable,
)

if TYPE_CHECKING:
    from runtime.distributed.dask_nodes import TLS
    from runtime.distributed.server import Server

__all__ = [
    "TLS",
    "AdaMaxOptimizer",
    "AdadeltaOptimizer",
    "AdafactorOptimizer",
    "AdagradOptimizer",
    "AdamOptimizer",
    "ClusterSpec",
    "ExponentialMovingAverage",
    "GradientAccumulator",
    "GradientDescentOptimizer",
    "LazyAdamOptimizer",
    "MomentumOptimizer",
    "MultistepAdamOptimizer",
    "NadamOptimizer",
    "Optimizer",
    "RMSPropOptimizer",
    "Saver",
    "Server",
    "create_global_step",
    "exponential_decay",
    "get_checkpoint_state",
    "get_global_step",
    "get_or_create_global_step",
    "latest_checkpoint",
    "list_variables",
    "load_variable",
    "replica_device_setter",
]


def __getattr__(name: str) -> Any:
    """Only a cluster waits for `asyncio` and `ssl` to be imported."""
    if name not in ("Server", "TLS"):
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    from runtime.distributed import server

    return getattr(server, name)
