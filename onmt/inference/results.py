"""What the engine answers, and the postprocessing that leads to it from a graph's outputs."""

import math
import random
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from onmt.errors import UserError
from onmt.inference.exports import ExportSettings
from onmt.inference.noise import noise_for
from onmt.inference.requests import TranslationRequest
from onmt.tasks import Task


@dataclass(frozen=True)
class Hypothesis:
    """One translation of a sentence.

    Attributes:
        text: The detokenized text.
        tokens: Its tokens, without </s>.
        score: The summed log-probability, with that of </s>; -inf if there are too few hypotheses.
        attention: [tokens, source positions], if it was asked for and the model reports it.
        is_cut_off: Whether it reached `maximum_iterations` before it ended.
        num_steps: The decoding steps that wrote it, which count </s> and no prompt.
    """

    text: str
    tokens: list[str]
    score: float
    attention: np.ndarray | None = None
    is_cut_off: bool = False
    num_steps: int = field(default=0, repr=False, compare=False)


@dataclass(frozen=True)
class Translation:
    """The result for one sentence.

    Attributes:
        source_tokens: The tokens of its first source, if that is text.
        hypotheses: The n-best list, best first.
    """

    source_tokens: list[str]
    hypotheses: list[Hypothesis]

    @property
    def text(self) -> str:
        """That of the best hypothesis."""
        return self.hypotheses[0].text


@dataclass(frozen=True)
class Score:
    """A given target's probability, by teacher forcing.

    Attributes:
        tokens: The target's tokens.
        log_probs: The log-probability of each token, and then of </s>.
        alignment: For `infer.with_alignments`, the source position that each token attends to most.
    """

    tokens: list[str]
    log_probs: list[float]
    alignment: list[int] = field(default_factory=list, repr=False)

    @property
    def total(self) -> float:
        """The log-probability of the whole target."""
        return sum(self.log_probs)


class Decoded(NamedTuple):
    """One sentence's rows of a search's outputs."""

    tokens: np.ndarray  # [hypotheses, time] of bytes.
    lengths: np.ndarray  # [hypotheses], which count </s>.
    scores: np.ndarray
    attention: np.ndarray | None = None  # [hypotheses, time, source positions]


def empty_translation(request: TranslationRequest) -> Translation:
    attention = np.zeros((0, 0), np.float32) if request.with_attention else None
    return Translation([], [Hypothesis("", [], 0.0, attention)] * request.options.num_hypotheses)


def postprocess(
    request: TranslationRequest, decoded: Decoded, settings: ExportSettings
) -> Translation:
    """Replaces unknown tokens, restores the prefix as it was given, adds noise, and detokenizes."""
    options, task, tokenizer = request.options, settings.task, settings.target_tokenizer
    source = request.source[0] if settings.sources[0].tokenizer else []
    prompt = source if task is Task.LANGUAGE else []
    given, hypotheses = prompt or request.prefix, []
    rng = random.Random(f"{request.seed} {request.index}") if options.decoding_noise else None
    for k, score in enumerate(decoded.scores[: options.num_hypotheses].tolist()):
        tokens = [token.decode() for token in decoded.tokens[k, : decoded.lengths[k] - 1]]
        attention = None if decoded.attention is None else decoded.attention[k, : len(tokens)]
        if options.replace_unknown_target and attention is not None:
            tokens = _without_unknown(tokens, settings.special_tokens.unknown, attention, source)
        tokens[: len(given)] = given[: len(tokens)]
        steps = len(tokens) - len(prompt)
        is_cut_off = task.writes_text and steps == options.maximum_iterations
        if task.writes_text and not is_cut_off and score > -math.inf:
            steps += 1
        if marks := tokenizer.first_token_count:
            tokens, attention = tokens[marks:], None if attention is None else attention[marks:]
        if rng and options.decoding_noise:
            noise = noise_for(options.decoding_noise, options.decoding_subword_token, tokenizer)
            tokens = noise(tokens, rng)
        shown = attention.copy() if request.with_attention and attention is not None else None
        text = tokenizer.detokenize(tokens)
        hypotheses.append(Hypothesis(text, tokens, score, shown, is_cut_off, steps))
    return Translation(source, hypotheses)


def _without_unknown(
    tokens: list[str], unknown: str, attention: np.ndarray, source: list[str]
) -> list[str]:
    if attention.shape[1] != len(source):
        raise UserError("replace_unknown_target needs attention on each token of one source.")
    pairs = zip(tokens, attention.argmax(1), strict=True)
    return [source[position] if token == unknown else token for token, position in pairs]
