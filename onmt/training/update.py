"""The graph of one training step."""

import logging
import math
import statistics
from collections.abc import Sequence

import runtime as rt
from onmt.config.checking import numeric_arguments, required
from onmt.config.schema import Config, Params
from onmt.data.corpus import Batch
from onmt.errors import UserError
from onmt.models import SequenceToSequence
from onmt.models.inputs import Inputs
from onmt.training.schedules import LearningRate

logger = logging.getLogger(__name__)

OPTIMIZERS = {
    kind.__name__: kind
    for kind in (
        rt.train.AdamOptimizer,
        rt.train.GradientDescentOptimizer,
        rt.train.LazyAdamOptimizer,
    )
}


class Update:
    """Adds the loss, its gradients and the optimizer's step to the default graph.

    With several batches to an update, each one's gradient is clipped alone, and they are summed.
    """

    def __init__(self, model: SequenceToSequence, config: Config, replicas: int) -> None:
        params = config.params
        self.batches = _batches_per_update(config, replicas)
        self._schedule, self._rate = LearningRate(params), rt.placeholder(rt.float32, [], "rate")
        self.optimizer = _optimizer(params, self._rate)
        self.global_step = rt.Variable(0, trainable=False, name="global_step", dtype=rt.int64)
        self._inputs, self._counter = Inputs(), rt.run_counter()
        initializer = rt.layers.uniform(params.param_init) if params.param_init else None
        with rt.layers.default_initializer(initializer):
            self._loss = model.loss(
                self._inputs.source,
                self._inputs.target,
                params.label_smoothing,
                params.average_loss_in_time,
            )
        pairs = self.optimizer.compute_gradients(self._loss)
        scale: float | rt.Tensor = 1.0
        if limit := params.clip_gradients:
            scale = limit / rt.maximum(rt.train.global_norm(dw for dw, _ in pairs), limit)
        self._accumulator = rt.train.GradientAccumulator(pairs, scale) if self.batches > 1 else None
        if self._accumulator:
            pairs, scale = self._accumulator.sums, 1.0
        self._step = self.optimizer.apply_gradients(pairs, self.global_step, scale=scale)

    def __call__(self, session: rt.Session, batches: Sequence[Batch], step: int) -> float:
        """Makes update number `step`, whose dropout depends on that number. Returns its loss."""
        rate = self._schedule(step - 1)
        feeds = [
            {
                **self._inputs.feed(batch.sides),
                self._counter: step * self.batches + i,
                self._rate: rate,
            }
            for i, batch in enumerate(batches)
        ]
        if self._accumulator:
            for reset in self._accumulator.resets:
                session.run(reset)
            losses = [session.run((self._loss, self._accumulator.add), feed)[0] for feed in feeds]
            session.run(self._step, {self._rate: rate})
        else:
            losses = [session.run((self._loss, self._step), feeds[0])[0]]
        if not all(map(math.isfinite, losses)):
            raise UserError(
                f"Training diverged: the loss is not finite at step {step}, with a learning rate "
                f"of {rate:g}. Lower params.learning_rate, or set params.clip_gradients."
            )
        return statistics.fmean(losses)


def _batches_per_update(config: Config, replicas: int) -> int:
    wanted, size = config.train.effective_batch_size, config.train.batch_size
    if not wanted or not size:
        return config.params.gradients_accum
    count = math.ceil(wanted / (size * replicas))
    logger.info(
        "Accumulate gradients of %d iterations to reach effective batch size of %d", count, wanted
    )
    return count


def _optimizer(params: Params, rate: rt.Tensor) -> rt.train.Optimizer:
    name = required(params.optimizer, "params.optimizer")
    if name not in OPTIMIZERS:
        raise UserError(
            f"params.optimizer is {name}, but the supported ones are {', '.join(OPTIMIZERS)}."
        )
    arguments = numeric_arguments(
        OPTIMIZERS[name], params.optimizer_params, "params.optimizer_params"
    )
    try:
        return OPTIMIZERS[name](rate, **arguments)
    except ValueError as error:
        raise UserError(f"In params.optimizer_params, {error}.") from None
