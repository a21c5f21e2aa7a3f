"""The optimizations that a ConfigProto selects, and warnings for its fields that are ignored."""

import logging
from collections.abc import Iterator
from typing import Any

from runtime.graph.frozen import frozen
from runtime.protos import OptimizerOptions, RewriterConfig

logger = logging.getLogger(__name__)

# A plan keeps what it folds, so larger values are recomputed in each run.
DEFAULT_FOLDED_BYTES = 1 << 18

_OPTIMIZER, _REWRITE = "graph_options.optimizer_options", "graph_options.rewrite_options"
EFFECTIVE_FIELDS = {
    "allow_soft_placement",
    "cluster_def.job",
    "device_count",
    "device_filters",
    "inter_op_parallelism_threads",
    "intra_op_parallelism_threads",
    "log_device_placement",
    "operation_timeout_in_ms",
    "rpc_options.compression_algorithm",
    "session_inter_op_thread_pool",
    "use_per_session_threads",
    "graph_options.build_cost_model",
    "graph_options.build_cost_model_after",
    "graph_options.enable_bfloat16_sendrecv",
    "graph_options.infer_shapes",
    "graph_options.place_pruned_graph",
    "graph_options.timeline_step",
    f"{_OPTIMIZER}.do_common_subexpression_elimination",
    f"{_OPTIMIZER}.do_constant_folding",
    f"{_OPTIMIZER}.global_jit_level",
    f"{_OPTIMIZER}.max_folded_constant_in_bytes",
    f"{_OPTIMIZER}.opt_level",
    f"{_REWRITE}.constant_folding",
    f"{_REWRITE}.loop_optimization",
}
GPU_FIELDS = {
    "gpu_options.allow_growth",
    "gpu_options.force_gpu_compatible",
    "gpu_options.per_process_gpu_memory_fraction",
    "gpu_options.visible_device_list",
}


@frozen
class Optimizations:
    folded_bytes: int  # The largest constant that folding makes; 0 turns it off.
    deduplicates: bool
    hoists: bool
    uses_native_kernels: bool

    @classmethod
    def of(cls, config: Any) -> "Optimizations":
        options = config.graph_options.optimizer_options
        rewrite = config.graph_options.rewrite_options
        is_on, off = options.opt_level != OptimizerOptions.L0, RewriterConfig.OFF
        folds = (is_on or options.do_constant_folding) and rewrite.constant_folding != off
        return cls(
            (options.max_folded_constant_in_bytes or DEFAULT_FOLDED_BYTES) if folds else 0,
            is_on or options.do_common_subexpression_elimination,
            is_on and rewrite.loop_optimization != off,
            options.global_jit_level != OptimizerOptions.OFF,
        )


def log_idle_fields(config: Any, has_gpu: bool) -> None:
    for path in _set_fields(config):
        if path not in EFFECTIVE_FIELDS and not (has_gpu and path in GPU_FIELDS):
            reason = "it uses no GPU" if path in GPU_FIELDS else "it has no meaning in this runtime"
            logger.warning("The session's %s has no effect: %s.", path, reason)


def _set_fields(message: Any, prefix: str = "") -> Iterator[str]:
    for field, value in message.ListFields():
        if hasattr(value, "ListFields"):
            yield from _set_fields(value, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name
