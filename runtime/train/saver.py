"""Saves variables as tensor bundles, which TensorFlow reads too, and restores them."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from runtime.execution.session import Session
from runtime.graph.errors import InvalidArgumentError, NotFoundError
from runtime.graph.tensor import Tensor
from runtime.io.bundle import BundleReader, index_path, write_bundle
from runtime.io.checkpoint_state import delete_checkpoint, list_checkpoints, record_checkpoints
from runtime.protos import CheckpointState
from runtime.variables import Variable, global_variables


class Saver:
    """Saves variables to checkpoints in TensorFlow's format, and restores them.

    Args:
        var_list: Variables, or a mapping from their names in the checkpoint to variables. By
            default, the global variables that exist now.
        max_to_keep: How many of the checkpoints that this Saver writes are kept. None or 0 keeps
            them all.

    Attributes:
        last_checkpoints: The prefixes of those that it has kept, oldest first.

    Raises:
        ValueError: If there are no variables.
    """

    def __init__(
        self,
        var_list: Iterable[Variable] | Mapping[str, Variable] | None = None,
        *,
        max_to_keep: int | None = 5,
    ) -> None:
        listed = global_variables() if var_list is None else var_list
        self._variables = (
            dict(listed) if isinstance(listed, Mapping) else {x.op.name: x for x in listed}
        )
        if not self._variables:
            raise ValueError("No variables to save")
        self._max_to_keep = max_to_keep
        self.last_checkpoints: list[str] = []

    def save(
        self,
        sess: Session,
        save_path: str | Path,
        global_step: Any = None,
        *,
        write_meta_graph: bool = False,
    ) -> str:
        """Writes a checkpoint, updates the directory's `checkpoint` file, and deletes old ones.

        Args:
            save_path: The prefix of the files. Its directory is created if necessary.
            global_step: An int or a tensor, whose value is appended to the prefix after a `-`.
            write_meta_graph: Ignored: no MetaGraph is ever written.

        Returns:
            The prefix of the checkpoint, for `restore`.

        Raises:
            TypeError: If a variable holds strings.
        """
        step = sess.run(global_step) if isinstance(global_step, Tensor) else global_step
        prefix = str(save_path) if step is None else f"{save_path}-{int(step)}"
        directory = Path(prefix).parent
        directory.mkdir(parents=True, exist_ok=True)
        write_bundle(prefix, ((name, sess.run(x)) for name, x in self._variables.items()))
        saved = [x for x in self.last_checkpoints if Path(x) != Path(prefix)] + [prefix]
        self.last_checkpoints = saved[-self._max_to_keep :] if self._max_to_keep else saved
        record_checkpoints(directory, list(map(Path, self.last_checkpoints)))
        for old in saved[: -len(self.last_checkpoints)]:
            delete_checkpoint(Path(old))
        return prefix

    def restore(self, sess: Session, save_path: str | Path | None) -> None:
        """Loads the variables from the checkpoint with the prefix `save_path`.

        They need not be initialized. All names, shapes and dtypes are checked before any is loaded.

        Raises:
            ValueError: If there is no such checkpoint.
            NotFoundError: If it lacks a variable.
            InvalidArgumentError: If it holds one with another shape or dtype.
            DataLossError: If it is corrupt. Some variables may have been loaded by then.
        """
        if save_path is None or not index_path(save_path).is_file():
            raise ValueError(f"The passed save_path is not a valid checkpoint: {save_path}")
        bundle = BundleReader(save_path)
        for name, x in self._variables.items():
            if name not in bundle.shapes:
                raise NotFoundError(f"Key {name} not found in checkpoint {save_path}")
            stored = bundle.shapes[name], bundle.dtype(name)
            if stored != (x.dims, x.dtype.as_numpy_dtype):
                raise InvalidArgumentError(f"{name} is {stored} in {save_path}, and cannot be {x}")
        for name, x in self._variables.items():
            x.load(bundle.read(name), sess)


def get_checkpoint_state(checkpoint_dir: str | Path) -> Any:
    """Reads a directory's `checkpoint` file.

    Returns:
        A `CheckpointState`, with the latest prefix in `model_checkpoint_path` and all prefixes in
        `all_model_checkpoint_paths`; or None if no checkpoint is listed.

    Raises:
        DataLossError: If the file cannot be parsed.
    """
    paths = list(map(str, list_checkpoints(Path(checkpoint_dir))))
    if not paths:
        return None
    return CheckpointState(model_checkpoint_path=paths[-1], all_model_checkpoint_paths=paths)


def latest_checkpoint(checkpoint_dir: str | Path) -> str | None:
    """Returns the latest prefix in a directory's `checkpoint` file, or None if it lists none."""
    state = get_checkpoint_state(checkpoint_dir)
    return str(state.model_checkpoint_path) if state else None


def list_variables(ckpt_dir_or_file: str | Path) -> list[tuple[str, list[int]]]:
    """Returns the sorted (name, shape) pairs of a checkpoint.

    Args:
        ckpt_dir_or_file: A checkpoint's prefix, or a directory, for its latest checkpoint.

    Raises:
        NotFoundError: If there is no such checkpoint.
    """
    return [(name, list(shape)) for name, shape in sorted(_bundle(ckpt_dir_or_file).shapes.items())]


def load_variable(ckpt_dir_or_file: str | Path, name: str) -> np.ndarray:
    """Reads one variable from a checkpoint, as a NumPy array.

    Args:
        ckpt_dir_or_file: A checkpoint's prefix, or a directory, for its latest checkpoint.
        name: The variable's name, with or without `:0`.

    Raises:
        NotFoundError: If there is no such checkpoint, or no such variable in it.
    """
    return _bundle(ckpt_dir_or_file).read(name.removesuffix(":0"))


def _bundle(path: str | Path) -> BundleReader:
    return BundleReader(latest_checkpoint(path) or path)
