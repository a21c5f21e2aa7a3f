"""What the engine is asked for one sentence."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from onmt.inference.options import DecodingOptions

# For each source: its tokens, or its vectors [time, depth].
Example = list[Any]


@dataclass(frozen=True, eq=False)
class TranslationRequest:
    source: Example
    options: DecodingOptions
    prefix: list[str]
    with_attention: bool
    # Samples and noise depend on these two alone. `index` is the sentence's place in its input.
    seed: int
    index: int
    allowed: Sequence[str] = ()  # Target tokens that a shortlist must have, such as a term's.

    @property
    def width(self) -> int:
        """The positions that it takes in a padded batch."""
        return max(map(len, self.source))

    @property
    def rows(self) -> int:
        """Its share of each matrix multiplication in the decoder."""
        return self.options.beam_width

    @property
    def needs_attention(self) -> bool:
        return self.with_attention or self.options.replace_unknown_target


@dataclass(frozen=True, eq=False)
class ScoreRequest:
    source: Example
    target: list[str]  # For a language model, the source itself.
    with_alignment: bool = False

    @property
    def width(self) -> int:
        return max(*map(len, self.source), self.rows)

    @property
    def rows(self) -> int:
        return len(self.target) + 1


Request = TranslationRequest | ScoreRequest
