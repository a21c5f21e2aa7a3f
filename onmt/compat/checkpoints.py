"""Reads a checkpoint of OpenNMT-tf as if it had our names and layouts."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from onmt.compat.layer_names import Stored
from onmt.compat.names import embeddings, stored_tensors
from onmt.inputters.text import Embedder
from onmt.models import Model
from onmt.text.vocabulary import Vocabulary, read_entries
from runtime.io.bundle import BundleReader

OPTIMIZER_SCOPE = "optim/"
TOKEN_LIST_SUFFIX = "_embs.txt"
_SLOTS = [
    f"/{optimizer}{number}"
    for optimizer in ("Adam", "AdaMax", "Adadelta", "Adagrad", "Momentum", "RMSProp")
    for number in ("", "_1", "_2")
]

Shape = tuple[int, ...]


class _Place(NamedTuple):
    name: str
    shape: Shape
    transposed: bool
    rows: slice


class OriginalTensors:
    """An OpenNMT-tf checkpoint under onmt's names, with the `shapes` and `read` of a BundleReader.

    Unknown tensors keep their names. `wanted` has the shapes of onmt's variables, which determine
    where a fused kernel is split.
    """

    def __init__(self, bundle: BundleReader, model: Model, wanted: Mapping[str, Shape]) -> None:
        self._read = functools.lru_cache(maxsize=1)(bundle.read)
        self._places: dict[str, list[_Place]] = {}
        self.shapes = {
            name.removeprefix(OPTIMIZER_SCOPE): shape for name, shape in bundle.shapes.items()
        }
        self._names = dict(zip(self.shapes, bundle.shapes, strict=True))
        for stored in stored_tensors(model):
            for slot in ("", *_SLOTS):
                if (shape := self.shapes.pop(stored.name + slot, None)) is not None:
                    self._place(stored, slot, shape, wanted)
        # The optimizer's other state, such as that of float16 training, is not used.
        for name, stored_as in self._names.items():
            if stored_as.startswith(OPTIMIZER_SCOPE) and not name.endswith("_power"):
                self.shapes.pop(name, None)
        self._names["iterations"], self.shapes["iterations"] = "global_step", ()

    def _place(self, stored: Stored, slot: str, shape: Shape, wanted: Mapping[str, Shape]) -> None:
        if len(shape) == 3:  # A convolution, which is a dense layer on windows here.
            shape = shape[0] * shape[1], shape[2]
        start = 0
        for part in stored.parts:
            own, rows = shape[::-1] if stored.transposed else shape, slice(start, None)
            if len(stored.parts) > 1:
                # The last part takes what is left, so that a wrong size shows in its shape.
                size = own[0] if part == stored.parts[-1] else wanted.get(part, [0])[0]
                rows = slice(start, start := min(start + size, own[0]))
                own = rows.stop - rows.start, *own[1:]
            places = self._places.setdefault(part + slot, [])
            if places:
                own = *own[:-1], self.shapes[part + slot][-1] + own[-1]
            places.append(_Place(stored.name + slot, shape, stored.transposed, rows))
            self.shapes[part + slot] = own

    def read(self, name: str) -> np.ndarray:
        if name not in self._places:
            return self._read(self._names[name])
        pieces = []
        for stored, shape, transposed, rows in self._places[name]:
            tensor = self._read(self._names[stored]).reshape(shape or 1)
            pieces.append((tensor.T if transposed else tensor)[rows])
        return np.concatenate(pieces, -1).reshape(self.shapes[name])


def token_lists(directory: Path, model: Model) -> list[tuple[Embedder, Path]]:
    """Returns the files in which OpenNMT-tf lists each embedding's tokens, with <unk> last.

    It writes them for TensorBoard's projector.
    """
    return [
        (embedder, directory / f"{name.replace('/', '_')}.txt")
        for embedder, name in embeddings(model).items()
    ]


def recorded_vocabularies(directory: Path, model: Model) -> dict[str, Vocabulary]:
    """Returns the vocabularies that OpenNMT-tf's token lists record, by vocabulary key."""
    return {
        embedder.vocabulary_file_key: Vocabulary(read_entries(path)[:-1], path)
        for embedder, path in token_lists(directory, model)
        if path.is_file()
    }
