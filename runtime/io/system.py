"""File operations that POSIX has, and that need more work on Windows."""

import contextlib
import ctypes
import errno
import hashlib
import os
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

# Whatever has this suffix is unfinished, and is garbage once its writer has gone.
PARTIAL = ".partial"

if sys.platform == "win32":
    import _winapi
    import msvcrt

    import filelock

    _SHARE_ALL = 7  # Reading, writing and deleting.
    _ATTEMPTS, _PAUSE_SECONDS = 10, 0.05
    _seeking = threading.Lock()

    def open_shared(path: str | Path, flags: int = os.O_RDONLY) -> int:
        try:
            handle = _winapi.CreateFile(
                os.fspath(path), _winapi.GENERIC_READ, _SHARE_ALL, 0, _winapi.OPEN_EXISTING, 0, 0
            )
        except OSError as error:
            raise type(error)(error.errno, os.strerror(error.errno or 0), str(path)) from None
        return msvcrt.open_osfhandle(handle, flags | os.O_NOINHERIT)

    def narrow_name(path: str) -> bytes:
        short = ctypes.create_unicode_buffer(1 << 15)
        ctypes.windll.kernel32.GetShortPathNameW(path, short, len(short))
        return (short.value or path).encode("mbcs", "replace")

    def read_at(descriptor: int, size: int, offset: int) -> bytes:
        with _seeking:
            before = os.lseek(descriptor, 0, os.SEEK_CUR)
            os.lseek(descriptor, offset, os.SEEK_SET)
            try:
                return os.read(descriptor, size)
            finally:
                os.lseek(descriptor, before, os.SEEK_SET)

    def rename(source: Path, target: Path) -> None:
        if source.is_dir() and target.is_dir():
            target.rmdir()
        for _ in range(_ATTEMPTS):  # A virus scanner or an indexer holds a new file for a moment.
            with contextlib.suppress(PermissionError):
                os.replace(source, target)
                return
            time.sleep(_PAUSE_SECONDS)
        if not target.is_file():
            os.replace(source, target)
            return
        # A file that is open cannot be replaced, but it can move away.
        aside = target.rename(f"{target}.{os.urandom(4).hex()}{PARTIAL}")
        try:
            os.replace(source, target)
        except OSError:
            aside.rename(target)
            raise
        with contextlib.suppress(PermissionError):
            aside.unlink()

    def exchange(first: Path, second: Path) -> bool:
        return False

    def sync(path: Path) -> None:
        if path.is_file():  # A folder cannot be synced, and NTFS journals its changes.
            with path.open("rb+") as file:
                os.fsync(file.fileno())

    @contextlib.contextmanager
    def lock(folder: Path, waits: bool) -> Iterator[None]:
        """A file in the folder would keep it from moving, so the lock is among the user's own."""
        name = hashlib.sha256(os.path.normcase(folder.resolve()).encode()).hexdigest()[:32]
        own = filelock.FileLock(Path(tempfile.gettempdir(), f"onmt-{name}.lock"))
        try:
            own.acquire(blocking=waits)
        except filelock.Timeout:
            raise BlockingIOError(errno.EAGAIN, "It is locked", str(folder)) from None
        try:
            yield
        finally:
            own.release()

else:
    import fcntl

    _AT_FDCWD, _RENAME_EXCHANGE = -100, 2  # The latter is also macOS's RENAME_SWAP.

    read_at = os.pread

    def open_shared(path: str | Path, flags: int = os.O_RDONLY) -> int:
        """Opens a file to read, which others may still delete or replace. It suits `opener=`."""
        return os.open(path, flags)

    def narrow_name(path: str) -> bytes:
        """A file's name for a library that opens it by C's `fopen`, which knows no Unicode."""
        return os.fsencode(path)

    def rename(source: Path, target: Path) -> None:
        """Replaces any file, or empty folder, at `target`."""
        os.replace(source, target)

    def exchange(first: Path, second: Path) -> bool:
        """Swaps two folders in one step. Returns whether the system could."""
        library, names = ctypes.CDLL(None), (bytes(first), bytes(second))
        if sys.platform == "darwin":
            return not library.renamex_np(*names, _RENAME_EXCHANGE)
        call = getattr(library, "renameat2", None)
        return bool(call and not call(_AT_FDCWD, names[0], _AT_FDCWD, names[1], _RENAME_EXCHANGE))

    def sync(path: Path) -> None:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

    @contextlib.contextmanager
    def lock(folder: Path, waits: bool) -> Iterator[None]:
        """Raises BlockingIOError if another has it and this does not wait."""
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX if waits else fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield
        finally:
            os.close(descriptor)
