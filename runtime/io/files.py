"""Atomic writes of files and directories: a crash leaves the old content or all of the new."""

import contextlib
import filecmp
import logging
import os
import shutil
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from runtime.io.system import PARTIAL, exchange, lock, rename, sync

logger = logging.getLogger(__name__)


@contextlib.contextmanager
def naming(path: str | Path, temporary: Path | None = None) -> Iterator[None]:
    """Sets an OSError's filename to `path`, if it has none or names a file under `temporary`."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename is None:
            error.filename = str(path)
        elif temporary and Path(str(error.filename)).is_relative_to(temporary):
            error.filename = str(path / Path(error.filename).relative_to(temporary))
        raise


@contextlib.contextmanager
def replacing(path: str | Path) -> Iterator[BinaryIO]:
    """Yields a temporary file, which atomically replaces `path` once it is written and synced."""
    temporary = Path(f"{path}{PARTIAL}")
    try:
        with naming(path, temporary):
            with temporary.open("wb") as file:
                yield file
            sync(temporary)
            rename(temporary, Path(path))
            sync(temporary.parent)
    finally:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            temporary.unlink()


def write_file(path: str | Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


@contextlib.contextmanager
def publishing(
    path: Path, last: Sequence[str] = (), obsolete: Collection[Path] = (), is_busy: bool = False
) -> Iterator[Path]:
    """Yields an empty folder, whose files are in the folder `path` after the block.

    A new or empty folder appears in one rename. An existing one keeps its other files. If the new
    files change several of its own, it is exchanged with a copy in one step. Otherwise, or where
    the system cannot do that, they move in one by one. The caller must keep other writers out.

    Args:
        path: The folder.
        last: Patterns of the names that move in last, in order, since they announce the others.
        obsolete: Files in the folder to remove.
        is_busy: Whether something else works below the folder, which must then stay where it is.
    """
    target = path.resolve()
    can_move = not (is_busy or (target.exists() and _cannot_be_renamed(target)))
    staging = Path(f"{target}{PARTIAL}") if can_move else target / f"new{PARTIAL}"
    try:
        with naming(path, staging):
            shutil.rmtree(staging, ignore_errors=True)
            staging.mkdir(parents=True)
            yield staging
            files = _files_in(staging)
            for each in [*staging.rglob("*"), staging]:
                sync(each)
            dropped = {x.relative_to(path) for x in obsolete}.difference(files)
            if can_move and not any(target.glob("*")):
                rename(staging, target)
            elif not (can_move and _swap(staging, target, files, dropped)):
                for name in sorted(files, key=lambda x: [x.match(end) for end in reversed(last)]):
                    (target / name).parent.mkdir(parents=True, exist_ok=True)
                    rename(staging / name, target / name)
                    sync((target / name).parent)
                for name in dropped:
                    (target / name).unlink(missing_ok=True)
            sync(staging.parent)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _cannot_be_renamed(folder: Path) -> bool:
    contains_cwd = Path.cwd().is_relative_to(folder)
    return contains_cwd or os.path.ismount(folder) or not os.access(folder.parent, os.W_OK)


def _files_in(folder: Path) -> list[Path]:
    return sorted(x.relative_to(folder) for x in folder.rglob("*") if not x.is_dir())


def _swap(staging: Path, target: Path, files: Sequence[Path], dropped: Collection[Path]) -> bool:
    """Hard-links the files that `target` keeps into `staging`, and exchanges the two atomically.

    Returns False if fewer than two existing files change, or if the system cannot do it.
    """
    replaced = (x for x in files if (target / x).is_file())
    if sum(not filecmp.cmp(staging / x, target / x, shallow=False) for x in replaced) < 2:
        return False

    def ignored(folder: str, names: list[str]) -> list[str]:
        own = Path(folder).relative_to(target)
        return [x for x in names if own / x in files or own / x in dropped]

    try:
        shutil.copytree(target, staging, True, ignored, os.link, dirs_exist_ok=True)
    except OSError:
        return False
    return exchange(staging, target)


def remove_folder(path: Path) -> None:
    """Removes a directory atomically, by renaming it first."""
    renamed = Path(f"{path}{PARTIAL}")
    shutil.rmtree(renamed, ignore_errors=True)
    rename(path, renamed)
    shutil.rmtree(renamed)


def clear_partial(folder: Path, pattern: str = "*") -> None:
    """Removes the temporary files of crashed writers. The caller must lock out live ones."""
    for path in folder.glob(f"{pattern}{PARTIAL}"):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


@contextlib.contextmanager
def locking(folder: Path, waits: bool) -> Iterator[None]:
    """Creates the folder, and locks it. Unless it `waits`, it may raise BlockingIOError."""
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(lock(folder, waits))
        except BlockingIOError:
            raise
        except OSError as error:  # Some network file systems have no locks.
            logger.warning("Cannot lock %s against a second writer: %s.", folder, error.strerror)
        yield
