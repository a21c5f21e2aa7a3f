"""The evaluation history of a training, and the early stopping criterion."""

import json
import logging
import math
from pathlib import Path

from onmt.config.schema import EarlyStopping
from onmt.errors import UserError
from onmt.text.lines import read_lines
from runtime.io.files import write_file

logger = logging.getLogger(__name__)


class History:
    """The file has a JSON object on each line. Evaluations after `step` are forgotten."""

    def __init__(self, path: Path, step: int) -> None:
        self._path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        self.read(step)

    def read(self, step: int) -> None:
        path = self._path
        try:
            entries = map(json.loads, filter(None, read_lines(path) if path.is_file() else ()))
            self.entries: list[dict[str, float]] = [x for x in entries if x["global_step"] <= step]
        except (ValueError, LookupError, TypeError):
            raise UserError(f"{path} is damaged. Delete it, to go on without it.") from None

    def note_corpus(self, checksums: list[int]) -> None:
        """Stores the evaluation files' checksums, and warns if earlier entries used other files."""
        path = self._path.with_name("checksums.json")
        own = json.dumps({"files": checksums}).encode()
        stored = path.read_bytes() if self.entries and path.is_file() else own
        # Earlier releases stored a bare list, with checksums that are not comparable.
        if stored != own and not stored.startswith(b"["):
            logger.warning(
                "The evaluation files have changed, but early stopping and the best export still "
                "compare with the older results. To compare afresh, delete %s.",
                self._path,
            )
        write_file(path, own)

    def at(self, step: int) -> dict[str, float] | None:
        return next((x for x in self.entries if x["global_step"] == step), None)

    def add(self, metrics: dict[str, float]) -> None:
        self.entries.append(metrics)
        write_file(self._path, "".join(f"{json.dumps(x)}\n" for x in self.entries).encode())

    @property
    def last_added(self) -> float:
        """The Unix time of the last evaluation, so that `eval_delay` holds across a resume."""
        return self._path.stat().st_mtime if self.entries and self._path.exists() else -math.inf

    def is_best(self, metrics: dict[str, float], name: str) -> bool:
        return all(_merit(metrics, name) > merit for merit in self._merits(name))

    def has_stalled(self, rule: EarlyStopping) -> bool:
        """Whether none of the last `rule.steps` beat the best before them by enough."""
        merits = self._merits(rule.metric)
        earlier, recent = merits[: -rule.steps], merits[-rule.steps :]
        return bool(earlier) and max(recent) - max(earlier) <= rule.min_improvement

    def _merits(self, name: str) -> list[float]:
        return [_merit(entry, name) for entry in self.entries if name in entry]


def _merit(metrics: dict[str, float], name: str) -> float:
    return -metrics[name] if name in ("loss", "perplexity") else metrics[name]
