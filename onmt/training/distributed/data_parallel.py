"""Synchronous data parallelism on MPI ranks. Rank 0 runs the trainer, and all share each batch."""

import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import runtime as rt
from onmt.config.session import chosen_device
from onmt.data.epochs import Epochs
from onmt.data.mixture import Mixture
from onmt.errors import UserError
from onmt.models import Model
from onmt.training.corpora import open_mixture
from onmt.training.distributed.job_spec import JobSpec, UpdateTask
from onmt.training.interruption import deferring_signals
from onmt.training.job import TrainingJob, TrainingResult
from onmt.training.trainer import Trainer
from onmt.training.update import StepResult, Update
from onmt.training.validation import Validation
from runtime.distributed.mpi import World

logger = logging.getLogger(__name__)


def narrow_to_rank(config: Any, device: str | None, world: World) -> None:
    """Gives this rank's ConfigProto its share of the machine's cores, and a GPU of its own."""
    config.intra_op_parallelism_threads = config.intra_op_parallelism_threads or world.threads
    if chosen_device(device, None, config) == "cuda":
        from runtime.backends.cuda import cupy_device

        options, place = config.gpu_options, world.local_rank
        listed = options.visible_device_list.split(",")
        if any(listed) and place >= len(listed):
            raise UserError("gpu_options.visible_device_list needs a GPU for each local rank.")
        # A launcher may show each rank only its own GPU, as Slurm's --gpus-per-task does.
        own = 0 if cupy_device.device_count() == 1 else place
        options.visible_device_list = listed[place] if any(listed) else str(own)


def train_as_rank(
    job: TrainingJob, world: World, open_session: Callable[..., rt.Session]
) -> TrainingResult:
    mixture = open_mixture(job)
    with open_session(world=world) as session:
        if world.rank:
            _follow(session, job, mixture, world)
            return TrainingResult(job.directory.path)
        logger.info("Training on %s.", ", ".join(world.names))
        with job.directory.locked_for_training():
            return _Leader(session, job, world).train(mixture)


class _Leader(Trainer):
    def __init__(self, session: rt.Session, job: TrainingJob, world: World) -> None:
        super().__init__(session, job, world.size, world)
        self._world = world

    def _run(self, mixture: Mixture, validation: Validation | None) -> dict[str, float] | None:
        world, update = self._world, self._update
        world.broadcast(JobSpec.of(self._seed, self._job, mixture, update))
        for variable in _variables(self._model, update):
            world.broadcast(self._session.run(variable))
        metrics = super()._run(mixture, validation)
        world.broadcast(None)
        return metrics

    def _steps(
        self, mixture: Mixture, epochs: Epochs, signals: Sequence[int]
    ) -> Iterator[StepResult]:
        for examples, position in self._grouped(epochs.batch_examples(self._position)):
            self.step, self._position = self.step + 1, position
            task = self._world.broadcast(UpdateTask(self.step, examples))
            yield _run_shard(self._session, self._update, mixture, task, self._seed, self._world)


def _follow(session: rt.Session, job: TrainingJob, mixture: Mixture, world: World) -> None:
    """The training loop of every rank but 0. It neither reads nor writes the model directory."""
    spec: Any = world.broadcast(None)
    update = spec.build_update(session, job, mixture, world)
    for variable in _variables(job.model, update):
        variable.load(world.broadcast(None), session)
    with deferring_signals():  # The leader gets them too, and must be able to finish its step.
        while task := world.broadcast(None):
            _run_shard(session, update, mixture, task, spec.seed, world)


def _variables(model: Model, update: Update) -> list[rt.Variable]:
    return [update.global_step, *model.weights().values(), *update.state]


def _run_shard(
    session: rt.Session, update: Update, mixture: Mixture, task: UpdateTask, seed: int, world: World
) -> StepResult:
    """Runs this rank's shard of an update. Lines are assigned round robin, to balance the work."""
    shards = [x[world.rank :: world.size] for x in task.examples]
    idle = {i for i, shard in enumerate(shards) if not len(shard)}
    batches = [
        mixture.batch(task.examples[i][:1] if i in idle else x, seed) for i, x in enumerate(shards)
    ]
    return update(session, batches, task.step, idle)
