"""Every op: its value, its shape rule, its gradient, and each backend's kernel for it."""

import numpy as np
import pytest

import runtime as rt
from runtime.graph.opdef import REGISTRY
from tests.runtime.numerics import (
    check_gradients,
    dense_gradients,
    placeholders,
    round_trip,
    weighted_sum,
)
from tests.runtime.ops.cases import CASES, TESTED_ELSEWHERE

each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)
each_knowledge = pytest.mark.parametrize("known_sizes", [True, False])


def outputs_and_gradients(case, feeds):
    outputs = rt.nest.flatten(case.build(*feeds))
    floats = [x for x in feeds if x.dtype.is_floating]
    return outputs + (dense_gradients(weighted_sum(outputs), floats) if case.differentiable else [])


def test_every_op_has_a_case(graph):
    for case in CASES.values():
        outputs_and_gradients(case, placeholders(case.inputs, known_sizes=False))
    covered = {op.type for op in graph.operations}.union(*TESTED_ELSEWHERE.values())
    assert covered == set(REGISTRY)


@each_case
@each_knowledge
def test_values_types_and_shapes(case, known_sizes):
    feeds = placeholders(case.inputs, known_sizes=known_sizes)
    outputs = rt.nest.flatten(case.build(*feeds))
    expected = rt.nest.flatten(case.expect(*feeds.values()))
    for tensor, value, wanted in zip(
        outputs, rt.Session().run(outputs, feeds), expected, strict=True
    ):
        np.testing.assert_allclose(value, wanted, rtol=1e-9, atol=1e-12, strict=True)
        assert tensor.dtype.as_numpy_dtype == value.dtype
        assert tensor.shape.ndims == value.ndim
        assert tensor.shape.is_compatible_with(value.shape)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.differentiable])
@each_knowledge
def test_gradients_match_finite_differences(name, known_sizes):
    check_gradients(CASES[name].build, *CASES[name].inputs, known_sizes=known_sizes)


@each_case
def test_a_graph_def_keeps_every_attribute(case):
    feeds = placeholders(case.inputs, known_sizes=False)
    tensors = outputs_and_gradients(case, feeds)
    np.testing.assert_equal(round_trip(tensors, feeds), rt.Session().run(tensors, feeds))


@each_case
@pytest.mark.parametrize("order", ["C", "F"])
def test_float32_kernels_agree_with_float64_and_leave_their_inputs(case, backends, order):
    results = []
    for dtype in (np.float32, np.float64):
        feeds = {x: np.array(a, order=order) for x, a in placeholders(case.inputs, dtype).items()}
        for array in feeds.values():
            array.flags.writeable = False
        tensors = outputs_and_gradients(case, feeds)
        results.append(rt.Session().run(tensors, feeds))
        assert [x.dtype.as_numpy_dtype for x in tensors] == [x.dtype for x in results[-1]]
        # Plans overwrite, and callers keep, what an op gives unless it declares itself a view.
        for result in (x for x in results[-1] if x.ndim):
            assert result.flags.writeable
            assert not any(np.shares_memory(result, x) for x in feeds.values())
    for single, double in zip(*results, strict=True):
        assert single.shape == double.shape
        np.testing.assert_allclose(single, double, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda x: x + rt.constant([1, 2, 3]), TypeError, "Add: types differ: float32, int32"),
        (lambda x: x * rt.zeros([4]), ValueError, r"Mul: shapes \(\?, 3\) and \(4,\)"),
        (lambda x: rt.matmul(x, rt.zeros([4, 5])), ValueError, "Linear: an input of shape"),
        (lambda x: rt.cast(x, rt.int32) * 0.5, TypeError, "expected int32 values"),
        (lambda x: rt.reshape(rt.zeros([6]), [4, -1]), ValueError, "cannot reshape"),
        (lambda x: rt.gather(x, x), TypeError, "expected integers"),
        (lambda x: x[0, 3], ValueError, "index 3 is out of range"),
        (bool, TypeError, "no truth value"),
    ],
)
def test_mistakes_fail_while_the_graph_is_built(build, error, message):
    with pytest.raises(error, match=message):
        build(rt.placeholder(rt.float32, [None, 3]))


@pytest.mark.parametrize("index", [-1, 3])
def test_indices_out_of_range_are_refused(kernels, index):
    table, indices = rt.zeros([3, 2]), rt.placeholder(rt.int32, [1])
    loss = rt.nn.cross_entropy_loss(rt.zeros([1, 2]), table, rt.zeros([3]), indices)
    for tensor in (rt.gather(table, indices), loss):
        with pytest.raises(rt.errors.InvalidArgumentError, match=r"not in \[0, 3\)"):
            rt.Session().run(tensor, {indices: [index]})


def test_a_loss_over_several_chunks_equals_the_sum_of_its_parts(backends):
    random = np.random.default_rng(0)
    arrays = random.normal(size=(1100, 8)), random.normal(size=(30, 8)), random.normal(size=30)
    feeds = placeholders([*arrays, random.integers(30, size=1100)], np.float32)
    x, kernel, bias, labels = feeds
    whole = rt.nn.cross_entropy_loss(x, kernel, bias, labels)
    parts = sum(
        rt.nn.cross_entropy_loss(x[i : i + 100], kernel, bias, labels[i : i + 100])
        for i in range(0, 1100, 100)
    )
    fetches = [[loss, *rt.gradients(loss, [x, kernel, bias])] for loss in (whole, parts)]
    session = rt.Session()
    for a, b in zip(*session.run(fetches, feeds), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-3)
    rows = session.run(rt.nn.cross_entropies(x, kernel, bias, labels), feeds)
    assert rows.sum() == pytest.approx(session.run(whole, feeds), rel=1e-5)


def test_the_gradient_through_an_output_layer_of_several_blocks(kernels):
    random, results = np.random.default_rng(0), []
    arrays = [random.normal(size=x) / 4 for x in [(5, 300), (7100, 300), 7100]]
    for dtype in (np.float32, np.float64):
        feeds = placeholders([*arrays, np.arange(5)], dtype)
        gradients = rt.gradients(rt.nn.cross_entropy_loss(*feeds), list(feeds)[:2])
        results.append(rt.Session().run(gradients, feeds))
    for single, double in zip(*results, strict=True):
        np.testing.assert_allclose(single, double, atol=1e-5)
