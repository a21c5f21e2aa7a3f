"""Opens a session on the device, and in the precision, that a run asks for."""

import contextlib
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import runtime as rt
from onmt.errors import UserError
from runtime.backends import DEVICES, choose_device, create_backend, has_fast_bfloat16
from runtime.backends.reference import COMPUTE_TYPES

logger = logging.getLogger(__name__)


def open_session(
    asks_float16: bool,
    config: Any,
    compute_type: str | None,
    device: str | None,
    trace_dir: Path,
    target: str = "",
    graph: rt.Graph | None = None,
) -> rt.Session:
    """Opens a session, by default on a new graph.

    Without a `compute_type`, a float16 model uses bfloat16 where the hardware supports it.
    Otherwise it uses float16 on a GPU, and float32 on a CPU.
    """
    graph = graph or rt.Graph()
    if compute_type not in (None, *COMPUTE_TYPES):
        raise UserError(f"compute_type is {compute_type}, not one of {', '.join(COMPUTE_TYPES)}.")
    device = chosen_device(device, compute_type, config)
    if compute_type is None and asks_float16:
        compute_type = _mixed_precision_type(config, device)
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


def _mixed_precision_type(config: Any, device: str) -> str:
    if device == "cuda":
        backend: Any = create_backend(gpu_options=config.gpu_options, device=device)
        return "bfloat16" if backend.device.has_bfloat16 else "float16"
    return "bfloat16" if has_fast_bfloat16() else "float32"


@contextlib.contextmanager
def advising_on_memory(key: str) -> Iterator[None]:
    try:
        yield
    except rt.errors.ResourceExhaustedError as error:
        raise UserError(f"Out of memory. Lower {key}. {error}") from error
