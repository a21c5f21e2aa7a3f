"""How a run uses the processor: its precision, and how it divides the cores."""

import contextlib
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import runtime as rt
from onmt.errors import UserError
from runtime.backends import DEVICES, choose_device, create_backend, has_fast_bfloat16
from runtime.backends.reference import COMPUTE_TYPES
from runtime.distributed.mpi import World

logger = logging.getLogger(__name__)

# Each batch at a time holds its own caches, and all take turns at Python's interpreter.
MAX_SIDE_BY_SIDE = 8
# A smaller batch is bound by reading the weights, which each batch at a time would do again.
MIN_SIDE_BY_SIDE_SENTENCES = 8


def open_session(
    asks_float16: bool,
    config: Any,
    compute_type: str | None,
    device: str | None,
    trace_dir: Path,
    target: str = "",
    graph: rt.Graph | None = None,
) -> rt.Session:
    """By default on a new graph. A float16 model gets bfloat16, if the processor gains from it."""
    graph = graph or rt.Graph()
    if compute_type not in (None, *COMPUTE_TYPES):
        raise UserError(f"compute_type is {compute_type}, not one of {', '.join(COMPUTE_TYPES)}.")
    device = chosen_device(device, compute_type, config)
    if compute_type is None and asks_float16:
        compute_type = _cheapest_type(config, device)
    elif compute_type == "bfloat16" and device == "cpu" and not has_fast_bfloat16():
        logger.warning("This processor has no bfloat16 instructions: only small batches will gain.")
    options: dict[str, Any] = {"compute_type": compute_type or "float32", "trace_dir": trace_dir}
    backend = (session := rt.Session(target, graph, config, device=device, **options)).backend
    logger.info(
        "Using %s kernels on %s, in %s", backend.name, backend.hardware, backend.compute_type
    )
    return session


def chosen_device(device: str | None, compute_type: str | None, config: Any) -> str:
    if device not in (None, *DEVICES):
        raise UserError(f"device is {device}, not one of {', '.join(DEVICES)}.")
    may_have_gpu = config.device_count.get("GPU", 1)
    return choose_device(device, compute_type, config.gpu_options if may_have_gpu else None)


def _cheapest_type(config: Any, device: str) -> str:
    if device == "cuda":
        backend: Any = create_backend(gpu_options=config.gpu_options, device=device)
        return "bfloat16" if backend.device.has_bfloat16 else "float16"
    return "bfloat16" if has_fast_bfloat16() else "float32"


def narrow_to_rank(config: Any, device: str | None, world: World) -> None:
    """Gives this rank its share of the machine's cores, and a GPU of its own."""
    config.intra_op_parallelism_threads = config.intra_op_parallelism_threads or world.threads
    if chosen_device(device, None, config) == "cuda":
        from runtime.backends.cuda import cupy_device

        options, place = config.gpu_options, world.local_rank
        listed = options.visible_device_list.split(",")
        if any(listed) and place >= len(listed):
            raise UserError("gpu_options.visible_device_list needs a GPU for each local rank.")
        # A launcher may show each rank only its own GPU, as Slurm's --gpus-per-task does.
        own = 0 if cupy_device.device_count() == 1 else place
        options.visible_device_list = listed[place] if any(listed) else str(own)


@contextlib.contextmanager
def advising_on_memory(key: str) -> Iterator[None]:
    try:
        yield
    except rt.errors.ResourceExhaustedError as error:
        raise UserError(f"Out of memory. Lower {key}. {error}") from error


def batches_side_by_side(session: rt.Session, config: Any, batch_size: int) -> int:
    """Whole batches on their own threads never wait for each other, as parts of one op do."""
    threads = session.backend.threads
    pools = [pool.num_threads for pool in config.session_inter_op_thread_pool]
    if (wanted := next(iter(pools), 0) or config.inter_op_parallelism_threads) > 0:
        return int(min(wanted, threads))
    is_worthwhile = session.backend.name != "numpy" and batch_size >= MIN_SIDE_BY_SIDE_SENTENCES
    return min(threads, MAX_SIDE_BY_SIDE) if is_worthwhile else 1
