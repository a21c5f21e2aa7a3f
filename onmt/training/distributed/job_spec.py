"""The job specification and the tasks that the leading process sends to its workers."""

import dataclasses
import hashlib
from typing import NamedTuple

import numpy as np

import runtime as rt
from onmt.checkpoints.checkpoint import fingerprints
from onmt.data.mixture import Mixture
from onmt.errors import UserError
from onmt.training.job import TrainingJob
from onmt.training.update import Update
from runtime.distributed.mpi import World


class UpdateTask(NamedTuple):
    """One update to make: its number, and the examples of each of its batches."""

    step: int
    examples: list[np.ndarray]


class JobSpec(NamedTuple):
    seed: int
    batch_size: int
    digests: dict[str, str]  # Hashes of what must be identical in all processes.

    @classmethod
    def of(cls, seed: int, job: TrainingJob, mixture: Mixture, update: Update) -> "JobSpec":
        shapes = [(x.op.name, x.dims) for x in (*job.model.weights().values(), *update.state)]
        sampling = [bool(x.tokenizer.sampler()) for x in job.model.examples.texts]
        common = {
            "model": repr(shapes).encode(),
            "vocabularies": repr(fingerprints(job.model)).encode(),
            "params": repr((job.config.params, update.batches)).encode(),
            "training files": mixture.fingerprint().encode(),
            "transforms": repr((job.config.data.train_transforms, sampling)).encode(),
        }
        digests = {key: hashlib.sha256(x).hexdigest() for key, x in common.items()}
        return cls(seed, update.batch_size, digests)

    def build_update(
        self, session: rt.Session, job: TrainingJob, mixture: Mixture, world: World | None = None
    ) -> Update:
        """Adds the leader's update to this process's graph, if their jobs are the same."""
        train = dataclasses.replace(job.config.train, batch_size=self.batch_size)
        rt.set_random_seed(self.seed)
        update = Update(session, job.model, dataclasses.replace(job.config, train=train), 1, world)
        for key, digest in self.of(self.seed, job, mixture, update).digests.items():
            if digest != self.digests[key]:
                raise UserError(
                    f"This process and the one that leads the training differ in their {key}. "
                    "Give all of them the same command and the same files."
                )
        return update
