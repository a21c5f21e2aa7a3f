import itertools
import operator
from pathlib import Path

import numpy as np
import pytest

from onmt.checkpoints.architecture import model_from_file
from onmt.config.merging import load_config
from onmt.config.schema import Train
from onmt.data.corpus import Corpus
from onmt.data.epochs import Epochs, Position
from onmt.data.mixture import Mixture
from onmt.data.prefetch import map_ahead
from onmt.data.text_file import TextFile


@pytest.fixture
def corpus(project):
    model = model_from_file(Path("model.py"))
    model.initialize(load_config("data.yml")["data"])
    return model.examples.open(["src.txt", "tgt.txt"])


def epochs_of(corpora, seed=1, weights=None, **train):
    train = Train(**train)
    return Epochs(Mixture(corpora, train, weights), train, seed, train.batch_size)


def plan(corpus, seed=1, epoch=0, **train):
    return [lines.tolist() for lines in epochs_of([corpus], seed, **train).plan(epoch)]


@pytest.mark.parametrize("batch_type", ["examples", "tokens"])
@pytest.mark.parametrize("width", [None, 1, 3])
def test_an_epoch_has_each_line_once_in_batches_of_the_size(corpus, batch_type, width):
    batches = plan(corpus, batch_size=36, batch_type=batch_type, bucket_width=width)
    assert sorted(itertools.chain(*batches)) == list(range(600))
    sizes = [len(b) * (corpus.widths[b].max() if batch_type == "tokens" else 1) for b in batches]
    assert 30 <= max(sizes) <= 36
    assert np.median(sizes) >= 24
    if width:
        assert all(len(set(corpus.widths[batch] // width)) == 1 for batch in batches)


def test_the_order_is_a_function_of_seed_and_epoch(corpus):
    first = plan(corpus, batch_size=8)
    assert first == plan(corpus, batch_size=8)
    assert plan(corpus, batch_size=8, seed=2) != first != plan(corpus, batch_size=8, epoch=1)


def test_without_a_shuffle_buffer_the_file_keeps_its_order(corpus):
    batches = plan(corpus, batch_size=250, sample_buffer_size=0, bucket_width=None)
    assert batches == [list(range(250)), list(range(250, 500)), list(range(500, 600))]


def test_any_position_continues_the_same_stream(corpus):
    epochs = epochs_of([corpus], batch_size=250, bucket_width=None)
    stream = list(itertools.islice(epochs.batches(Position()), 8))
    for (_, position), (following, _) in itertools.pairwise(stream):
        assert next(epochs.batches(position))[0].lines.tolist() == following.lines.tolist()


@pytest.mark.parametrize("threads", [1, 3])
def test_working_ahead_keeps_the_order_goes_only_so_far_and_raises_in_turn(threads):
    numbers = iter(range(10, -5, -1))
    stream = map_ahead(lambda n: 1 / n, numbers, 3, threads)
    assert next(stream) == 1 / 10
    assert operator.length_hint(numbers) == 11
    assert list(itertools.islice(stream, 9)) == [1 / n for n in range(9, 0, -1)]
    with pytest.raises(ZeroDivisionError):
        next(stream)


def test_weighted_corpora_get_their_shares_and_no_line_is_passed_over(corpus):
    small = Corpus([TextFile("src-test.txt"), TextFile("tgt-test.txt")], corpus.columns)
    epochs = epochs_of([corpus, small], weights=[1, 2], batch_size=50)
    counts = [np.bincount(np.concatenate(epochs.plan(i)), minlength=630) for i in range(3)]
    assert [(x[:600].sum(), set(x[600:])) for x in counts] == [(210, {14})] * 3
    assert sum(counts)[:600].min() == 1
    texts = [x for each in (corpus, small) for x in each.files[0].words(range(len(each)))]
    batch, _ = next(epochs.batches(Position()))
    assert batch.words[0] == [texts[line] for line in batch.lines]
    assert batch.words[1] == [" ".join(words)[::-1].upper().split() for words in batch.words[0]]
