"""What the process that leads a training tells those that help it."""

import dataclasses
import hashlib
from typing import NamedTuple

import numpy as np

import runtime as rt
from onmt.checkpoints.checkpoint import fingerprints
from onmt.config.schema import Config
from onmt.data.mixture import Mixture
from onmt.errors import UserError
from onmt.models import Model
from onmt.training.update import Update
from runtime.distributed.mpi import World


class Ticket(NamedTuple):
    """One update to make: its number, and the lines of each of its batches."""

    step: int
    lines: list[np.ndarray]


class Terms(NamedTuple):
    seed: int
    batch_size: int
    digests: dict[str, str]  # Of what all must have in common.

    @classmethod
    def of(
        cls, seed: int, model: Model, config: Config, mixture: Mixture, update: Update
    ) -> "Terms":
        shapes = [(x.op.name, x.dims) for x in (*model.weights().values(), *update.state)]
        common = {
            "model": repr(shapes).encode(),
            "vocabularies": repr(fingerprints(model)).encode(),
            "params": repr((config.params, update.batches)).encode(),
            "training files": mixture.fingerprint.encode(),
        }
        digests = {key: hashlib.sha256(x).hexdigest() for key, x in common.items()}
        return cls(seed, update.batch_size, digests)

    def accept(
        self,
        session: rt.Session,
        model: Model,
        config: Config,
        mixture: Mixture,
        world: World | None = None,
    ) -> Update:
        """Adds the same update to this process's graph."""
        train = dataclasses.replace(config.train, batch_size=self.batch_size)
        rt.set_random_seed(self.seed)
        update = Update(session, model, dataclasses.replace(config, train=train), 1, world)
        for key, digest in self.of(self.seed, model, config, mixture, update).digests.items():
            if digest != self.digests[key]:
                raise UserError(
                    f"This process and the one that leads the training differ in their {key}. "
                    "Give all of them the same command and the same files."
                )
        return update
