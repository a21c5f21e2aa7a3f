"""Initializes a training's variables: from a checkpoint, pretrained embeddings or at random."""

import logging

import runtime as rt
from onmt.checkpoints.checkpoint import AVERAGE_SUFFIX, Checkpoint
from onmt.checkpoints.directory import reading
from onmt.inputters import WordEmbedder
from onmt.models import Model
from onmt.training.update import Update

logger = logging.getLogger(__name__)


def resume(session: rt.Session, model: Model, update: Update, checkpoint: Checkpoint) -> None:
    slots = update.optimizer.variables()
    with reading(checkpoint.prefix):
        state = [update.global_step, *slots, *update.averages.values()]
        missing = checkpoint.resume(session, model, state)
    if not update.averages and any(x.endswith(AVERAGE_SUFFIX) for x in checkpoint.bundle.shapes):
        logger.warning("Without train.moving_average_decay, new checkpoints have no average.")
    if missing.intersection(slots):  # The optimizer's counters would not match new slots.
        missing.update(slots)
        if checkpoint.step:
            logger.warning(
                "%s has no state for this optimizer, which starts afresh.", checkpoint.prefix
            )
    _fill(session, update, missing)


def start(
    session: rt.Session,
    model: Model,
    update: Update,
    initial_checkpoint: Checkpoint | None,
    seed: int,
) -> None:
    """Each weight comes from the initial checkpoint, or pretrained vectors, or its initializer."""
    missing = set(model.weights().values())
    if initial_checkpoint:
        with reading(initial_checkpoint.prefix):
            missing = initial_checkpoint.warm_start(session, model)
    for side, inputter in enumerate(model.examples.embedders):
        if not (isinstance(inputter, WordEmbedder) and inputter.owner is inputter):
            continue
        if inputter.pretrained and inputter.table() in missing:
            inputter.table().load(
                inputter.pretrained.table(inputter.vocabulary, seed + side), session
            )
            missing.remove(inputter.table())
    missing.update([update.global_step, *update.optimizer.variables(), *update.averages.values()])
    _fill(session, update, missing)


def _fill(session: rt.Session, update: Update, missing: set[rt.Variable]) -> None:
    """Initializes variables one at a time, so that at most one is held twice in memory."""
    for variable in sorted(missing.difference(update.averages.values()), key=lambda x: x.name):
        session.run(variable.initializer, {rt.run_counter(): 0})
    for weight, average in update.averages.items():
        if average in missing:
            average.load(session.run(weight), session)
