"""Event files, which TensorBoard reads. tensorboardX writes them."""

from __future__ import annotations

import os
import time
from pathlib import Path
from typing import Any

from runtime.graph.graph import Graph
from runtime.io.files import naming


class FileWriter:
    """Writes summaries to a new event file for TensorBoard. It works with `with`.

    Args:
        logdir: The directory of the file, which is created if necessary.
        graph: A `Graph` or `GraphDef` to write first.
    """

    def __init__(self, logdir: str | Path, graph: Any = None) -> None:
        from tensorboardX.event_file_writer import EventsWriter

        self._logdir = Path(logdir)
        self._logdir.mkdir(parents=True, exist_ok=True)
        # Its name has only whole seconds. An absolute path is never taken for a cloud's.
        unique = f".{time.time_ns()}.{os.getpid()}"
        with naming(self._logdir):
            self._writer = EventsWriter(str(self._logdir.absolute() / "events"), unique)
        if graph is not None:
            self.add_graph(graph)

    def get_logdir(self) -> str:
        """Returns the directory of the event file."""
        return str(self._logdir)

    def add_summary(self, summary: Any, global_step: int | None = None) -> None:
        """Writes a summary.

        Args:
            summary: A `Summary` message, or the serialized one that a summary op returns.
            global_step: Its position on TensorBoard's step axis; by default 0.
        """
        from tensorboardX.proto.summary_pb2 import Summary

        content = summary if isinstance(summary, bytes) else summary.SerializeToString()
        self._write(step=int(global_step or 0), summary=Summary.FromString(content))

    def add_graph(self, graph: Any) -> None:
        """Writes a `Graph` or a `GraphDef`, for TensorBoard to draw."""
        definition = graph.as_graph_def(add_shapes=True) if isinstance(graph, Graph) else graph
        self._write(graph_def=definition.SerializeToString())

    def add_restart(self, global_step: int) -> None:
        """Marks a restart, so that TensorBoard discards earlier events from `global_step` on."""
        self._write(step=global_step, session_log={"status": "START"})

    def flush(self) -> None:
        """Flushes the event file. Every `add_` method does that already."""
        self._writer.flush()

    def close(self) -> None:
        """Flushes and closes the event file."""
        with naming(self._logdir):
            self._writer.close()

    def __enter__(self) -> FileWriter:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _write(self, **fields: Any) -> None:
        from tensorboardX.proto.event_pb2 import Event

        with naming(self._logdir):
            self._writer.write_event(Event(wall_time=time.time(), **fields))
            self._writer.flush()
