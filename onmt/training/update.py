"""The graph of one training step."""

import inspect
import math

import runtime as rt
from onmt.config.checking import required
from onmt.config.schema import Params
from onmt.data.corpus import Batch
from onmt.errors import UserError
from onmt.models import SequenceToSequence
from onmt.models.inputs import Inputs

OPTIMIZERS = {
    "AdamOptimizer": rt.train.AdamOptimizer,
    "GradientDescentOptimizer": rt.train.GradientDescentOptimizer,
}


class Update:
    """Adds the loss, its gradients and the optimizer's step to the default graph."""

    def __init__(self, model: SequenceToSequence, params: Params) -> None:
        self.optimizer = _optimizer(params)
        self.global_step = rt.Variable(0, trainable=False, name="global_step", dtype=rt.int64)
        self._inputs, self._params = Inputs(), params
        with rt.layers.default_initializer(
            rt.layers.uniform(params.param_init) if params.param_init else None
        ):
            self._loss = model.loss(
                self._inputs.source,
                self._inputs.target,
                params.label_smoothing,
                params.average_loss_in_time,
            )
        pairs = self.optimizer.compute_gradients(self._loss)
        scale: float | rt.Tensor = 1.0
        if limit := params.clip_gradients:
            scale = limit / rt.maximum(
                rt.train.global_norm(gradient for gradient, _ in pairs), limit
            )
        self._step = self.optimizer.apply_gradients(pairs, self.global_step, scale=scale)
        self._counter = rt.run_counter()

    def __call__(self, session: rt.Session, batch: Batch, step: int) -> float:
        """Makes update number `step`, whose dropout depends on that number. Returns the loss."""
        loss, _ = session.run(
            (self._loss, self._step), {**self._inputs.feed(batch), self._counter: step}
        )
        if not math.isfinite(loss):
            raise UserError(
                f"Training diverged: the loss is {loss} at step {step}, with a learning rate of "
                f"{self._params.learning_rate:g}. "
                "Lower params.learning_rate, or set params.clip_gradients."
            )
        return float(loss)


def _optimizer(params: Params) -> rt.train.Optimizer:
    name = required(params.optimizer, "params.optimizer")
    if name not in OPTIMIZERS:
        raise UserError(
            f"params.optimizer is {name}, but the supported ones are {' and '.join(OPTIMIZERS)}."
        )
    known = list(inspect.signature(OPTIMIZERS[name]).parameters)[1:]
    for key, value in params.optimizer_params.items():
        if key not in known:
            raise UserError(
                f"params.optimizer_params has {key}, "
                f"but {name} takes {', '.join(known) or 'nothing'}."
            )
        if not isinstance(value, float):
            raise UserError(f"params.optimizer_params.{key} must be a number, not {value!r}.")
    rate = required(params.learning_rate, "params.learning_rate")
    try:
        optimizer: rt.train.Optimizer = OPTIMIZERS[name](rate, **params.optimizer_params)
    except ValueError as error:
        raise UserError(f"In params.optimizer_params, {error}.") from None
    return optimizer
