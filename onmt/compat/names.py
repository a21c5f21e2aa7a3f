"""Maps a model's variables to their names in OpenNMT-tf's checkpoints."""

from collections.abc import Iterator

from onmt import inputters
from onmt.compat import layer_names as at
from onmt.compat.layer_names import Names, Stored
from onmt.compat.part_names import part_tensors
from onmt.inputters.containers import Container
from onmt.inputters.inputter import Inputter
from onmt.inputters.text import Embedder
from onmt.layers import DenseBridge
from onmt.models import LanguageModel, Model, SequenceToSequence
from onmt.models.labelling import Labeller


def stored_tensors(model: Model) -> Names:
    """Yields the tensors that a checkpoint may have. Some, such as biases, depend on options."""
    yield from _input_tensors(model)
    scope, suffix = model.name, ""
    if isinstance(model, SequenceToSequence):
        yield from part_tensors(model.encoder, f"{scope}/encoder")
        yield from part_tensors(model.decoder, f"{scope}/decoder")
        output = scope if model.ties_output else f"{scope}/decoder/dense"
        # A dense bridge is built first, and takes the plain names.
        if isinstance(getattr(model.decoder, "bridge", None), DenseBridge):
            suffix = "" if model.ties_output else "_1"
    elif isinstance(model, LanguageModel):
        yield from part_tensors(model.decoder, scope)
        output = f"{scope}/self_attention_decoder_v2/{'dense' if model.ties_output else 'logits'}"
    elif isinstance(model, Labeller):
        yield from part_tensors(model.encoder, f"{scope}/encoder")
        crf = getattr(model, "crf", None)
        yield Stored(f"{scope}/transitions", [crf.path_of("transitions")] if crf else [])
        output = f"{scope}/generator/dense"
    else:
        raise at.unknown(model)
    yield Stored(f"{output}/kernel{suffix}", [model.output_layer.path_of("kernel")], True)
    yield Stored(f"{output}/bias{suffix}", [model.output_layer.path_of("bias")])


def embeddings(model: Model) -> dict[Embedder, str]:
    """Returns OpenNMT-tf's name for each embedder's embedding matrix."""
    if isinstance(model, LanguageModel):
        return {model.target_inputter: f"{model.name}/w_embs"}
    if getattr(model, "shares_inputs", False):
        return dict.fromkeys(model.examples.embedders, f"{model.name}/shared_embeddings/w_embs")
    is_outside = isinstance(model, SequenceToSequence) and _mixes(model.source_inputter)
    names = _tables(model, model.name if is_outside else f"{model.name}/encoder")
    if isinstance(model, SequenceToSequence):
        names[model.target_inputter] = f"{model.name}/decoder/w_embs"
    return names


def _input_tensors(model: Model) -> Names:
    used = {name: x.owner.path_of("embedding") for x, name in embeddings(model).items()}
    yield from (Stored(name, [path]) for name, path in used.items())
    scope = f"{model.name}/encoder"
    if isinstance(model, SequenceToSequence):
        # OpenNMT-tf builds the source inputter in the encoder's scope, but calls it outside.
        yield from (Stored(name, []) for name in _tables(model, scope).values() if name not in used)
        scope = model.name
    for leaf, own in _scopes(model.examples.features_inputter, scope):
        if isinstance(leaf, inputters.CharConvEmbedder):
            yield from at.dense(leaf.convolution, f"{own}/conv1d")
        elif isinstance(leaf, inputters.CharRNNEmbedder):
            yield from at.cells(leaf.cells, f"{own}/rnn")


def _tables(model: Model, scope: str) -> dict[Embedder, str]:
    return {
        leaf: f"{own}/w_embs" if isinstance(leaf, inputters.WordEmbedder) else f"{own}/w_char_embs"
        for leaf, own in _scopes(model.examples.features_inputter, scope)
    }


def _scopes(inputter: Inputter, scope: str) -> Iterator[tuple[Embedder, str]]:
    if isinstance(inputter, Embedder):
        yield inputter, scope
    elif isinstance(inputter, Container):
        is_shared = getattr(inputter, "share_parameters", False)
        for index, each in enumerate(inputter.inputters):
            yield from _scopes(each, f"{scope}/" if is_shared else f"{scope}/inputter_{index}")


def _mixes(inputter: Inputter) -> bool:
    inner = inputter.inputters if isinstance(inputter, Container) else []
    return isinstance(inputter, inputters.MixedInputter) or any(map(_mixes, inner))
