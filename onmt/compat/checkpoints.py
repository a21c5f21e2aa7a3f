"""Reads a checkpoint of OpenNMT-tf as if it had our names and layouts."""

import functools
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from onmt.compat.names import stored_tensors
from onmt.models import SequenceToSequence
from onmt.text.vocabulary import Vocabulary, read_entries
from runtime.io.bundle import BundleReader

_OPTIMIZER_SCOPE = "optim/"
_SLOTS = ("/Adam", "/Adam_1")


class OriginalTensors:
    """`shapes` and `read`, as a BundleReader has them. Unknown tensors keep their names.

    `wanted` gives the shapes of our variables, which say where to cut a fused kernel.
    """

    def __init__(
        self, bundle: BundleReader, model: SequenceToSequence, wanted: Mapping[str, tuple[int, ...]]
    ) -> None:
        self._read = functools.lru_cache(maxsize=1)(bundle.read)
        self._places: dict[str, tuple[str, slice, bool]] = {}
        self.shapes = {
            name.removeprefix(_OPTIMIZER_SCOPE): shape for name, shape in bundle.shapes.items()
        }
        self._names = dict(zip(self.shapes, bundle.shapes, strict=True))
        for stored in stored_tensors(model, model.name):
            for slot in ("", *_SLOTS):
                if (shape := self.shapes.pop(stored.name + slot, None)) is None:
                    continue
                shape = shape[-2:]  # Its dense layers are convolutions of width 1.
                rows, *row = shape[::-1] if stored.transposed else shape
                start = 0
                for part in stored.parts:
                    # The last part takes what is left, so that a wrong size shows in its shape.
                    end = rows if part == stored.parts[-1] else min(start + wanted[part][0], rows)
                    self._places[part + slot] = (
                        stored.name + slot,
                        slice(start, end),
                        stored.transposed,
                    )
                    self.shapes[part + slot] = (end - start, *row)
                    start = end
        # What else the optimizer stored, such as its state for float16, has no use here.
        for name, stored_as in self._names.items():
            if stored_as.startswith(_OPTIMIZER_SCOPE) and not name.endswith("_power"):
                self.shapes.pop(name, None)

    def read(self, name: str) -> np.ndarray:
        if name not in self._places:
            return self._read(self._names[name])
        stored, rows, transposed = self._places[name]
        tensor = self._read(self._names[stored])
        tensor = tensor.reshape(tensor.shape[-2:])
        return (tensor.T if transposed else tensor)[rows]


def recorded_vocabularies(directory: Path, model: SequenceToSequence) -> dict[str, str]:
    """Fingerprints by vocabulary key, from the word lists that it wrote for TensorBoard."""
    fingerprints = {}
    for side, inputter in zip(("encoder", "decoder"), model.inputters, strict=True):
        path = directory / f"{model.name}_{side}_w_embs.txt"
        if path.is_file():
            fingerprints[inputter.vocabulary_file_key] = Vocabulary(
                read_entries(path)[:-1]
            ).fingerprint
    return fingerprints
