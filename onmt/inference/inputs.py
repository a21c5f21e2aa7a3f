"""The inputs of a signature: tokens and characters as strings, and vectors."""

import runtime as rt
from onmt.data.corpus import MAX_CHARACTERS
from onmt.inputters.characters import NO_CHARACTER, CharEmbedder
from onmt.inputters.examples import ExampleInputter
from onmt.inputters.inputter import Leaf
from onmt.inputters.text import TextInputter
from onmt.layers.sequences import Sequences
from onmt.text.vocabulary import Vocabulary


class Table:
    """A vocabulary in the graph. Its variable must be given the tokens."""

    def __init__(self, vocabulary: Vocabulary, name: str) -> None:
        self.vocabulary = vocabulary
        self.tokens = rt.Variable(
            lambda: rt.zeros([len(vocabulary.tokens)], rt.string), False, collections=[], name=name
        )

    def encode(self, tokens: rt.Tensor) -> rt.Tensor:
        unknown = self.vocabulary.special.unknown
        unknown_id = self.vocabulary.ids_of_special.get(unknown, self.vocabulary.unknown_id)
        ids = self.tokens.index_of(tokens)
        is_unknown = rt.equal(tokens, unknown) | rt.equal(ids, len(self.vocabulary.tokens))
        return rt.where(is_unknown, unknown_id, ids)

    def decode(self, ids: rt.Tensor, unknown: rt.Tensor | str) -> rt.Tensor:
        is_known = ids < len(self.vocabulary.tokens)
        return rt.where(is_known, rt.gather(self.tokens, rt.where(is_known, ids, 0)), unknown)


class SignatureInputs:
    """`tensors` are the placeholders, by their keys. `source` is what the model takes of them."""

    def __init__(self, examples: ExampleInputter) -> None:
        self.tensors: dict[str, rt.Tensor] = {}
        columns = list(zip(examples.features_inputter.suffixes(), examples.columns(), strict=False))
        leaves, places = (
            examples.source_leaves,
            [x for x, column in columns for _ in column.features],
        )
        for suffix, leaf in zip(places, leaves, strict=True):
            self._add_placeholders(suffix, leaf)
        vocabularies = {x.vocabulary_file_key: x.vocabulary for x in examples.texts}
        self.tables = {
            key: Table(x, f"tokens_{index}") for index, (key, x) in enumerate(vocabularies.items())
        }
        self.source = list(map(self._feature, places, leaves))

    def _add_placeholders(self, suffix: str, leaf: Leaf) -> None:
        if (key := _name_of(leaf) + suffix) not in self.tensors:
            shape = [None] * (2 + isinstance(leaf, CharEmbedder))
            is_text = isinstance(leaf, TextInputter)
            self.tensors[key] = (
                rt.placeholder(rt.string, shape) if is_text else leaf.placeholder(key)
            )
        if f"length{suffix}" not in self.tensors:
            self.tensors[f"length{suffix}"] = rt.placeholder(rt.int32, [None])

    def _feature(self, suffix: str, leaf: Leaf) -> Sequences:
        given, lengths = (self.tensors[name + suffix] for name in (_name_of(leaf), "length"))
        if not isinstance(leaf, TextInputter):
            return as_sequences(given, lengths)
        table = self.tables[leaf.vocabulary_file_key]
        if not isinstance(leaf, CharEmbedder):
            return as_sequences(table.encode(given), lengths)
        given = given[..., :MAX_CHARACTERS]
        is_padding = rt.equal(given, "") | rt.equal(given, leaf.vocabulary.special.padding)
        ids = rt.where(is_padding, NO_CHARACTER, table.encode(given))
        return as_sequences(_not_empty(ids, 2, NO_CHARACTER), lengths)


def _name_of(leaf: Leaf) -> str:
    if isinstance(leaf, TextInputter):
        return "chars" if isinstance(leaf, CharEmbedder) else "tokens"
    return "tensor"


def as_sequences(values: rt.Tensor, lengths: rt.Tensor) -> Sequences:
    """A length that the rows do not have fails the run."""
    lengths = rt.gather(rt.range(rt.size_of(values, 1) + 1), lengths)
    return Sequences(_not_empty(values, 1, 0), lengths)


def _not_empty(x: rt.Tensor, axis: int, filler: int) -> rt.Tensor:
    """A batch of empty sequences still needs one position."""
    missing = rt.maximum(1 - rt.size_of(x, axis), 0)
    paddings = [[0, missing if i == axis else 0] for i in range(len(x.dims))]
    return rt.pad(x, paddings, constant_values=filler)
