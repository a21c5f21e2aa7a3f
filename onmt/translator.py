"""A trained model inside a program."""

import dataclasses
import math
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
from onmt.data.prefetch import map_ahead
from onmt.errors import UserError
from onmt.export.feeding import Example, Sources, padded, read_tokens
from onmt.export.loading import load
from onmt.export.signatures import Decoding
from onmt.models.model import Task
from onmt.resources import batches_side_by_side
from onmt.text.tokenizers import SPACES

# Raw text, its tokens, or a matrix of vectors. For a model of several sources, a list of those.
Sentence = str | Sequence[Any] | np.ndarray
Result = TypeVar("Result")

_OPTION_TYPES = {x.name: x.type for x in dataclasses.fields(Params)}


@dataclass(frozen=True)
class Hypothesis:
    text: str
    tokens: list[str]
    score: float  # The summed log-probability, with that of </s>.
    attention: np.ndarray | None = None  # [tokens, source positions], if asked for and reported.


@dataclass(frozen=True)
class Translation:
    source_tokens: list[str]  # Of the first source, if that is text.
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

    A tagger's or a classifier's labels, and a language model's text, come as translations.
    `device` is "cpu", "cuda" or "auto". The default is the CPU, unless ONMT_KERNELS is `cuda`.
    `threads` are the cores to compute on; 0 is all. A batch may take `timeout` seconds, if given.
    """

    def __init__(
        self,
        path: str | Path,
        *,
        device: str | None = None,
        compute_type: str | None = None,
        threads: int = 0,
        timeout: float | None = None,
    ) -> None:
        milliseconds = math.ceil(1000 * (timeout or 0))
        self._config = rt.ConfigProto(
            intra_op_parallelism_threads=threads, operation_timeout_in_ms=milliseconds
        )
        self._loaded = load(Path(path), self._config, compute_type, device)
        extras = self._loaded.extras
        self.task, self._target = extras.task, extras.target.tokenizer or SPACES
        self.sources = Sources(extras.sources, self.signature.inputs)

    @property
    def signature(self) -> Any:
        """The SignatureDef of `serving_default`."""
        return self._loaded.signatures[rt.saved_model.DEFAULT_SIGNATURE]

    def tokenize(self, sentence: Sentence, is_target: bool = False) -> Any:
        """The tokens that the model reads of a sentence, which are checked if they are given."""
        if is_target:
            return read_tokens(sentence, self._target)
        return self.sources.as_given(self.sources.read(sentence))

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
        width = width if self.task.writes_text else 1
        if count > width and options.keys() & {"n_best", "num_hypotheses"}:
            advice = "Widen the beam" if self.task.writes_text else "This model has no other"
            raise UserError(f"n_best is {count}, but beam_width is {width}. {advice}.")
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
        return self._translate(list(map(self.sources.read, sentences)), **options)

    def _translate(
        self,
        sources: list[Example],
        with_attention: bool = False,
        seed: int | None = None,
        batch_size: int = 32,
        **options: Any,
    ) -> list[Translation]:
        decoding, seed = self.decoding(**options), secrets.randbits(32) if seed is None else seed
        signature = "search" if decoding.sampling_topk == 1 else "sample"
        with_attention = (
            bool(with_attention) and "alignment" in self._loaded.signatures[signature].outputs
        )
        outputs = [
            "tokens",
            "length",
            "log_probs",
            *["alignment", "alignment_length"] * with_attention,
        ]

        def run(lines: list[int]) -> list[Translation]:
            inputs = self.sources.feeds([sources[i] for i in lines]) | dataclasses.asdict(decoding)
            inputs["seed"] = hash((seed, lines[0]))
            rows = zip(lines, *self._loaded.run(signature, inputs, outputs), strict=True)
            return [self._translation(sources[i], *parts) for i, *parts in rows]

        nothing = Hypothesis("", [], 0.0, np.zeros((0, 0), np.float32) if with_attention else None)
        found = self._in_batches(run, [max(map(len, x)) for x in sources], batch_size)
        empty = Translation([], [nothing] * decoding.num_hypotheses)
        return [found.get(line, empty) for line in range(len(sources))]

    def _translation(
        self,
        source: Example,
        tokens: np.ndarray,
        lengths: np.ndarray,
        scores: np.ndarray,
        attention: np.ndarray | None = None,
        attended: int = 0,
    ) -> Translation:
        hypotheses = []
        for k, score in enumerate(scores.tolist()):
            words = [token.decode() for token in tokens[k, : lengths[k] - 1]]
            weights = None if attention is None else attention[k, : len(words), :attended].copy()
            hypotheses.append(Hypothesis(self._target.detokenize(words), words, score, weights))
        return Translation(source[0] if isinstance(source[0], list) else [], hypotheses)

    def score(
        self,
        sources: Iterable[Sentence],
        targets: Iterable[Sentence] | None = None,
        *,
        batch_size: int = 64,
    ) -> list[Score]:
        """The log-probabilities of each target, given its source.

        A language model takes no targets, and scores its sources from their second tokens on.
        """
        is_language = self.task is Task.LANGUAGE
        if not self.task.writes_text:
            raise UserError("Only a model that writes text can score it.")
        if isinstance(sources, str) or isinstance(targets, str) or (targets is None) != is_language:
            raise UserError(
                "Give a list of sources" + ("." if is_language else " and a list of targets.")
            )
        examples = list(map(self.sources.read, sources))
        given = (
            [x[0] for x in examples]
            if targets is None
            else [self.tokenize(x, True) for x in targets]
        )
        if len(examples) != len(given):
            raise UserError(f"There are {len(examples)} sources, but {len(given)} targets.")

        def run(lines: list[int]) -> list[Score]:
            inputs, own = (
                self.sources.feeds([examples[i] for i in lines]),
                [given[i] for i in lines],
            )
            if not is_language:
                inputs |= {"target_tokens": padded(own), "target_length": list(map(len, own))}
            rows = zip(own, self._loaded.run("score", inputs, ["log_probs"])[0], strict=True)
            return [Score(x, row[: len(x) + (not is_language)].tolist()) for x, row in rows]

        widths = [max(*map(len, x), len(y) + 1) for x, y in zip(examples, given, strict=True)]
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
