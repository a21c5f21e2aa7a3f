"""The graph of one training step."""

import contextlib
import math
import statistics
from collections.abc import Iterator, Sequence
from typing import Any

import runtime as rt
from onmt.config.checking import arguments_for, required
from onmt.config.schema import Config, Params
from onmt.data.corpus import Batch
from onmt.errors import UserError
from onmt.models import Model
from onmt.training.batch_size import batch_size, batches_per_update
from onmt.training.objective import Objective, penalized, read_probability
from onmt.training.schedules import LearningRate

OPTIMIZERS = {
    name: getattr(rt.train, name) for name in rt.train.__all__ if name.endswith("Optimizer")
}
del OPTIMIZERS["Optimizer"]


class Update:
    """Adds the loss, its gradients and the optimizer's step to the default graph.

    With several batches to an update, each one's gradient is clipped alone, and they are summed.
    """

    def __init__(self, model: Model, config: Config, replicas: int) -> None:
        self._params = params = config.params
        self._schedule, self._rate = LearningRate(params), rt.placeholder(rt.float32, [], "rate")
        self.optimizer = _optimizer(params, self._rate)
        self.global_step = rt.train.create_global_step()
        with rt.name_scope("loss"):
            self._objective, self._counter = Objective(model, params), rt.run_counter()
        self.trained = self._objective.trained
        self.batch_size = batch_size(config, rt.get_default_graph()) * replicas
        self.batches = batches_per_update(config, self.batch_size)
        with rt.name_scope("optim"):
            self._add_step(config.train.moving_average_decay)

    def _add_step(self, average_decay: float | None) -> None:
        pairs = self.optimizer.compute_gradients(self._objective.total, self.trained)
        self._norm = rt.global_norm(dw for dw, _ in pairs)
        limit = self._params.clip_gradients
        scale = limit / rt.maximum(self._norm, limit) if limit else 1.0
        self._accumulator = rt.train.GradientAccumulator(pairs, scale) if self.batches > 1 else None
        if self._accumulator:
            pairs, scale = self._accumulator.sums, 1.0
        decays = dict.fromkeys(penalized(self.trained), self._params.weight_decay or 0)
        if isinstance(self.optimizer, rt.train.AdafactorOptimizer):
            decays = {}
        self._step = self.optimizer.apply_gradients(
            pairs, self.global_step, scale=scale, weight_decay=decays
        )
        self.averages: dict[rt.Variable, Any] = {}
        if average_decay:
            averaging = rt.train.ExponentialMovingAverage(average_decay, self.global_step)
            self._step = rt.group(self._step, averaging.apply(self.trained))
            self.averages = {w: averaging.average(w) for w in self.trained}

    def __call__(
        self, session: rt.Session, batches: Sequence[Batch], step: int, measures: bool
    ) -> tuple[float, dict[str, float]]:
        """Makes update number `step`, whose dropout depends on that number.

        Returns its loss, and scalars by tag. The gradient's norm is among them if it `measures`.
        """
        rate, results = self._schedule(step - 1), []
        fetches = [self._objective.loss, self._norm][: 1 + measures]
        for reset in self._accumulator.resets if self._accumulator else ():
            session.run(reset)
        for i, batch in enumerate(batches):
            feeds = self._objective.feed(batch, step - 1)
            feeds |= {self._counter: step * self.batches + i, self._rate: rate}
            effect = self._accumulator.add if self._accumulator else self._step
            results.append(session.run((fetches, effect), feeds)[0])
        if self._accumulator:
            session.run(self._step, {self._rate: rate})
        loss, *norm = map(statistics.fmean, zip(*results, strict=True))
        if not math.isfinite(loss):
            raise UserError(
                f"Training diverged: the loss is not finite at step {step}, with a learning rate "
                f"of {rate:g}. Lower params.learning_rate, or set params.clip_gradients."
            )
        return loss, self._scalars(batches, step, loss, *norm)

    def _scalars(
        self, batches: Sequence[Batch], step: int, loss: float, norm: float | None = None
    ) -> dict[str, float]:
        params, objective = self._params, self._objective
        loss *= sum(map(objective.divisor, batches)) / sum(map(objective.count, batches))
        scalars = {"loss": loss, "optim/learning_rate": self._schedule(step - 1)}
        if norm is not None:
            scalars["optim/global_norm/gradient_norm"] = norm
            if params.clip_gradients:
                scalars["optim/global_norm/clipped_gradient_norm"] = min(
                    norm, params.clip_gradients
                )
        if (reads := read_probability(params, step - 1)) is not None:
            scalars["decoder/sampling_probability"] = 1 - reads
        return scalars

    @contextlib.contextmanager
    def averaged(self, session: rt.Session) -> Iterator[None]:
        """Within the block, the weights and their moving averages have changed places."""

        def swap() -> None:
            for pair in self.averages.items():
                for variable, value in zip(pair, session.run(pair)[::-1], strict=True):
                    variable.load(value, session)

        swap()
        try:
            yield
        finally:
            swap()


def _optimizer(params: Params, rate: rt.Tensor) -> rt.train.Optimizer:
    name = required(params.optimizer, "params.optimizer")
    if name not in OPTIMIZERS:
        raise UserError(
            f"params.optimizer is {name}, but the supported ones are {', '.join(OPTIMIZERS)}."
        )
    given = params.optimizer_params
    arguments = arguments_for(OPTIMIZERS[name], 1, given, "params.optimizer_params")
    try:
        optimizer: rt.train.Optimizer = OPTIMIZERS[name](rate, **arguments)
    except ValueError as error:
        raise UserError(f"In params.optimizer_params, {error}.") from None
    return optimizer
