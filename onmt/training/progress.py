"""Shows how training goes: a bar on a terminal, and log lines anywhere else."""

import contextlib
import logging
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from onmt.config.schema import Train

logger = logging.getLogger(__name__)

# After this many seconds without a log line, the next step logs one, despite `save_summary_steps`.
MAX_SILENT_SECONDS = 45


class Work(NamedTuple):
    """The tokens that a step processed, and its duration."""

    source_tokens: int
    target_tokens: int
    seconds: float


class Status(NamedTuple):
    step: int
    epoch: int  # From 1.
    loss: float
    learning_rate: float


# Called after each step.
Report = Callable[[Status, Work], None]


class Speed:
    """Sums over the steps since the last report. Saving and evaluating do not count."""

    def __init__(self) -> None:
        self.steps, self.seconds, self.source_tokens, self.target_tokens = 0, 0.0, 0, 0

    def add(self, work: Work) -> None:
        self.steps += 1
        self.seconds += work.seconds
        self.source_tokens += work.source_tokens
        self.target_tokens += work.target_tokens


class LogLines:
    """The lines that OpenNMT-tf logs, and one with the epoch and the learning rate."""

    def __init__(self, every: int) -> None:
        self._every, self._speed = every, Speed()
        self._logged_at: float | None = None

    def __call__(self, status: Status, work: Work) -> None:
        step, loss, speed, now = status.step, status.loss, self._speed, time.monotonic()
        speed.add(work)
        if self._logged_at is None:
            logger.info("loss = %.8g, step = %d", loss, step)
        elif step % self._every == 0 or now - self._logged_at > MAX_SILENT_SECONDS:
            logger.info("loss = %.8g, step = %d (%.3f sec)", loss, step, now - self._logged_at)
            logger.info("source_words/sec: %d", speed.source_tokens / speed.seconds)
            logger.info("target_words/sec: %d", speed.target_tokens / speed.seconds)
            logger.info("global_step/sec: %g", speed.steps / speed.seconds)
        else:
            return
        logger.info("epoch = %d, learning_rate = %.6g", status.epoch, status.learning_rate)
        self._logged_at, self._speed = now, Speed()


@contextlib.contextmanager
def showing_progress(first: int, train: Train, seconds: float) -> Iterator[Report]:
    """`first` and `seconds` are the steps and the time of earlier runs."""
    if not (sys.stderr.isatty() and logger.isEnabledFor(logging.INFO)):
        yield LogLines(train.save_summary_steps)
        return
    layout = "step {n}{postfix}"
    span: dict[str, Any] = {"initial": first, "total": train.train_steps}
    limit = 60 * train.max_minutes if train.max_minutes else None
    if limit:
        layout = "{percentage:3.0f}% |{bar}| {remaining} left{postfix}"
        span = {"initial": seconds, "total": limit}
    elif train.train_steps is not None:
        layout = "step {n}/{total} |{bar}| {remaining} left{postfix}"
    from tqdm import tqdm  # Slow to import, and only a terminal needs it.
    from tqdm.contrib.logging import logging_redirect_tqdm

    bar = tqdm(**span, bar_format=layout, dynamic_ncols=True, smoothing=0.02)
    speed = Speed()

    def report(status: Status, work: Work) -> None:
        speed.add(work)
        bar.set_postfix_str(
            f"epoch {status.epoch}, loss {status.loss:.3f}, lr {status.learning_rate:.2g}, "
            f"{speed.target_tokens / speed.seconds:,.0f} words/s",
            refresh=False,
        )
        bar.update(min(work.seconds, limit - bar.n) if limit else 1)

    with bar, logging_redirect_tqdm():
        yield report
