"""The search alone, on models that are tables of log-probabilities by position and last word."""

import itertools

import numpy as np
import pytest

import runtime as rt
from onmt.decoders.decoder import DecoderState
from onmt.search.beam import BeamSearch

START, END = 1, 2


def search(tables, width, penalty, limit):
    """`tables` is [sentences, position, last word, next word]."""
    sentences, positions, words, _ = tables.shape
    rows = rt.constant(tables.reshape(-1, words), rt.float32)

    def step(last, state):
        row = (state.per_sentence[:, None] * positions + state.per_hypothesis) * words + last
        return rt.gather(rows, row), state._replace(per_hypothesis=state.per_hypothesis + 1)

    state = DecoderState(rt.arange(sentences), rt.zeros([sentences, 1], rt.int32))
    found = rt.Session().run(BeamSearch(width, penalty, limit)(step, state, sentences))
    return [
        [(ids[:length].tolist(), score) for ids, length, score in zip(*best, strict=True)]
        for best in zip(*found[:3], strict=True)
    ]


def random_tables(*shape):
    return np.log(np.random.default_rng(0).dirichlet(np.ones(shape[-1]), shape[:-1]))


def log_probability(table, words):
    return sum(table[i, a, b] for i, (a, b) in enumerate(itertools.pairwise([START, *words])))


@pytest.mark.parametrize("penalty", [0, 2])
def test_a_beam_that_holds_everything_finds_what_exhaustive_search_does(kernels, penalty):
    tables = random_tables(6, 3, 4, 4)
    others = [0, 1, 3]
    everything = [[*words, END] for n in range(3) for words in itertools.product(others, repeat=n)]
    everything += map(list, itertools.product(others, repeat=3))
    for table, found in zip(tables, search(tables, 40, penalty, 3), strict=True):
        ranked = sorted(
            everything, key=lambda w: -log_probability(table, w) / ((5 + len(w)) / 6) ** penalty
        )
        assert [words for words, _ in found] == [[w for w in words if w != END] for words in ranked]
        assert [score for _, score in found] == pytest.approx(
            [log_probability(table, w) for w in ranked], abs=1e-5
        )


def test_a_width_of_one_is_greedy():
    tables = random_tables(20, 6, 5, 5)
    for table, [(found, _)] in zip(tables, search(tables, 1, 1.0, 6), strict=True):
        words = [START]
        while len(words) <= 6 and words[-1] != END:
            words.append(table[len(words) - 1, words[-1]].argmax())
        assert found == [word for word in words[1:] if word != END]


def test_sentences_that_leave_early_change_no_other():
    tables = random_tables(12, 9, 5, 5)
    together = search(tables, 3, 0.6, 9)
    assert len({len(best[0][0]) for best in together}) > 2
    assert together == [search(table[None], 3, 0.6, 9)[0] for table in tables]


@pytest.mark.parametrize(("penalty", "length"), [(0, 1), (1, 7)])
def test_each_hypothesis_is_normalised_by_its_own_length(penalty, length):
    """Word 3 and </s> have -2.0 in all; seven of word 4 and </s> have -2.4."""
    probabilities = np.zeros((8, 40, 40))
    probabilities[0, START, [3, 4]] = np.exp([-2.0, -2.4])
    probabilities[1, 3, END] = probabilities[1:7, 4, 4] = probabilities[7, 4, END] = 1
    probabilities[..., 5:] = (1 - probabilities.sum(-1, keepdims=True)) / 35
    (best,) = search(np.log(probabilities + 1e-30)[None], 2, penalty, 8)
    assert len(best[0][0]) == length
    assert sorted(score for _, score in best) == pytest.approx([-2.4, -2.0])
