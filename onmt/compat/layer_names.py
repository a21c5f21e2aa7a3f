"""Maps the variables of onmt's layers to their names in OpenNMT-tf's checkpoints."""

from collections.abc import Iterator
from typing import NamedTuple

import runtime as rt
from onmt import layers
from onmt.errors import unsupported
from onmt.layers.applied import Applied
from onmt.layers.cell_stack import CellStack
from onmt.layers.multi_head import AverageAttention, SelfAttention, SourceAttention
from onmt.layers.sublayers import FeedForward, Sublayer


class Stored(NamedTuple):
    """A tensor of OpenNMT-tf. `parts` are the onmt variables that its rows split into, in order.

    A tensor without parts is never read. Tensors with the same part are concatenated as its
    columns.
    """

    name: str
    parts: list[str]
    transposed: bool = False


Names = Iterator[Stored]


def unknown(part: object) -> Exception:
    return unsupported(f"Opening a checkpoint of OpenNMT-tf with a {type(part).__name__}")


def numbered(name: str, index: int) -> str:
    """Returns TensorFlow's unique name for a repeated use: name, name_1, name_2 and so on."""
    return f"{name}_{index}" if index else name


def dense(layer: rt.layers.Module, scope: str) -> Names:
    for name in ("kernel", "bias"):
        yield Stored(f"{scope}/{name}", [layer.path_of(name)])


def norm(layer: rt.layers.Module, scope: str) -> Names:
    for name in ("gamma", "beta"):
        yield Stored(f"{scope}/{name}", [layer.path_of(name)])


def applied(layer: Applied, scope: str) -> Names:
    prefix = layer.path_of("")
    for path in layer.weights():
        if path.startswith(prefix):
            yield Stored(f"{scope}/{path.removeprefix(prefix)}", [path])


def positions(encoder: layers.PositionEncoder | None, scope: str) -> Names:
    if isinstance(encoder, layers.PositionEmbedder):
        yield Stored(f"{scope}/position_encoding/w_embs", [encoder.path_of("embedding")])


def cell_scopes(stack: CellStack, scope: str) -> list[str]:
    count = len(stack.layers)
    return [f"{scope}/multi_rnn_cell/cell_{i}" for i in range(count)] if count > 1 else [scope]


def cells(stack: CellStack, scope: str, has_feedback: bool = False) -> Names:
    for index, own in enumerate(cell_scopes(stack, scope)):
        yield from cell(stack.layers[index], own, has_feedback and not index)


def cell(layer: layers.Cell, scope: str, has_feedback: bool = False) -> Names:
    inputs = ["input", "feedback", "recurrent"] if has_feedback else ["input", "recurrent"]

    def linear(scope: str, prefix: str = "") -> Names:
        kernels = [layer.path_of(f"{prefix}{x}_kernel") for x in inputs]
        yield Stored(f"{scope}/{prefix}kernel", kernels)
        yield Stored(f"{scope}/{prefix}bias", [layer.path_of(f"{prefix}bias")])

    if isinstance(layer, layers.LayerNormLSTMCell):
        yield from linear(own := f"{scope}/layer_norm_basic_lstm_cell")
        names = "input", "transform", "forget", "output", "state"
        for name, each in zip(names, [*layer.gate_norms, layer.state_norm], strict=True):
            yield from norm(each, f"{own}/{name}")
    elif isinstance(layer, layers.LSTMCell):
        yield from linear(f"{scope}/lstm_cell")
    elif isinstance(layer, layers.GRUCell):
        yield from linear(f"{scope}/gru_cell", "gates/")
        yield from linear(f"{scope}/gru_cell", "candidate/")
    else:
        raise unknown(layer)


_MECHANISMS = {
    layers.LuongAttention: "luong_attention",
    layers.BahdanauAttention: "bahdanau_attention",
    layers.LuongMonotonicAttention: "luong_monotonic_attention",
    layers.BahdanauMonotonicAttention: "bahdanau_monotonic_attention",
}
_MECHANISM_VARIABLES = {
    "attention_g": "gain",
    "attention_v": "vector",
    "attention_b": "query_layer/bias",
    "query_layer/kernel": "query_layer/kernel",
    "attention_score_bias": "bias",
}


def mechanism(attention: layers.AttentionMechanism, wrapper: str, memory_layer: str) -> Names:
    if type(attention) not in _MECHANISMS:
        raise unknown(attention)
    yield from dense(attention.memory_layer, memory_layer)
    yield from dense(attention.output, f"{wrapper}/attention_layer")
    for theirs, ours in _MECHANISM_VARIABLES.items():
        scope = f"{wrapper}/{_MECHANISMS[type(attention)]}"
        yield Stored(f"{scope}/{theirs}", [attention.path_of(ours)])


_DENSE_NAMES: dict[type[Sublayer], dict[str, str]] = {
    SelfAttention: {"qkv": "conv1d", "output": "conv1d_1"},
    SourceAttention: {"q": "conv1d", "kv": "conv1d_1", "output": "conv1d_2"},
    FeedForward: {"inner": "conv1d", "outer": "conv1d_1"},
    AverageAttention: {"inner": "conv1d", "outer": "conv1d_1", "gates": "dense"},
}


def sublayer(layer: Sublayer, scope: str) -> Names:
    yield from norm(layer.norm, f"{scope}/LayerNorm")
    for ours, theirs in _DENSE_NAMES[type(layer)].items():
        yield from dense(getattr(layer, ours), f"{scope}/{theirs}")
