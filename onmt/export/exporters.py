"""The exports that a training makes of its evaluated checkpoints."""

from pathlib import Path

import numpy as np

import runtime as rt
from onmt.checkpoints.checkpoint import Checkpoint
from onmt.checkpoints.directory import ModelDirectory
from onmt.config.schema import Config, listed
from onmt.evaluation.metrics import spelled
from onmt.export.exporting import export
from onmt.inference.exports import versions
from onmt.inference.options import DecodingOptions
from onmt.models import Model
from runtime.io.bundle import BundleReader
from runtime.io.files import clear_partial, locking, remove_folder
from runtime.saved_model import variables_prefix

_FOLDERS = {"last": "latest", "final": "final", "best": "best"}
KEPT = 5


class Exporters:
    def __init__(self, model: Model, config: Config, directory: ModelDirectory) -> None:
        self._model, self._config, self._directory = model, config, directory
        self._names = [
            spelled(x, _FOLDERS, "eval.exporters") for x in listed(config.eval.exporters)
        ]
        if self._names:
            DecodingOptions.of(model.task, config)  # Reports invalid options before training.

    def __call__(self, name: str, checkpoint: Checkpoint) -> None:
        """Exports the checkpoint, if the exporter `name` is enabled and has not exported it yet."""
        if name not in self._names:
            return
        base = self._directory.path / "export" / _FOLDERS[name]
        newest = next(reversed(versions(base).values()), None)
        if not (newest and self._holds(newest, checkpoint)):
            export(self._model, checkpoint, self._config, base)
        with locking(base, waits=True):
            clear_partial(base, "[0-9]*")
            for old in list(versions(base).values())[:-KEPT]:
                remove_folder(old)

    def _holds(self, folder: Path, checkpoint: Checkpoint) -> bool:
        try:
            stored = BundleReader(variables_prefix(folder))
            return stored.read("global_step") == checkpoint.step and all(
                np.array_equal(stored.read(name), x) for name, x in checkpoint.weights(self._model)
            )
        except rt.errors.OpError:
            return False
