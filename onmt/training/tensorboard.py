"""What TensorBoard shows of a training: its scalars, its graph and its embeddings."""

from collections.abc import Mapping
from pathlib import Path

from google.protobuf import text_format

import runtime as rt
from onmt.evaluation.summaries import write_scalars
from onmt.models import Model
from onmt.training.progress import Speed, Work
from runtime.io.events import FileWriter
from runtime.io.files import write_file
from runtime.protos import ProjectorConfig

# The projector is slow with more, and a vocabulary starts with its most frequent tokens.
PROJECTED_TOKENS = 10_000


class TrainingBoard:
    """Writes training summaries every `every` steps, to a new event file that starts at `step`."""

    def __init__(self, directory: Path, session: rt.Session, step: int, every: int) -> None:
        self._first, self._every = step + 1, every
        self._writer, self._speed = FileWriter(directory, session.graph_def), Speed()
        self._writer.add_restart(self._first)

    def add(self, step: int, scalars: Mapping[str, float], work: Work) -> None:
        speed = self._speed
        speed.add(work)
        if step % self._every == 0:
            scalars = {
                **scalars,
                "global_step/sec": speed.steps / speed.seconds,
                "words_per_sec/source": speed.source_tokens / speed.seconds,
                "words_per_sec/target": speed.target_tokens / speed.seconds,
            }
        elif step != self._first:
            return
        write_scalars(self._writer, step, scalars)
        self._speed = Speed()

    def close(self) -> None:
        self._writer.close()


def project_embeddings(directory: Path, session: rt.Session, model: Model) -> None:
    """Writes the vectors to files, since TensorBoard reads a checkpoint only through TensorFlow."""
    (directory / "projector").mkdir(exist_ok=True)
    config, files = ProjectorConfig(), {}
    for inputter in dict.fromkeys(inputter.owner for inputter in model.examples.embedders):
        name, table = (
            inputter.path_of("embedding"),
            session.run(inputter.table())[:PROJECTED_TOKENS],
        )
        stem, tokens = (
            f"projector/{name.replace('/', '_')}",
            inputter.vocabulary.decode(range(len(table))),
        )
        files[f"{stem}.bytes"] = table.tobytes()
        files[f"{stem}.txt"] = "".join(f"{token}\n" for token in tokens).encode()
        config.embeddings.add(
            tensor_name=name,
            tensor_path=f"{stem}.bytes",
            tensor_shape=table.shape,
            metadata_path=f"{stem}.txt",
        )
    files["projector_config.pbtxt"] = text_format.MessageToString(config).encode()
    for name, content in files.items():
        write_file(directory / name, content)
