"""Training on MPI ranks. Rank 0 is a trainer like any other, whose batches all ranks divide."""

from collections.abc import Iterator, Sequence
from typing import Any

import runtime as rt
from onmt.config.schema import Config
from onmt.data.epochs import Epochs
from onmt.data.mixture import Mixture
from onmt.models import Model
from onmt.training.interruption import deferring_signals
from onmt.training.terms import Terms, Ticket
from onmt.training.trainer import Course, Trainer
from onmt.training.update import Outcome, Update
from onmt.training.validation import Validation
from runtime.distributed.mpi import World


class Leader(Trainer):
    def __init__(self, session: rt.Session, course: Course, world: World) -> None:
        super().__init__(session, course, world.size, world)
        self._world = world

    def run(self, mixture: Mixture, validation: Validation | None) -> dict[str, float] | None:
        world, update = self._world, self._update
        world.broadcast(Terms.of(self._seed, self._model, self._config, mixture, update))
        for variable in _variables(self._model, update):
            world.broadcast(self._session.run(variable))
        metrics = super().run(mixture, validation)
        world.broadcast(None)
        return metrics

    def _steps(self, mixture: Mixture, epochs: Epochs, signals: Sequence[int]) -> Iterator[Outcome]:
        for lines, position in self._grouped(epochs.turns(self._position)):
            self.step, self._position = self.step + 1, position
            ticket = self._world.broadcast(Ticket(self.step, lines))
            yield _take_part(self._session, self._update, mixture, ticket, self._world)


def follow(
    session: rt.Session, model: Model, config: Config, mixture: Mixture, world: World
) -> None:
    """What every other rank does. It neither reads nor writes the model directory."""
    terms: Any = world.broadcast(None)
    update = terms.accept(session, model, config, mixture, world)
    for variable in _variables(model, update):
        variable.load(world.broadcast(None), session)
    with deferring_signals():  # The leader gets them too, and must be able to finish its step.
        while ticket := world.broadcast(None):
            _take_part(session, update, mixture, ticket, world)


def _variables(model: Model, update: Update) -> list[rt.Variable]:
    return [update.global_step, *model.weights().values(), *update.state]


def _take_part(
    session: rt.Session, update: Update, mixture: Mixture, ticket: Ticket, world: World
) -> Outcome:
    """Lines are dealt out in turn, so all ranks have about the same work."""
    parts = [lines[world.rank :: world.size] for lines in ticket.lines]
    idle = {i for i, part in enumerate(parts) if not len(part)}
    batches = [mixture.batch(ticket.lines[i][:1] if i in idle else x) for i, x in enumerate(parts)]
    return update(session, batches, ticket.step, idle)
