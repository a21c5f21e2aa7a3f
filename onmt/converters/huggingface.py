"""Converts the encoder-decoder models of transformers: their settings, and their weights' names."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from onmt.converters.conversion import Conversion, Request, embeddings
from onmt.converters.generation import decoding_options
from onmt.converters.huggingface_text import read_text
from onmt.converters.pytorch import read_pytorch
from onmt.converters.safetensors import read_safetensors
from onmt.converters.weights import Stored, Weights, filled, joined
from onmt.errors import UserError
from onmt.text.lines import read_json

Table = dict[str, Stored]

CONFIG_FILE = "config.json"
# In order of preference. Each may be in shards, which FILE.index.json lists.
WEIGHT_FILES = {"model.safetensors": read_safetensors, "pytorch_model.bin": read_pytorch}

_ACTIVATIONS = {
    "relu": "relu",
    "gelu": "gelu",
    **dict.fromkeys(["gelu_new", "gelu_fast", "gelu_pytorch_tanh"], "gelu_tanh"),
    **dict.fromkeys(["swish", "silu"], "swish"),
}
_LEARNED = {"position_encoder": "learned", "first_position": 2, "embedding_norm": True}
# The families that descend from fairseq's Transformer, and so have the same names.
_FAIRSEQ_FAMILIES: dict[str, dict[str, Any]] = {
    "marian": {
        "pre_norm": False,
        "first_position": 0,
        "sinusoid_endpoint": False,
        "train_start_embedding": False,
    },
    "m2m_100": {"pre_norm": True, "first_position": 2},
    "bart": {"pre_norm": False, **_LEARNED},
    "mbart": {"pre_norm": True, **_LEARNED},
}
FAMILIES = [*_FAIRSEQ_FAMILIES, "t5", "mt5"]
# Other names of tied weights, tables of sinusoids, and what transformers itself ignores.
_IGNORED = (
    r"(model\.)?(shared|(en|de)coder\.embed_tokens)\.weight|.*\.version|.*\._float_tensor"
    r"|.*\.embed_positions\.weights?|.*\.EncDecAttention\.relative_attention_bias\.weight"
)


def read_config(folder: Path) -> dict[str, Any]:
    config = read_json(path := folder / CONFIG_FILE)
    if (family := config.get("model_type")) not in FAMILIES:
        raise UserError(
            f"{path}: the architecture {family!s:.40} is not supported. "
            f"The model_type must be one of {', '.join(FAMILIES)}."
        )
    if config.get("quantization_config"):
        raise UserError(f"{path}: quantization_config is not supported. Use the original weights.")
    return config


def convert(folder: Path, request: Request) -> Conversion:
    config, weights = read_config(folder), _open_weights(folder)
    is_fairseq = config["model_type"] in _FAIRSEQ_FAMILIES
    root = "model." if is_fairseq and "model.encoder.layers.0.fc1.weight" in weights else ""
    with _reading_settings(folder):
        model = _fairseq_model(config) if is_fairseq else _t5_model(config)
        table = (
            _fairseq_weights(weights, model, root) if is_fairseq else _t5_weights(weights, model)
        )
    shared, encoder, decoder = (
        f"{root}{name}.weight"
        for name in ("shared", "encoder.embed_tokens", "decoder.embed_tokens")
    )
    source, target = (
        weights.first(encoder, shared, decoder),
        weights.first(decoder, shared, encoder),
    )
    is_untied = config.get("tie_word_embeddings") is False and "scale_decoder_outputs" not in config
    output = weights["lm_head.weight"] if is_untied or "lm_head.weight" in weights else target
    model["share_embeddings"], tied = embeddings(source, target, output)
    has_bias = "final_logits_bias" in weights
    bias = weights["final_logits_bias"].flat() if has_bias else filled(output.shape[:1])
    weights.require_all_taken(_IGNORED)

    generation = config
    if (path := folder / "generation_config.json").is_file():
        generation = config | read_json(path)
    sides = read_text(folder, generation, request, (source.shape[0], target.shape[0]))
    with _reading_settings(folder):
        params = decoding_options(generation, request, folder)
    table |= tied | {"output_layer/bias": bias}
    return Conversion(config["model_type"], model, table, *sides, params)


@contextlib.contextmanager
def _reading_settings(folder: Path) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise UserError(f"{folder / CONFIG_FILE} lacks {error.args[0]}.") from None
    except (AttributeError, TypeError) as error:
        raise UserError(f"A setting in {folder} has a wrong type: {error}.") from None


def _open_weights(folder: Path) -> Weights:
    for name, read in WEIGHT_FILES.items():
        if (path := folder / name).is_file():
            return Weights(read(path), path)
        if (index := folder / f"{name}.index.json").is_file():
            places = read_json(index).get("weight_map")
            if not isinstance(places, dict):
                raise UserError(f"{index} lacks its weight_map.")
            shards = sorted({folder / Path(str(shard)).name for shard in places.values()})
            return Weights({k: x for shard in shards for k, x in read(shard).items()}, index)
    raise UserError(f"{folder} has no weights: neither {' nor '.join(WEIGHT_FILES)}.")


def _activation(name: str) -> str:
    if name not in _ACTIVATIONS:
        raise UserError(f"The activation {name} is not supported: only {', '.join(_ACTIVATIONS)}.")
    return _ACTIVATIONS[name]


def _fairseq_model(config: Mapping[str, Any]) -> dict[str, Any]:
    for key in ("attention_heads", "ffn_dim"):
        if config[f"encoder_{key}"] != config[f"decoder_{key}"]:
            raise UserError(f"A decoder_{key} that differs from encoder_{key} is not supported.")
    model = {
        "num_layers": [config["encoder_layers"], config["decoder_layers"]],
        "num_units": config["d_model"],
        "num_heads": config["encoder_attention_heads"],
        "ffn_inner_dim": config["encoder_ffn_dim"],
        "ffn_activation": _activation(config["activation_function"]),
        "dropout": config.get("dropout", 0.1),
        "attention_dropout": config.get("attention_dropout", 0),
        "relu_dropout": config.get("activation_dropout", 0),
        "norm_epsilon": 1e-5,
        "scale_embeddings": config.get("scale_embedding", config["model_type"] == "m2m_100"),
        **_FAIRSEQ_FAMILIES[config["model_type"]],
    }
    if model.get("position_encoder") == "learned":
        model["maximum_position"] = config["max_position_embeddings"] + 1
    return model


def _dense(weights: Weights, ours: str, theirs: list[str], has_bias: bool) -> Table:
    """Several of their layers make one of ours, side by side."""
    table = {f"{ours}/kernel": joined([weights[f"{x}.weight"].transposed() for x in theirs])}
    if has_bias:
        table[f"{ours}/bias"] = joined([weights[f"{x}.bias"] for x in theirs])
    return table


def _attention(weights: Weights, ours: str, qkvo: list[str], has_bias: bool) -> Table:
    q, k, v, output = qkvo
    layers = {"qkv": [q, k, v]} if ours.endswith("self_attention") else {"q": [q], "kv": [k, v]}
    table: Table = {}
    for name, theirs in (layers | {"output": [output]}).items():
        table |= _dense(weights, f"{ours}/{name}", theirs, has_bias)
    return table


def _fairseq_weights(weights: Weights, model: Mapping[str, Any], root: str) -> Table:
    table: Table = {}

    def norm(ours: str, theirs: str) -> None:
        table[f"{ours}/gamma"] = weights[f"{theirs}.weight"]
        table[f"{ours}/beta"] = weights[f"{theirs}.bias"]

    for stack, depth in zip(("encoder", "decoder"), model["num_layers"], strict=True):
        attentions = {"self_attention": "self_attn"}
        if stack == "decoder":
            attentions["source_attentions/0"] = "encoder_attn"
        for index in range(depth):
            ours, theirs = f"{stack}/layers/{index}", f"{root}{stack}.layers.{index}"
            for own, name in attentions.items():
                qkvo = [f"{theirs}.{name}.{x}_proj" for x in ("q", "k", "v", "out")]
                table |= _attention(weights, f"{ours}/{own}", qkvo, True)
                norm(f"{ours}/{own}/norm", f"{theirs}.{name}_layer_norm")
            for own, name in {"inner": "fc1", "outer": "fc2"}.items():
                table |= _dense(weights, f"{ours}/feed_forward/{own}", [f"{theirs}.{name}"], True)
            norm(f"{ours}/feed_forward/norm", f"{theirs}.final_layer_norm")
        if model["pre_norm"]:
            norm(f"{stack}/norm", f"{root}{stack}.layer_norm")
        if model.get("position_encoder") == "learned":
            norm(f"{stack}/embedding_norm", f"{root}{stack}.layernorm_embedding")
            positions = weights[f"{root}{stack}.embed_positions.weight"]
            table[f"{stack}/position_encoder/embedding"] = positions
    return table


def _t5_model(config: Mapping[str, Any]) -> dict[str, Any]:
    is_mt5 = config["model_type"] == "mt5"
    network = config.get("feed_forward_proj", "gated-gelu" if is_mt5 else "relu")
    activation = "gelu_new" if network == "gated-gelu" else network.removeprefix("gated-")
    is_tied = not is_mt5 and config.get("tie_word_embeddings") is not False
    return {
        "num_layers": [
            config["num_layers"],
            config.get("num_decoder_layers") or config["num_layers"],
        ],
        "num_units": config["d_model"],
        "num_heads": config["num_heads"],
        "head_size": config["d_kv"],
        "ffn_inner_dim": config["d_ff"],
        "ffn_activation": _activation(config.get("dense_act_fn", activation)),
        "ffn_gated": network.startswith("gated-"),
        **dict.fromkeys(
            ["dropout", "attention_dropout", "relu_dropout"], config.get("dropout_rate", 0.1)
        ),
        "norm": "rms",
        "norm_epsilon": config.get("layer_norm_epsilon", 1e-6),
        "use_bias": False,
        "scale_embeddings": False,
        "scale_attention": False,
        "scale_outputs": config.get("scale_decoder_outputs", is_tied),
        "position_encoder": "relative",
        "relative_buckets": config.get("relative_attention_num_buckets", 32),
        "maximum_position": config.get("relative_attention_max_distance", 128),
    }


def _t5_weights(weights: Weights, model: Mapping[str, Any]) -> Table:
    table: Table = {}
    network = {"inner": "wi_0", "linear": "wi_1"} if model["ffn_gated"] else {"inner": "wi"}
    for stack, depth in zip(("encoder", "decoder"), model["num_layers"], strict=True):
        sublayers = {"self_attention": "SelfAttention"}
        if stack == "decoder":
            sublayers["source_attentions/0"] = "EncDecAttention"
        sublayers["feed_forward"] = "DenseReluDense"
        for index in range(depth):
            for number, (own, name) in enumerate(sublayers.items()):
                ours, theirs = (
                    f"{stack}/layers/{index}/{own}",
                    f"{stack}.block.{index}.layer.{number}",
                )
                table[f"{ours}/norm/gamma"] = weights[f"{theirs}.layer_norm.weight"]
                if own != "feed_forward":
                    table |= _attention(
                        weights, ours, [f"{theirs}.{name}.{x}" for x in "qkvo"], False
                    )
                    continue
                for layer, x in (network | {"outer": "wo"}).items():
                    table |= _dense(weights, f"{ours}/{layer}", [f"{theirs}.{name}.{x}"], False)
        table[f"{stack}/norm/gamma"] = weights[f"{stack}.final_layer_norm.weight"]
        bias = weights[f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias.weight"]
        table[f"{stack}/position_encoder/embedding"] = bias
    return table
