"""Converts Marian's own models: an .npz file, with its vocabularies."""

import contextlib
import functools
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from onmt.config.documents import read_yaml
from onmt.converters.conversion import Conversion, Side, embeddings, tokens_by_id
from onmt.converters.languages import OPUS_LANGUAGE, languages_among
from onmt.converters.weights import Stored, Weights, filled, joined, truncated
from onmt.errors import UserError
from onmt.text.lines import read_lines, read_raw_lines
from onmt.text.sentence_pieces import load_processor, pieces_of
from onmt.text.vocabulary import END, UNKNOWN, SpecialTokens

_SETTINGS = "special:model.yml"
# Marian starts from an embedding of zeros. Here that is a last token, which nothing predicts.
_START, _START_BIAS = "<marian_start>", -1000.0
# The values that we implement. The first is Marian's default.
_SUPPORTED: dict[str, list[Any]] = {
    "type": ["transformer"],
    "transformer-ffn-activation": ["swish", "relu"],
    "transformer-ffn-depth": [2],
    "transformer-decoder-ffn-depth": [0, 2],
    "transformer-decoder-autoreg": ["self-attention", "rnn"],
    "transformer-postprocess-emb": ["d", "", "nd", "n"],
    "transformer-attention-mask": ["default"],
    "transformer-tied-layers": [[]],
    "lemma-dim-emb": [0],
    **{
        key: [False]
        for key in (
            *("right-left", "ulr", "transformer-train-position-embeddings"),
            *("transformer-no-projection", "transformer-rnn-projection"),
            *("transformer-no-affine", "transformer-no-bias"),
            "transformer-disable-position-embeddings",
        )
    },
}


def find_models(folder: Path) -> list[Path]:
    return sorted(x for x in folder.glob("*.npz") if not x.name.endswith(".optimizer.npz"))


def convert(path: Path) -> Conversion:
    with _reading(path), np.load(path) as archive:
        if _SETTINGS not in archive:
            raise UserError(f"{path} is not a model of Marian's: it lacks {_SETTINGS}.")
        config = yaml.safe_load(archive[_SETTINGS].tobytes().rstrip(b"\0"))
        shapes = {name: archive[name].shape for name in archive if name != _SETTINGS}
        model = _model(config, path)
    tensors = {k: Stored(x, functools.partial(_read, path, k)) for k, x in shapes.items()}
    weights = Weights(tensors, path)
    table = _layers(weights, model)
    source, target = (weights.first(f"{x}_Wemb", "Wemb") for x in ("encoder", "decoder"))
    output = target
    if (name := "decoder_ff_logit_out_W") in weights:
        output = weights[name].transposed()
    elif f"{name}t" in weights:
        output = weights[f"{name}t"]
    has_bias = not config.get("output-omit-bias")
    bias = weights["decoder_ff_logit_out_b"].flat() if has_bias else filled(output.shape[:1])
    weights.require_all_taken("decoder_c_tt")  # A flag for another decoder.
    model["share_embeddings"], tied = embeddings(source, target, output)
    table |= {name: joined([x, filled([1, x.shape[1]])], 0) for name, x in tied.items()}
    table["output_layer/bias"] = joined([bias, filled([1], _START_BIAS)])

    decoder = _decoder_settings(path)
    vocabularies = _vocabulary_files(path, decoder)
    source_side = _side(vocabularies[0], "source", source.shape[0])
    target_side = _side(vocabularies[-1], "target", target.shape[0])
    marks: dict[str, Any] = {"after": [END]}
    if names := languages_among(source_side.tokens, OPUS_LANGUAGE):
        marks |= {"before": ["{target}"], "target_languages": names}
    source_side = source_side._replace(tokenization={**source_side.tokenization, **marks})
    params = {
        "beam_width": decoder.get("beam-size", 4),
        "length_penalty": decoder.get("normalize", 1),
        "length_penalty_offset": 0,
    }
    return Conversion("marian", model, table, source_side, target_side, params)


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (
        EOFError,
        KeyError,
        TypeError,
        ValueError,
        yaml.YAMLError,
        zipfile.BadZipFile,
        zlib.error,
    ):
        raise truncated(path) from None


def _read(path: Path, name: str) -> np.ndarray:
    with _reading(path), np.load(path) as archive:
        tensor: np.ndarray = archive[name]
    if tensor.dtype.kind != "f":
        raise UserError(f"{path}: {name} is quantized. Import the model's float32 weights.")
    return tensor.astype(np.float32, copy=False)


def _model(stored: Mapping[str, Any], path: Path) -> dict[str, Any]:
    config: dict[str, Any] = {key: values[0] for key, values in _SUPPORTED.items()} | dict(stored)
    supported = _SUPPORTED | {"transformer-decoder-dim-ffn": [0, config["transformer-dim-ffn"]]}
    if is_recurrent := config["transformer-decoder-autoreg"] == "rnn":
        supported["dec-cell"] = ["ssru"]
    pre_norm = "n" in config["transformer-preprocess"]
    supported["transformer-preprocess"] = ["n"] if pre_norm else ["", "d"]
    supported["transformer-postprocess"] = ["da", "a"] if pre_norm else ["dan", "an"]
    supported["transformer-postprocess-top"] = ["n" if pre_norm else ""]
    config = {"transformer-decoder-dim-ffn": 0, "transformer-postprocess-top": "", **config}
    for key, values in supported.items():
        if config[key] not in values:
            raise UserError(f"{path}: the setting {key}: {config[key]!r} is not supported.")
    return {
        "num_layers": [int(config["enc-depth"]), int(config["dec-depth"])],
        "num_units": config["dim-emb"],
        "num_heads": config["transformer-heads"],
        "ffn_inner_dim": config["transformer-dim-ffn"],
        "ffn_activation": config["transformer-ffn-activation"],
        "attention_dropout": 0,
        "relu_dropout": 0,
        "pre_norm": pre_norm,
        "norm_epsilon": 1e-6,
        "embedding_norm": "n" in config["transformer-postprocess-emb"],
        "first_position": 0,
        "train_start_embedding": False,
        # Bergamot's students are trained to align with the first head of their last layer.
        **({"alignment_layer": None} if is_recurrent else {}),
        "decoder_self_attention_type": "ssru" if is_recurrent else "scaled_dot",
    }


def _layers(weights: Weights, model: Mapping[str, Any]) -> dict[str, Stored]:
    table: dict[str, Stored] = {}
    place = "_pre" if model["pre_norm"] else ""

    def norm(ours: str, theirs: str, suffix: str = place) -> None:
        table[f"{ours}/gamma"] = weights[f"{theirs}_ln_scale{suffix}"].flat()
        table[f"{ours}/beta"] = weights[f"{theirs}_ln_bias{suffix}"].flat()

    def dense(ours: str, theirs: str, **layers: str) -> None:
        """Each letter of a layer names one of their matrices."""
        for name, letters in layers.items():
            table[f"{ours}/{name}/kernel"] = joined([weights[f"{theirs}_W{x}"] for x in letters])
            table[f"{ours}/{name}/bias"] = joined(
                [weights[f"{theirs}_b{x}"].flat() for x in letters]
            )

    for stack, depth in zip(("encoder", "decoder"), model["num_layers"], strict=True):
        for index in range(depth):
            ours, theirs = f"{stack}/layers/{index}", f"{stack}_l{index + 1}"
            own = f"{ours}/self_attention"
            if stack == "decoder" and model["decoder_self_attention_type"] == "ssru":
                table[f"{own}/candidate/kernel"] = weights[f"{theirs}_rnn_W"]
                dense(own, f"{theirs}_rnn", forget="f")
                norm(f"{own}/norm", f"{theirs}_rnn" if place else f"{theirs}_rnn_ffn")
            else:
                dense(own, f"{theirs}_self", qkv="qkv", output="o")
                norm(f"{own}/norm", f"{theirs}_self_Wo")
            if stack == "decoder":
                dense(
                    f"{ours}/source_attentions/0", f"{theirs}_context", q="q", kv="kv", output="o"
                )
                norm(f"{ours}/source_attentions/0/norm", f"{theirs}_context_Wo")
            dense(f"{ours}/feed_forward", f"{theirs}_ffn", inner="1", outer="2")
            norm(f"{ours}/feed_forward/norm", f"{theirs}_ffn_ffn")
        if model["pre_norm"]:
            norm(f"{stack}/norm", f"{stack}_top", "")
        if model["embedding_norm"]:
            norm(f"{stack}/embedding_norm", f"{stack}_emb", "_pre")
    return table


def _decoder_settings(model: Path) -> Mapping[str, Any]:
    names = f"{model.name}.decoder.yml", "decoder.yml", "config.yml"
    return next(map(read_yaml, filter(Path.is_file, map(model.with_name, names))), {})


def _vocabulary_files(model: Path, decoder: Mapping[str, Any]) -> list[Path]:
    """The source's and the target's, or one for both. They lie beside the model."""
    named = [model.with_name(Path(str(x)).name) for x in decoder.get("vocabs") or []]
    if named and all(map(Path.is_file, named)):
        return named
    found = sorted(
        x for x in model.parent.glob("*vocab*") if x.suffix in (".spm", ".yml", ".vocab")
    )
    is_pair = len(found) == 2 and "src" in found[0].name and "trg" in found[1].name
    if len(found) != 1 and not is_pair:
        raise UserError(
            f"Cannot tell the vocabularies of {model}. Put them beside it, with a decoder.yml "
            "that has `vocabs: [SOURCE, TARGET]`."
        )
    return found


def _side(path: Path, name: str, rows: int) -> Side:
    subwords = path if path.suffix == ".spm" else path.with_name(f"{name}.spm")
    if not subwords.is_file() and (codes := path.with_name(f"{name}.bpe")).is_file():
        raise UserError(f"{codes}: BPE after Moses is not supported. Take a SentencePiece model.")
    tokens = [*tokens_by_id(_ids(path), rows), _START]
    tokenization: dict[str, Any] = {"special_tokens": [END, UNKNOWN]}
    if subwords.is_file():
        tokenization["sp_model_path"] = str(subwords)
    # Marian never generates the unknown token, and here nothing generates padding.
    return Side(tokens, SpecialTokens(UNKNOWN, _START, END, UNKNOWN), tokenization)


def _ids(path: Path) -> dict[str, int]:
    if path.suffix not in (".yml", ".yaml", ".json"):
        tokens = pieces_of(load_processor(path)) if path.suffix == ".spm" else read_lines(path)
        return {token: index for index, token in enumerate(tokens)}
    try:
        # The base loader leaves words such as `no` and `1.0` as text.
        ids = yaml.load(b"".join(read_raw_lines(path)), yaml.BaseLoader)
        return {token: int(index) for token, index in ids.items()}
    except (AttributeError, TypeError, ValueError, yaml.YAMLError):
        raise UserError(f"{path} must have a line `token: id` for each token.") from None
