"""The exports that a training makes of its evaluated checkpoints."""

import shutil

from onmt.checkpoints.checkpoint import Checkpoint
from onmt.checkpoints.directory import ModelDirectory
from onmt.config.schema import Config, listed
from onmt.evaluation.metrics import spelled
from onmt.export.exporting import export, versions
from onmt.export.signatures import Decoding
from onmt.models import Model

_FOLDERS = {"last": "latest", "final": "final", "best": "best"}
KEPT = 5


class Exporters:
    def __init__(self, model: Model, config: Config, directory: ModelDirectory) -> None:
        self._model, self._config, self._directory = model, config, directory
        self._names = [
            spelled(x, _FOLDERS, "eval.exporters") for x in listed(config.eval.exporters)
        ]
        if self._names:
            Decoding.of(model.task, config)  # Wrong settings show before any training.

    def __call__(self, name: str, checkpoint: Checkpoint) -> None:
        """Exports the checkpoint, if the exporter of that name is wanted."""
        if name in self._names:
            base = self._directory.path / "export" / _FOLDERS[name]
            export(self._model, checkpoint, self._config, base)
            for old in list(versions(base).values())[:-KEPT]:
                shutil.rmtree(old)
