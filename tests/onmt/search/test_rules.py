"""The repetition penalty and n-gram blocking, against a search that is written in plain Python."""

import numpy as np
import pytest

import runtime as rt
from onmt.search import Sampler
from tests.onmt.search.test_beam import END, START, random_tables, search


def ngrams(tokens, size):
    return [tuple(tokens[i : i + size]) for i in range(len(tokens) - size + 1)]


def plain_search(table, width, penalty, size):
    """Without a length penalty, to as many steps as the table has."""
    live, finished = [(0.0, [START])], []
    for step, rows in enumerate(table, 1):
        continuations = [
            (score + log_prob * (penalty if token in tokens else 1), [*tokens, token])
            for score, tokens in live
            for token, log_prob in enumerate(rows[tokens[-1]])
            if not size or tuple([*tokens, token][-size:]) not in ngrams(tokens, size)
        ]
        best = sorted(continuations, reverse=True)[: 2 * width]
        finished += [x for x in best[:width] if x[1][-1] == END or step == len(table)]
        finished = sorted(finished, reverse=True)[:width]
        live = [x for x in best if x[1][-1] != END][:width]
        if not live or (len(finished) == width and live[0][0] <= finished[0][0]):
            break
    return [
        ([x for x in tokens[1:] if x != END], pytest.approx(score, abs=1e-4))
        for score, tokens in finished
    ]


def repetitive_tables(sentences):
    """A few tokens are always likely, and </s> is not."""
    logits = random_tables(sentences, 12, 30, 30) / 2
    logits[..., 3:6] += 4
    logits[..., END] -= 1
    return logits - np.log(np.exp(logits).sum(-1, keepdims=True))


@pytest.mark.parametrize("width", [1, 3])
def test_each_sentence_gets_its_own_penalty_and_ngram_size(width):
    penalties, sizes = [1, 1.5, 6, 1, 1, 1, 2, 1], [0, 0, 0, 1, 2, 3, 2, 20]
    tables = repetitive_tables(len(sizes))
    options = rt.constant(penalties, rt.float32), rt.constant(sizes)
    found = search(tables, width, 0.0, 12, 0, None, *options)
    assert found == list(map(plain_search, tables, [width] * 8, penalties, sizes))
    unrestricted = search(tables, width, 0.0, 12)
    assert [a == b for a, b in zip(found, unrestricted, strict=True)] == [True, *[False] * 6, True]


@pytest.mark.parametrize("top_k", [0, 2])
def test_samples_repeat_no_ngram_but_those_of_a_prefix(top_k):
    tables, sampler = repetitive_tables(6), Sampler(top_k, 1.0)
    found = search(tables, 4, 0.0, 12, 12, sampler, 1.0, 2, prefixes=[[3, 3, 3]] * 6)
    for tokens, _ in (sample for samples in found for sample in samples):
        assert tokens[:3] == [3, 3, 3]
        assert len(set(ngrams(tokens[1:], 2))) == 10
