"""Resolves `opennmt` and `tensorflow` to our own names, for model files and nothing else."""

import builtins
import functools
from collections.abc import Mapping
from typing import Any

import runtime
from onmt import decoders, encoders, inputters, layers, models, tokenizers
from onmt.config.merging import merge
from onmt.errors import unsupported


class _Package:
    """Stands for a package or module, with the public names of `module` and some more."""

    def __init__(self, name: str, module: Any = None, **members: Any) -> None:
        self.__name__ = name
        public = {key: getattr(module, key) for key in getattr(module, "__all__", ())}
        self.__dict__.update(public | members)
        self.__all__ = [*public, *members]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        raise unsupported(f"{self.__name__}.{name}")


def _merge_dict(base: dict[str, Any], update: Mapping[str, Any]) -> dict[str, Any]:
    """Changes and returns `base`, as model files expect."""
    base.update(merge(base, update))
    return base


def _with_submodules(name: str, module: Any, *submodules: str) -> _Package:
    """OpenNMT-tf's classes can also be imported from the files that it defines them in."""
    package = _Package(f"opennmt.{name}", module)
    package.__dict__.update(dict.fromkeys(submodules, package))
    return package


_MODELS = _with_submodules(
    "models",
    models,
    "language_model",
    "model",
    "sequence_classifier",
    "sequence_tagger",
    "sequence_to_sequence",
    "transformer",
)
_MODELS.__dict__["catalog"] = _Package("opennmt.models.catalog", models.catalog)

_CELLS = {"LSTMCell": layers.LSTMCell, "GRUCell": layers.GRUCell}
_MECHANISMS = {name: getattr(layers, name) for name in layers.__all__ if name.endswith("Attention")}

_PACKAGES = {
    "opennmt": _Package(
        "opennmt",
        models=_MODELS,
        inputters=_with_submodules(
            "inputters", inputters, "inputter", "record_inputter", "text_inputter"
        ),
        encoders=_with_submodules(
            "encoders",
            encoders,
            "conv_encoder",
            "encoder",
            "mean_encoder",
            "rnn_encoder",
            "self_attention_encoder",
        ),
        decoders=_with_submodules(
            "decoders", decoders, "decoder", "rnn_decoder", "self_attention_decoder"
        ),
        layers=_with_submodules("layers", layers, "bridge", "common", "position", "reducer"),
        tokenizers=_with_submodules("tokenizers", tokenizers, "tokenizer", "opennmt_tokenizer"),
        utils=_Package(
            "opennmt.utils", misc=_Package("opennmt.utils.misc", merge_dict=_merge_dict)
        ),
    ),
    "tensorflow": _Package(
        "tensorflow",
        runtime,
        python_io=_Package("tf.python_io", runtime.io),
        nn=_Package("tf.nn", runtime.nn, rnn_cell=_Package("tf.nn.rnn_cell", **_CELLS)),
        contrib=_Package(
            "tf.contrib",
            rnn=_Package(
                "tf.contrib.rnn", LayerNormBasicLSTMCell=layers.LayerNormLSTMCell, **_CELLS
            ),
            seq2seq=_Package("tf.contrib.seq2seq", **_MECHANISMS),
        ),
    ),
}


def _import(
    name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
) -> Any:
    top, *path = name.split(".")
    if level or top not in _PACKAGES:
        return builtins.__import__(name, globals, locals, fromlist, level)
    named = functools.reduce(getattr, path, _PACKAGES[top])
    return named if fromlist else _PACKAGES[top]


def model_file_globals(path: str) -> dict[str, Any]:
    """The namespace to run a model file in. `sys.modules` stays as it is."""
    return {
        "__name__": "model_file",
        "__file__": path,
        "__builtins__": vars(builtins) | {"__import__": _import},
    }
