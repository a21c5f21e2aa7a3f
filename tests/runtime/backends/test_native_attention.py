"""Native attention beside the reference kernel, at each length around its blocks' sizes."""

import numpy as np
import pytest

import runtime as rt
from runtime.backends import KERNELS_VARIABLE, available_kernels

QUERIES = [*range(19), 31, 32, 33, 50, 3]
KEYS = [*range(19, 0, -1), 5, 40, 17, 50, 0]


def spans(lengths):
    return np.stack([np.cumsum(lengths) - lengths, lengths], 1).astype(np.int32)


@pytest.mark.parametrize("name", available_kernels()[:-1])
@pytest.mark.parametrize("depth", [5, 32, 123])
@pytest.mark.parametrize(("causal", "rate"), [(False, 0.0), (False, 0.3), (True, 0.3)])
def test_it_agrees_with_the_reference(monkeypatch, name, depth, causal, rate):
    keys, random = QUERIES if causal else KEYS, np.random.default_rng(0)
    shapes = [(sum(x), 2 * depth) for x in (QUERIES, QUERIES, keys, keys)]
    dy, q, k, v, bias = (rt.constant(random.normal(size=x), rt.float32) for x in [*shapes, (2, 41)])
    rt.set_random_seed(1)
    layout = rt.constant(spans(QUERIES)), rt.constant(spans(keys))
    y = rt.nn.attention(q, k, v, *layout, 2, causal=causal, dropout=rate, bias=bias)
    fetches, results = [y, *rt.gradients(y, [q, k, v, bias], dy)], []
    for kernels in (name, "numpy"):
        monkeypatch.setenv(KERNELS_VARIABLE, kernels)
        results.append(rt.Session().run(fetches))
    for found, expected in zip(*results, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", available_kernels()[:-1])
@pytest.mark.parametrize("has_spans", [False, True])
@pytest.mark.parametrize("threads", [1, 3])
def test_a_step_of_a_sentence_depends_on_neither_its_batch_nor_the_threads(
    name, has_spans, threads
):
    random = np.random.default_rng(0)
    q, k, v = (random.normal(size=(*x, 96)).astype(np.float32) for x in [(23, 4), (200,), (200,)])
    lengths = random.integers(1, 50, len(q))
    if has_spans:
        table = np.stack([len(k) - lengths, lengths], 1)
    else:
        is_padding = np.arange(50) >= lengths[:, None, None]
        table = np.where(is_padding, -1, random.integers(len(k), size=(23, 4, 50)))

    def attend(threads, rows):
        kernels = pytest.importorskip("runtime.backends.cpu.native").Kernels(name, threads)
        return kernels.attend_cache(3, 0.2, has_spans, q[rows], k, v, table[rows])

    alone = np.concatenate([attend(1, [i]) for i in range(len(q))])
    np.testing.assert_array_equal(attend(threads, slice(None)), alone)
