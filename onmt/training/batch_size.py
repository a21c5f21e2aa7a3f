"""The training batch size, its auto-tuning, and the number of batches to accumulate."""

import logging
import math
from collections.abc import Iterable

import runtime as rt
from onmt.config.checking import required
from onmt.config.schema import Config
from onmt.errors import UserError

logger = logging.getLogger(__name__)

SMALLEST, LARGEST, STEP = 1024, 16384, 256
# A weight, its gradient, two optimizer slots, and an accumulated gradient or a moving average.
_COPIES_OF_WEIGHTS = 5
_MEMORY_SHARE = 0.8


def batch_size(config: Config, session: rt.Session) -> int:
    """Returns the configured batch size or, for token batches without one, the most that fit.

    The session's graph must have the loss, but not yet the gradients.
    """
    train = config.train
    if train.batch_size or train.batch_type != "tokens":
        if train.batch_size == 0:
            raise UserError("train.batch_size is 0, which only `batch_type: tokens` can fill in.")
        return int(required(train.batch_size, "train.batch_size"))
    weights = sum(math.prod(size or 0 for size in w.dims) for w in rt.trainable_variables())
    room = _MEMORY_SHARE * session.backend.memory - 4 * _COPIES_OF_WEIGHTS * weights
    fitting = int(room / (4 * _floats_per_token(session.graph.get_operations()))) // STEP * STEP
    size = min(max(fitting, SMALLEST), LARGEST, train.effective_batch_size or LARGEST)
    logger.info("Batch size auto tuned to %d.", size)
    return size


def _floats_per_token(ops: Iterable[rt.Operation]) -> int:
    """Estimates the activations per token. It is an upper bound: it counts every forward vector."""
    count = 0
    for op in ops:
        for body in getattr(op.definition, "subgraphs", ()):
            count += _floats_per_token(body.get_operations())
        vectors = (y for y in op.outputs if y.dtype.is_floating and y.shape.ndims)
        count += sum(y.dims[-1] or 0 for y in vectors if None in y.dims)
    return count


def batches_per_update(config: Config, size: int) -> int:
    wanted = config.train.effective_batch_size
    if not wanted:
        return config.params.gradients_accum
    count = math.ceil(wanted / size)
    logger.info(
        "Accumulate gradients of %d iterations to reach effective batch size of %d", count, wanted
    )
    return count
