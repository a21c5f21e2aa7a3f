"""A large training file, tokenized once into mapped arrays that ranks and later runs share."""

import contextlib
import hashlib
import itertools
import json
import logging
import mmap
import os
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from onmt import __version__
from onmt.config.tokenization import tokenizer_files
from onmt.data.change_guard import FileChanged
from onmt.data.numbered_lines import NumberedLines, TokenTable
from onmt.data.prefetch import map_ahead
from onmt.data.text_file import TextFile, as_lengths, text_checksum
from onmt.text.lines import is_compressed, read_lines
from onmt.text.tokenizers import OpenNMTTokenizer, Tokenizer
from runtime.backends.limits import available_cores
from runtime.io.checksums import masked_crc_of_parts
from runtime.io.files import clear_partial, locking, publishing, remove_folder

logger = logging.getLogger(__name__)

VERSION = 1  # It is part of the key, so that releases never read each other's caches.
MIN_BYTES = 1 << 20  # A smaller file is tokenized faster than anyone would notice.
UNUSED_DAYS = 30
_CHUNK_LINES, _BLOCK_BYTES = 2048, 1 << 20
# Each line's ids and its text are the slices between two of `starts` and of `offsets`.
_ARRAYS = {"ids": "<u4", "starts": "<i8", "lengths": "<i2", "text": "u1", "offsets": "<i8"}
_TOKENS, _MANIFEST = "tokens.json", "manifest.json"


def cache_folder() -> Path:
    shared = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("ONMT_CACHE") or Path(shared, "onmt"), "tokens")


class CachedTokens:
    """It has the interface of a `TextFile`, and no longer needs that file.

    Raises:
        KeyError, OSError, TypeError, ValueError: If the cache is missing or damaged.
    """

    start = 0

    def __init__(self, path: str | Path, folder: Path) -> None:
        manifest = json.loads((folder / _MANIFEST).read_bytes())
        self.path, self.checksum = path, manifest["checksum"]
        if manifest != _manifest(folder, self.checksum):
            raise ValueError("a checksum differs")
        self._table = TokenTable(json.loads((folder / _TOKENS).read_bytes()))
        arrays = (_mapped(folder / name, dtype) for name, dtype in _ARRAYS.items())
        self._ids, self._starts, self.lengths, self._text, self._offsets = arrays

    def __len__(self) -> int:
        return len(self.lengths)

    def texts(self, lines: Iterable[int]) -> list[str]:
        return [
            self._text[self._offsets[i] : self._offsets[i + 1]].tobytes().decode() for i in lines
        ]

    def words(self, lines: Iterable[int]) -> NumberedLines:
        chosen = np.fromiter(lines, np.int64)
        starts, counts = self._starts[chosen], self._starts[chosen + 1] - self._starts[chosen]
        bounds = np.append(0, counts.cumsum())
        places = np.arange(bounds[-1]) + np.repeat(starts - bounds[:-1], counts)
        return NumberedLines(self._table, self._ids[places], counts)


def open_tokenized(path: str | Path, tokenizer: Tokenizer) -> CachedTokens | TextFile:
    """From the cache, which it fills if needed; or else as a plain file."""
    is_ours = type(tokenizer).__module__.startswith("onmt.")  # A user's code may change unseen.
    if not (is_ours and os.path.isfile(path) and os.path.getsize(path) >= MIN_BYTES):
        return TextFile(path, tokenizer)
    home = cache_folder() / _key(path, tokenizer)
    try:
        return _open_or_build(path, tokenizer, home)
    except OSError as error:
        logger.warning("Cannot cache the tokens of %s (%s). See ONMT_CACHE.", path, error)
    return TextFile(path, tokenizer)


def _key(path: str | Path, tokenizer: Tokenizer) -> str:
    digest = hashlib.sha256(_description(tokenizer, is_compressed(path)))
    for block in _blocks(Path(path)):
        digest.update(block)
    return digest.hexdigest()


def _description(tokenizer: Tokenizer, is_gzip: bool) -> bytes:
    """All that decides a file's tokens, besides its bytes. The options name subwords by hash."""
    options = Path("options")
    files = tokenizer_files(options, tokenizer) if isinstance(tokenizer, OpenNMTTokenizer) else {}
    return repr(
        (VERSION, __version__, type(tokenizer).__name__, files.get(options), is_gzip)
    ).encode()


def _open_or_build(path: str | Path, tokenizer: Tokenizer, home: Path) -> CachedTokens:
    folder = home / "cache"
    home.parent.mkdir(0o700, parents=True, exist_ok=True)  # The text may be confidential.
    with locking(home, waits=True):  # Other ranks wait here for the one that builds it.
        with contextlib.suppress(OSError):  # It may be another user's.
            os.utime(home)
        with contextlib.suppress(KeyError, OSError, TypeError, ValueError):
            return CachedTokens(path, folder)
        logger.info("Tokenizing %s into %s", path, home)
        _evict_unused(home.parent)
        clear_partial(home)
        if folder.exists():
            remove_folder(folder)
        with publishing(folder) as staging:
            _write(path, tokenizer, staging)
            if _key(path, tokenizer) != home.name:
                raise FileChanged.of(path)
        return CachedTokens(path, folder)


def _evict_unused(root: Path) -> None:
    for home in root.glob("[0-9a-f]" * 64):
        with contextlib.suppress(OSError):
            if time.time() - home.stat().st_mtime > UNUSED_DAYS * 86400:
                with locking(home, waits=False):
                    remove_folder(home)


def _write(path: str | Path, tokenizer: Tokenizer, folder: Path) -> None:
    ids: dict[str, int] = defaultdict(itertools.count().__next__)
    lines, cores = read_lines(path), available_cores()
    chunks = iter(lambda: list(itertools.islice(lines, _CHUNK_LINES)), [])
    tokenized = map_ahead(lambda x: (x, tokenizer.tokenize_all(x)), chunks, 2 * cores, cores)
    checksum, ends = 0, {"starts": 0, "offsets": 0}
    with contextlib.ExitStack() as stack:
        files = {name: stack.enter_context((folder / name).open("wb")) for name in _ARRAYS}

        def append(name: str, values: Iterable[int]) -> None:
            files[name].write(np.fromiter(values, _ARRAYS[name]).tobytes())

        for name in ends:
            append(name, [0])
        for texts, tokens in tokenized:
            checksum, encoded = text_checksum(texts, checksum), list(map(str.encode, texts))
            append("ids", map(ids.__getitem__, itertools.chain.from_iterable(tokens)))
            append("lengths", as_lengths(map(len, tokens)).tolist())
            files["text"].write(b"".join(encoded))
            for name, sizes in {"starts": map(len, tokens), "offsets": map(len, encoded)}.items():
                _, *own = itertools.accumulate(sizes, initial=ends[name])
                append(name, own)
                ends[name] = own[-1]
    (folder / _TOKENS).write_bytes(json.dumps(list(ids)).encode())
    (folder / _MANIFEST).write_bytes(json.dumps(_manifest(folder, checksum)).encode())


def _blocks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(lambda: file.read(_BLOCK_BYTES), b"")


def _manifest(folder: Path, checksum: int) -> dict[str, int]:
    sums = {name: masked_crc_of_parts(_blocks(folder / name)) for name in (*_ARRAYS, _TOKENS)}
    return sums | {"checksum": checksum, "guard": ~checksum}  # A damaged checksum shows too.


def _mapped(path: Path, dtype: str) -> np.ndarray:
    with path.open("rb") as file:
        is_empty = not path.stat().st_size
        return np.frombuffer(
            b"" if is_empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), dtype
        )
