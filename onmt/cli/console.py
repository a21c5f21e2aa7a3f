"""What all commands share: their flags' style, their logs, and how they fail."""

import argparse
import contextlib
import errno
import gc
import io
import logging
import os
import signal
import sys
from collections.abc import Callable, Iterator
from typing import Any

from onmt.errors import UserError

_WRITE_ERRORS = errno.ENOSPC, errno.EDQUOT, errno.EFBIG

MEMORY_HELP = (
    "TMX, XLIFF, PO, MO, CSV or TSV; a folder of those; or a source and a target text file"
)
MODEL_HELP = "a model directory, or anything that onmt-import takes"


class Parser(argparse.ArgumentParser):
    """Shows an example, and takes `--auto-config` for `--auto_config`."""

    def __init__(self, prog: str, description: str | None, example: str) -> None:
        super().__init__(
            prog,
            description=description,
            epilog=f"example:\n  {example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        words = sys.argv[1:] if args is None else args
        return super().parse_known_args([_with_underscores(word) for word in words], namespace)


def _with_underscores(word: str) -> str:
    if not word.startswith("--"):
        return word
    flag, equals, value = word[2:].partition("=")
    return f"--{flag.replace('-', '_')}{equals}{value}"


def at_least(minimum: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if int(text) < minimum:
            raise argparse.ArgumentTypeError(f"must be at least {minimum}")
        return int(text)

    return integer


def add_language_flags(parser: Any, required: bool = False) -> None:
    for side, example in {"source": "en", "target": "de"}.items():
        parser.add_argument(
            f"--{side}_language", required=required, metavar="CODE", help=f"such as {example}"
        )


def add_device_flag(parser: Any) -> None:
    parser.add_argument(
        "--device",
        choices=["auto", "cpu", "cuda"],
        default="auto",
        help="default: auto, which is the CPU while the CUDA backend is unproven",
    )


class _Shortlist(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, flag: Any = None) -> None:
        path, *counts = values
        if len(counts) not in (0, 2) or not all(x.isdecimal() for x in counts):
            parser.error(f"{flag} takes FILE, or FILE FREQUENT BEST, not {' '.join(values)}")
        namespace.shortlist = (path, *map(int, counts)) if counts else path


def add_shortlist_flag(parser: Any) -> None:
    parser.add_argument(
        "--shortlist",
        nargs="+",
        action=_Shortlist,
        metavar=("FILE", "FREQUENT BEST"),
        help="a lexicon (lex.s2t): search only among the FREQUENT first tokens, and the BEST for "
        "each source token (default: 100 100)",
    )


@contextlib.contextmanager
def console(log_level: str = "INFO", expected: tuple[type[Exception], ...] = ()) -> Iterator[None]:
    """Sends results to stdout and logs to stderr, as UTF-8, and ends a failure with its message."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="\n")
    if isinstance(sys.stderr, io.TextIOWrapper):
        sys.stderr.reconfigure(encoding="utf-8", errors="backslashreplace")
    logging.basicConfig(format="%(levelname)s:onmt:%(message)s", level=log_level)
    for library in ("httpx", "httpx2"):  # They log every request of a download.
        logging.getLogger(library).setLevel(logging.WARNING)
    explained: tuple[type[Exception], ...] = (UserError, OSError, *expected)
    try:
        yield
        sys.stdout.flush()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except explained as error:
        if _is_broken_pipe(error):
            _discard_output()  # The reader has left, as `head` does.
            return
        if log_level == "DEBUG":
            raise
        message = str(error)
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}."
        elif isinstance(error, OSError) and error.errno in _WRITE_ERRORS:
            # Every other file that we write gives its name to the error.
            message = f"Cannot write to standard output: {error.strerror}."
            _discard_output()
        sys.exit(f"Error: {message}")


@contextlib.contextmanager
def without_garbage_collection() -> Iterator[None]:
    """For imports and loading, which make many objects and no garbage."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.unfreeze()  # The two move all objects to the oldest generation, without visiting them.
        if was_enabled:
            gc.enable()


def _is_broken_pipe(error: Exception) -> bool:
    if sys.platform == "win32" and isinstance(error, OSError) and error.errno == errno.EINVAL:
        return not error.filename
    return isinstance(error, BrokenPipeError)


def _discard_output() -> None:
    """Or else Python would complain when it flushes at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
