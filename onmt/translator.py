"""A trained model inside a program."""

import dataclasses
import secrets
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, overload

import numpy as np

import runtime as rt
from onmt.config import values
from onmt.config.schema import Params
from onmt.data.batching import batches_by_width
from onmt.data.corpus import MAX_WORDS
from onmt.data.prefetch import map_ahead
from onmt.errors import UserError
from onmt.export.loading import load
from onmt.export.signatures import Decoding
from onmt.resources import batches_side_by_side

# Raw text, or its tokens.
Sentence = str | Sequence[str]
Result = TypeVar("Result")

_OPTION_TYPES = {x.name: x.type for x in dataclasses.fields(Params)}


@dataclass(frozen=True)
class Hypothesis:
    text: str
    tokens: list[str]
    score: float  # The summed log-probability, with that of </s>.
    attention: np.ndarray | None = None  # [tokens, source tokens], if it was asked for.


@dataclass(frozen=True)
class Translation:
    source_tokens: list[str]
    hypotheses: list[Hypothesis]  # Best first.

    @property
    def text(self) -> str:
        return self.hypotheses[0].text


@dataclass(frozen=True)
class Score:
    tokens: list[str]
    log_probs: list[float]  # Of each token, and then of </s>.

    @property
    def total(self) -> float:
        return sum(self.log_probs)


class Translator:
    """Opens an export, a folder of exports or a model directory. Threads may share one.

    `threads` are the cores to compute on; 0 is all.
    """

    def __init__(
        self, path: str | Path, *, compute_type: str | None = None, threads: int = 0
    ) -> None:
        self._config = rt.ConfigProto(intra_op_parallelism_threads=threads)
        self._loaded = load(Path(path), self._config, compute_type)
        self._source, self._target = self._loaded.extras.tokenizers

    @property
    def signature(self) -> Any:
        """The SignatureDef of `serving_default`."""
        return self._loaded.signatures[rt.saved_model.DEFAULT_SIGNATURE]

    def tokenize(self, sentence: Sentence, is_target: bool = False) -> list[str]:
        """The tokens that the model reads of a sentence, which are checked if they are given."""
        words = [sentence] if isinstance(sentence, str) else sentence
        if not isinstance(words, Sequence) or not all(isinstance(x, str) for x in words):
            raise UserError(f"A sentence must be text, or a list of tokens, not {sentence!r:.60}.")
        try:
            "".join(words).encode()
        except UnicodeEncodeError:
            raise UserError("A sentence holds a lone surrogate, which is not text.") from None
        tokenizer = self._target if is_target else self._source
        tokens = (
            tokenizer.tokenize(sentence.removeprefix("\ufeff"))
            if isinstance(sentence, str)
            else list(words)
        )
        if len(tokens) > MAX_WORDS:
            raise UserError(f"A sentence has {len(tokens)} tokens, and the limit is {MAX_WORDS}.")
        return tokens

    def decoding(self, /, **options: Any) -> Decoding:
        """The model's decoding options, with these changed. `n_best` is `num_hypotheses`."""
        changed = dataclasses.asdict(self._loaded.extras.decoding)
        for name, value in options.items():
            key = "num_hypotheses" if name == "n_best" else name
            if key not in changed:
                raise UserError(f"{name} is not an option. They are n_best, {', '.join(changed)}.")
            try:
                if value is not None:
                    changed[key] = values.convert(value, _OPTION_TYPES[key])
            except ValueError:
                kind = values.describe(_OPTION_TYPES[key])
                raise UserError(f"{name} must be {kind}, not {value!r:.60}.") from None
        width, count = changed["beam_width"], changed["num_hypotheses"]
        if count > width and options.keys() & {"n_best", "num_hypotheses"}:
            raise UserError(f"n_best is {count}, but beam_width is {width}. Widen the beam.")
        return Decoding(**changed | {"num_hypotheses": min(count or width, width)})

    @overload
    def translate(self, sentences: str, **options: Any) -> Translation: ...
    @overload
    def translate(self, sentences: Iterable[Sentence], **options: Any) -> list[Translation]: ...
    def translate(self, sentences: Iterable[Sentence], **options: Any) -> Any:
        """Translates one text, or many sentences, which come back in their order.

        The options are those of `decoding`, and `with_attention`, `seed` and `batch_size` (32).
        """
        if isinstance(sentences, str):
            return self.translate([sentences], **options)[0]
        return self._translate(list(map(self.tokenize, sentences)), **options)

    def _translate(
        self,
        sources: list[list[str]],
        with_attention: bool = False,
        seed: int | None = None,
        batch_size: int = 32,
        **options: Any,
    ) -> list[Translation]:
        decoding, seed = self.decoding(**options), secrets.randbits(32) if seed is None else seed
        signature = "search" if decoding.sampling_topk == 1 else "sample"
        outputs = ["tokens", "length", "log_probs", "alignment"][: 3 + with_attention]

        def run(lines: list[int]) -> list[Translation]:
            inputs = {**_padded([sources[i] for i in lines]), **dataclasses.asdict(decoding)}
            inputs["seed"] = hash((seed, lines[0]))
            rows = zip(lines, *self._loaded.run(signature, inputs, outputs), strict=True)
            return [self._translation(sources[i], *parts) for i, *parts in rows]

        nothing = Hypothesis("", [], 0.0, np.zeros((0, 0), np.float32) if with_attention else None)
        found = self._in_batches(run, list(map(len, sources)), batch_size)
        empty = Translation([], [nothing] * decoding.num_hypotheses)
        return [found.get(line, empty) for line in range(len(sources))]

    def _translation(self, source: list[str], *parts: np.ndarray) -> Translation:
        hypotheses = []
        for padded, length, score, *attention in zip(*parts, strict=True):
            tokens = [token.decode() for token in padded[: length - 1]]
            weights = attention[0][: len(tokens), : len(source)].copy() if attention else None
            hypotheses.append(
                Hypothesis(self._target.detokenize(tokens), tokens, float(score), weights)
            )
        return Translation(source, hypotheses)

    def score(
        self, sources: Iterable[Sentence], targets: Iterable[Sentence], *, batch_size: int = 64
    ) -> list[Score]:
        """The log-probabilities of each target, given its source."""
        if isinstance(sources, str) or isinstance(targets, str):
            raise UserError("Give a list of sources and a list of targets.")
        given = [self.tokenize(x) for x in sources], [self.tokenize(x, True) for x in targets]
        if len(given[0]) != len(given[1]):
            raise UserError(f"There are {len(given[0])} sources, but {len(given[1])} targets.")

        def run(lines: list[int]) -> list[Score]:
            source, target = ([side[i] for i in lines] for side in given)
            inputs = _padded(source) | {f"target_{k}": x for k, x in _padded(target).items()}
            rows = zip(target, self._loaded.run("score", inputs, ["log_probs"])[0], strict=True)
            return [Score(tokens, row[: len(tokens) + 1].tolist()) for tokens, row in rows]

        widths = [max(len(source), len(target) + 1) for source, target in zip(*given, strict=True)]
        found = self._in_batches(run, widths, batch_size)
        return [found[line] for line in range(len(widths))]

    def _in_batches(
        self, run: Callable[[list[int]], list[Result]], widths: list[int], batch_size: int
    ) -> dict[int, Result]:
        """The results by line, for the lines whose width is not 0."""
        if batch_size < 1:
            raise UserError(f"batch_size must be at least 1, not {batch_size}.")
        array = np.array(widths, np.int32)
        batches = [x.tolist() for x in batches_by_width(np.flatnonzero(array), array, batch_size)]
        at_once = batches_side_by_side(self._loaded.session, self._config, batch_size)
        results = (
            map_ahead(run, batches, 2 * at_once, at_once) if len(batches) > 1 else map(run, batches)
        )
        pairs = (zip(*each, strict=True) for each in zip(batches, results, strict=True))
        return {line: result for batch in pairs for line, result in batch}


def _padded(sentences: Sequence[list[str]]) -> dict[str, Any]:
    lengths = list(map(len, sentences))
    tokens = np.full((len(sentences), max(lengths)), "", object)
    for row, sentence in zip(tokens, sentences, strict=True):
        row[: len(sentence)] = sentence
    return {"tokens": tokens, "length": lengths}
