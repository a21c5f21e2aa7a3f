"""The graph of one training step."""

import contextlib
import math
import statistics
import time
from collections.abc import Container, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

import runtime as rt
from onmt.config.checking import arguments_for, required
from onmt.config.schema import Config, Horovod, Params
from onmt.data.corpus import Batch
from onmt.errors import UserError
from onmt.models import Model
from onmt.training.batch_size import batch_size, batches_per_update
from onmt.training.objective import Objective, Sizes, penalized, read_probability
from onmt.training.progress import Work
from onmt.training.schedules import LearningRate
from runtime.distributed.all_reduce import all_reduce
from runtime.distributed.mpi import World
from runtime.train.optimizers import GradientPair

OPTIMIZERS = {
    name: getattr(rt.train, name) for name in rt.train.__all__ if name.endswith("Optimizer")
}
del OPTIMIZERS["Optimizer"]


class StepResult(NamedTuple):
    loss: float
    scalars: dict[str, float]  # By tag.
    work: Work


class Update:
    """Adds the loss, its gradients and the optimizer's step to the default graph.

    With gradient accumulation, each batch's gradient is clipped separately, and they are summed.
    With a `world`, each rank gets its shard of every batch.
    """

    def __init__(
        self,
        session: rt.Session,
        model: Model,
        config: Config,
        replicas: int,
        world: World | None = None,
    ) -> None:
        self._params = params = config.params
        self._world, self._every = world, config.train.save_summary_steps
        self._rank, self._ranks = (world.rank, world.size) if world else (0, 1)
        self._schedule, self._rate = LearningRate(params), rt.placeholder(rt.float32, [], "rate")
        self.optimizer = _optimizer(params, self._rate)
        self.global_step = rt.train.create_global_step()
        with rt.name_scope("loss"):
            self._objective, self._counter = (
                Objective(model, params, self._ranks, session.backend),
                rt.run_counter(),
            )
        self.trained = self._objective.trained
        self.batch_size = batch_size(config, session) * replicas
        self.batches = batches_per_update(config, self.batch_size)
        with rt.name_scope("optim"):
            self._add_step(config.train.moving_average_decay)
        self.state = [*self.optimizer.variables(), *self.averages.values()]

    def _reduced(self, pairs: list[GradientPair], kind: type = object) -> list[GradientPair]:
        """All-reduces the gradients that are instances of `kind`, and leaves the others."""
        if self._ranks == 1:
            return pairs
        compresses = (self._params.horovod or Horovod()).compression != "none"
        chosen = [(dw, w) for dw, w in pairs if isinstance(dw, kind)]
        sums = {w: dw for dw, w in all_reduce(chosen, compresses)}
        return [(sums.get(w, dw), w) for dw, w in pairs]

    def _add_step(self, average_decay: float | None) -> None:
        pairs = self.optimizer.compute_gradients(self._objective.total, self.trained)
        limit = self._params.clip_gradients
        dense = {w for dw, w in pairs if isinstance(dw, rt.Tensor)}
        # Without per-batch clipping, dense gradients need only one all-reduce per update.
        reduces_once = self._ranks > 1 and self.batches > 1 and not limit
        pairs = self._reduced(pairs, rt.IndexedSlices if reduces_once else object)
        unscaled = 1 / self._objective.loss_scale
        norm = rt.global_norm(dw for dw, _ in pairs) * unscaled
        self._norms = [] if reduces_once else [norm]
        scale = unscaled * limit / rt.maximum(norm, limit) if limit else unscaled
        self._accumulator = None
        if self.batches > 1:
            with rt.device("/job:localhost"):  # And not on a parameter server.
                self._accumulator = rt.train.GradientAccumulator(pairs, scale)
            pairs, scale = self._accumulator.sums, 1.0
        if reduces_once:
            sparse_pairs = [(dw, w) for dw, w in pairs if w not in dense]
            pairs = self._reduced([(dw, w) for dw, w in pairs if w in dense]) + sparse_pairs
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
        self, session: rt.Session, batches: Sequence[Batch], step: int, idle: Container[int] = ()
    ) -> StepResult:
        """Runs update number `step`, which also seeds its dropout.

        `idle` has the indices of the batches whose shard on this rank is empty. They have weight 0.
        """
        began, rate, results = time.perf_counter(), self._schedule(step - 1), []
        own = np.array([self._objective.sizes(batch) for batch in batches])
        for i in range(len(batches)):
            if i in idle:
                own[i] = 0
        sizes = self._sum(own)
        fetches = [self._objective.loss]
        if step % self._every == 0:
            fetches += self._norms
        for reset in self._accumulator.resets if self._accumulator else ():
            session.run(reset)
        for i, batch in enumerate(batches):
            feeds = self._objective.feed(batch, Sizes(*sizes[i]), i not in idle, step - 1)
            counter = (step * self.batches + i) * self._ranks + self._rank
            effect = self._accumulator.add if self._accumulator else self._step
            feeds |= {self._counter: counter, self._rate: rate}
            results.append(session.run((fetches, effect), feeds)[0])
        if self._accumulator:
            session.run(self._step, {self._rate: rate})
        loss, *norm = map(statistics.fmean, zip(*results, strict=True))
        (loss,), whole = self._sum(np.array([loss])).tolist(), Sizes(*sizes.sum(0).tolist())
        if not math.isfinite(loss):
            raise UserError(
                f"Training diverged: the loss is not finite at step {step}, with a learning rate "
                f"of {rate:g}. Lower params.learning_rate, or set params.clip_gradients."
            )
        work = Work(int(whole.source_tokens), int(whole.target_tokens), time.perf_counter() - began)
        return StepResult(loss, self._scalars(whole, step, loss, *norm), work)

    def _sum(self, x: np.ndarray) -> np.ndarray:
        return self._world.sum(x) if self._world else x

    def _scalars(
        self, sizes: Sizes, step: int, loss: float, norm: float | None = None
    ) -> dict[str, float]:
        params = self._params
        loss *= self._objective.divisor(sizes) / sizes.losses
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
        """Swaps the weights with their moving averages, for the duration of the block."""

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
