"""Keeps the highest version that works loaded, as exports come and go."""

import contextlib
import gc
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from onmt.errors import UserError
from onmt.inference.engine import InferenceEngine
from onmt.inference.exports import versions
from onmt.inference.scheduler import Scheduler
from runtime.saved_model import DEFAULT_SIGNATURE, FILE_NAME

logger = logging.getLogger(__name__)


class Servable(NamedTuple):
    version: int
    engine: InferenceEngine
    scheduler: Scheduler

    @property
    def signature(self) -> Any:
        return self.engine.signatures[DEFAULT_SIGNATURE]


class Versions:
    """A request keeps the servable that it started with, so a change of version drops none."""

    def __init__(self, base: Path, load: Callable[[int, Path], Servable]) -> None:
        self._base, self._load = base, load
        self._failures: dict[int, tuple[object, str]] = {}  # The state of its files, and the error.
        self._retired: list[int] = []
        self._has_garbage = False
        if not (first := self._load_highest(None)):
            for _, error in self._failures.values():
                raise UserError(error)
            raise UserError(
                f"{base} has no numbered folder. "
                "Give the folder above an export, such as run/export/latest."
            )
        self.current = first

    def refresh(self) -> None:
        """May take seconds, so it belongs on a thread of its own."""
        if self._has_garbage:
            gc.collect()  # A graph is full of cycles.
        loaded = self._load_highest(self.current.version)
        self._has_garbage = loaded is not None
        if loaded:
            self._retired = [x for x in self._retired[-9:] if x != loaded.version] + [
                self.current.version
            ]
            self.current = loaded

    def _load_highest(self, current: int | None) -> Servable | None:
        found = versions(self._base)
        self._failures = {key: x for key, x in self._failures.items() if key in found}
        for version, path in reversed(found.items()):
            if version == current:
                break
            state = _state_of(path)
            if version in self._failures and self._failures[version][0] == state:
                continue  # It is tried again once a copy that is under way has changed it.
            try:
                if not (path / FILE_NAME).is_file():  # Nor is a model directory, with its code.
                    raise UserError(f"{path} has no {FILE_NAME}.")
                servable = self._load(version, path)
            except Exception as error:
                logger.error("Version %d is refused: %s", version, error)
                self._failures = {**self._failures, version: (state, str(error))}
                continue
            self._failures = {key: x for key, x in self._failures.items() if key != version}
            logger.info("Serving version %d", version)
            return servable
        return None

    def statuses(self) -> list[dict[str, Any]]:
        """As TensorFlow Serving reports them, from the highest version."""
        errors = dict.fromkeys(self._retired, "") | {k: x for k, (_, x) in self._failures.items()}
        current = self.current.version
        return [
            {
                "version": version,
                "state": "AVAILABLE" if version == current else "END",
                "status": {
                    "error_code": "INVALID_ARGUMENT" if error else "OK",
                    "error_message": error,
                },
            }
            for version, error in sorted((errors | {current: ""}).items(), reverse=True)
        ]


def _state_of(folder: Path) -> object:
    with contextlib.suppress(OSError):  # Files may vanish under it.
        return {(x, x.stat().st_size, x.stat().st_mtime_ns) for x in folder.rglob("*")}
    return object()
