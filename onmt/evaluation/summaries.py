"""Scalars for TensorBoard, under OpenNMT-tf's tags."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from runtime.io.events import FileWriter
from runtime.protos import Summary


def write_scalars(writer: FileWriter, step: int, scalars: Mapping[str, float]) -> None:
    values = [{"tag": tag, "simple_value": value} for tag, value in scalars.items()]
    writer.add_summary(Summary(value=values), step)


class EvaluationBoard:
    def __init__(self, model_dir: Path, own: Sequence[str]) -> None:
        self._model_dir, self._own = model_dir, own
        self._writers: dict[str, FileWriter] = {}

    def add(self, metrics: Mapping[str, float]) -> None:
        step, own = int(metrics["global_step"]), {name: metrics[name] for name in self._own}
        external = {
            f"external_evaluation/{k}": v
            for k, v in metrics.items()
            if k not in (*own, "global_step")
        }
        for run, scalars in {"eval": own, "external_eval": external}.items():
            if scalars:
                if run not in self._writers:
                    self._writers[run] = FileWriter(self._model_dir / run)
                write_scalars(self._writers[run], step, scalars)

    def close(self) -> None:
        for writer in self._writers.values():
            writer.close()
