"""The C kernels at the sizes where they change their ways, and the checks in front of them."""

import gc
import multiprocessing
import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.conftest import needs_posix

native = pytest.importorskip("runtime.backends.cpu.native", exc_type=ImportError)

from runtime.backends.cpu.backend import CpuBackend, empty  # noqa: E402
from runtime.backends.cpu.packed import Packed, pack_weights, quantize, quantized_weights  # noqa: E402
from runtime.graph.matrices import MatrixUse, StoredMatrix  # noqa: E402
from runtime.passes.matrix_uses import BY_ROWS  # noqa: E402

each_instruction_set = pytest.mark.parametrize("name", native.instruction_sets())
each_type = pytest.mark.parametrize("compute_type", ["float32", "bfloat16", "int8"])
LAYOUTS = [
    np.ascontiguousarray,
    np.asfortranarray,
    lambda x: np.repeat(x[::-1], 2, -1)[::-1, ..., ::2],
]


# Where all values of both operands are alike, each is about 31 in int8, and all round the same way.
EQUAL_VALUES_ERROR = 2 * 0.5 / 31


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def rounded(x, compute_type):
    """What the GEMM should make of an operand."""
    if compute_type == "bfloat16":
        fractions, exponents = np.frexp(x.astype(float))
        return np.ldexp(np.round(fractions * 256) / 256, exponents)
    return x.astype(float)


def int8_product(kernels, x, matrix):
    """The exact product of the integers that the operands are quantized to."""
    weights = quantize(kernels, StoredMatrix.of(matrix.T))
    values, scales = np.empty((len(x), weights.values.shape[1]), np.int8), empty((len(x),))
    kernels.to_int8(False, False, x, weights.channels, values.view(np.float32), scales)
    shifts = x.astype(float) @ weights.channels[1, :, None]
    return values.astype(float) @ weights.values.T * scales[:, None] * weights.scales + shifts


def multiply(kernels, x, matrix, *extras, compute_type="float32", relu=False, rectified=False):
    out = np.full((len(x), matrix.shape[1]), np.nan, np.float32)
    packed = pack_weights(kernels, matrix, MatrixUse(False, rectified), compute_type)
    return packed.multiply(x, out, *extras, relu=relu)


@each_instruction_set
@each_type
@settings(
    max_examples=int(os.environ.get("PRODUCT_EXAMPLES", 150)), deadline=None, derandomize=True
)
@given(
    rows=st.integers(0, 26) | st.sampled_from([33, 49, 119, 120, 121, 250]),
    depth=st.integers(0, 9) | st.sampled_from([31, 70, 511, 512, 513, 1030, 2101]),
    units=st.integers(0, 66) | st.sampled_from([255, 257, 1024, 1100]),
    layouts=st.tuples(st.sampled_from(LAYOUTS), st.sampled_from(LAYOUTS)),
    relu=st.booleans(),
    extras=st.booleans(),
    threads=st.integers(1, 3),
)
def test_products(name, compute_type, relu, rows, depth, units, layouts, extras, threads):
    x, matrix = layouts[0](normal(rows, depth)), layouts[1](normal(depth, units, seed=1))
    extras = [normal(units), normal(rows, units, seed=2)] if extras else []
    kernels = native.Kernels(name, threads)
    result = multiply(kernels, x, matrix, *extras, compute_type=compute_type, relu=relu)
    expected = rounded(x, compute_type) @ rounded(matrix, compute_type)
    if compute_type == "int8":
        exact, expected = expected, int8_product(kernels, x, matrix)
        np.testing.assert_allclose(expected, exact, rtol=0.03, atol=0.15 * depth**0.5)
    expected += sum(extras)
    np.testing.assert_allclose(result, np.maximum(expected, 0) if relu else expected, atol=1e-3)


@each_instruction_set
@each_type
@pytest.mark.parametrize("layout", LAYOUTS[:2])
@pytest.mark.parametrize(
    ("rows", "depth", "units", "threshold"),
    [(1, 40, 3, 1.9), (7, 2100, 150, 1.9), (140, 520, 300, 1.9), (77, 100, 256, 0.4)],
)
def test_skipping_zeros_changes_no_bit(name, compute_type, layout, rows, depth, units, threshold):
    """Among three times as many dense rows, the same rows take the dense kernel."""
    kernels, matrix, bias = native.Kernels(name, 2), normal(depth, units), normal(units)
    mixed, addend = abs(normal(4 * rows, depth)), normal(4 * rows, units)
    mixed[1::4] = np.maximum(normal(rows, depth) - threshold, 0)
    options = {"compute_type": compute_type, "relu": True, "rectified": True}
    dense = multiply(kernels, mixed, matrix, bias, addend, **options)
    sparse = multiply(kernels, layout(mixed[1::4]), matrix, bias, addend[1::4], **options)
    np.testing.assert_array_equal(sparse, dense[1::4])
    exact = mixed @ matrix
    assert (dense - np.maximum(exact + bias + addend, 0)).std() < 0.02 * exact.std()


@each_instruction_set
@each_type
@pytest.mark.parametrize("rows", [530, 1501])
def test_a_tall_result_does_not_depend_on_the_threads(name, compute_type, rows):
    """They cut its rows wherever they happen to meet."""
    operands = normal(rows, 70), normal(70, 64)
    first, *others = (
        multiply(native.Kernels(name, n), *operands, compute_type=compute_type) for n in (1, 2, 3)
    )
    np.testing.assert_array_equal(others, [first, first])


@each_instruction_set
def test_a_normalized_row_does_not_depend_on_its_neighbours(name):
    x, parameters, normalize = normal(11, 77), normal(2, 77), native.Kernels(name, 1).layer_norm
    alone = [normalize(1e-6, row[None], *parameters)[0] for row in x]
    np.testing.assert_array_equal(normalize(1e-6, x, *parameters), alone)


@each_instruction_set
@pytest.mark.parametrize("shape", [(1, 5), (5, 1), (16, 8), (37, 70)])
def test_a_transposed_matrix_is_copied(name, shape):
    x, out = normal(*shape).T, np.zeros((shape[1], 2 + shape[0]), np.float32)
    native.Kernels(name, 2).copy_rows(x, None, out, 2)
    np.testing.assert_array_equal(out, np.pad(x, [(0, 0), (2, 0)]))


@each_instruction_set
@pytest.mark.parametrize("nonzeros", [1, 64])
def test_rectified_int8_does_not_saturate(name, nonzeros):
    x, matrix = np.zeros((5, 64), np.float32), np.ones((64, 2), np.float32) * np.float32([1, -1])
    x[:, :nonzeros] = 3
    result = multiply(native.Kernels(name, 1), x, matrix, compute_type="int8", rectified=True)
    np.testing.assert_allclose(result, x @ matrix, rtol=EQUAL_VALUES_ERROR)


@each_instruction_set
@pytest.mark.parametrize("weights_are_small_there", [False, True])
def test_int8_bears_outliers_in_the_activations(name, weights_are_small_there):
    x, matrix = normal(20, 512), normal(512, 100)
    x[:, 7] *= 100
    matrix[7] /= 100 if weights_are_small_there else 1
    exact = x @ matrix
    error = multiply(native.Kernels(name, 1), x, matrix, compute_type="int8") - exact
    assert error.std() < 0.03 * exact.std()


@each_instruction_set
def test_int8_bears_a_large_activation_whose_weights_are_all_alike(name):
    """As in T5's output layer, where it adds nearly the same to every logit."""
    x, matrix = normal(20, 2100), normal(2100, 100)
    x[:, 7] *= 100
    matrix[7] = 1 + matrix[7] / 100
    exact = x @ matrix
    error = multiply(native.Kernels(name, 1), x, matrix, compute_type="int8") - exact
    assert error.std() < 0.02 * exact.std(1).mean()


@each_instruction_set
@pytest.mark.parametrize("depth", [5, 512, 2101])
def test_columns_of_an_int8_matrix_are_read_back(name, depth):
    kernels, rows, indices = native.Kernels(name, 1), normal(70, depth), np.int64([[69, 0], [3, 3]])
    quantized = quantize(kernels, StoredMatrix.of(rows))
    found = Packed(kernels, quantized).columns(indices)
    np.testing.assert_array_equal(found, quantized.to_floats()[indices])
    np.testing.assert_allclose(found, rows[indices], atol=0.1)


@each_instruction_set
@pytest.mark.parametrize("rectified", [False, True])
@pytest.mark.parametrize("scale", [1e-25, 1, 1e25])
def test_no_sum_of_int8_can_overflow_16_bits(name, rectified, scale):
    kernels, x = native.Kernels(name, 1), np.vstack([normal(3000, 64), np.sign(normal(500, 64))])
    weights = quantize(kernels, StoredMatrix.of(x), rectified)
    inputs = np.empty(x.shape, np.int8)
    results = inputs.view(np.float32), empty((len(x),))
    kernels.to_int8(False, rectified, x * np.float32(scale), weights.channels, *results)
    # By segment, word, half and neighbour.
    both = [values.astype(int).reshape(-1, 16, 2, 2) for values in (inputs, weights.values)]
    norms = [np.sqrt((values**2).sum((1, 3)).max()) for values in both]
    assert 0.97 * 2**15 < np.prod(norms) < 2**15
    assert 0.97 * 2**15 < abs(both[0].sum(3)).max() * 255 < 2**15


@each_instruction_set
@pytest.mark.parametrize("depth", [64, 2112])
def test_int8_is_exact_where_inputs_and_weights_are_parallel(name, depth):
    """Their sums then reach the bound."""
    kernels, half = native.Kernels(name, 1), np.sign(normal(40, depth))
    x = np.vstack([half, -half])
    found = multiply(kernels, x, x.T, compute_type="int8")
    np.testing.assert_allclose(found, int8_product(kernels, x, x.T), atol=1e-3)


@each_instruction_set
def test_int8_does_not_saturate(name):
    x = np.zeros((5, 4096), np.float32)  # The rotation spreads the first eighth evenly.
    x[:, :512] = np.float32([[1], [-1], [1], [-1], [0]])
    result = multiply(native.Kernels(name, 1), x, x.T, compute_type="int8")
    np.testing.assert_allclose(result, x @ x.T, rtol=EQUAL_VALUES_ERROR, atol=1e-6)


@each_instruction_set
@pytest.mark.parametrize("left", LAYOUTS)
@pytest.mark.parametrize("right", [*LAYOUTS, lambda x: x.swapaxes(1, 2).copy().swapaxes(1, 2)])
@pytest.mark.parametrize(("depth", "units"), [(0, 3), (7, 150), (150, 7)])
def test_batches_of_products(name, left, right, depth, units):
    a, b, out = left(normal(40, 2, depth)), right(normal(40, depth, units)), empty((40, 2, units))
    native.Kernels(name, 2).multiply_batches(a, b, out)
    np.testing.assert_allclose(out, a.astype(float) @ b, atol=1e-4)


@each_instruction_set
@each_type
def test_a_row_depends_on_neither_its_batch_nor_the_threads(name, compute_type):
    x, matrix, bias = normal(130, 700), normal(700, 1100), normal(1100)
    whole = multiply(native.Kernels(name, 1), x, matrix, bias, compute_type=compute_type)
    for threads, rows in [(2, slice(None)), (3, slice(5, 70)), (2, slice(129, None))]:
        np.testing.assert_array_equal(
            multiply(
                native.Kernels(name, threads), x[rows], matrix, bias, compute_type=compute_type
            ),
            whole[rows],
        )
    sums = {native.Kernels(name, threads).sum_of_squares(matrix) for threads in (1, 2, 3)}
    assert list(sums) == [pytest.approx((matrix.astype(float) ** 2).sum(), rel=1e-5)]


@each_instruction_set
@pytest.mark.parametrize("shape", [(3, 1, 1), (1029, 37, 50), (2100, 140, 16), (1100, 7, 512)])
def test_a_split_outer_sum_does_not_depend_on_the_threads(name, shape):
    rows, m, n = shape
    a, b, results = normal(rows, m), normal(rows, n, seed=1), np.empty((3, m, n), np.float32)
    for threads, out in enumerate(results, 1):
        native.Kernels(name, threads).split_outer_sum(a, b, out)
    np.testing.assert_allclose(results[0], a.T.astype(float) @ b, atol=1e-3)
    assert (results == results[0]).all()


@each_instruction_set
def test_activations_are_accurate_over_the_whole_range(name):
    x = np.concatenate([np.geomspace(1e-20, 1e30, 2000), np.linspace(0, 20, 2000)])
    x = np.concatenate([x, -x]).astype(np.float32)[None]
    open_gate, c, h = np.full_like(x, 100), empty(x.shape), empty(x.shape)
    lstm = native.Kernels(name, 1).lstm
    lstm(np.hstack([open_gate, x, x, x]), np.zeros_like(x), 0.0, c, h)
    np.testing.assert_allclose(c, np.tanh(x.astype(float)), rtol=1e-6)
    lstm(np.hstack([x, open_gate, x, x]), np.zeros_like(x), 0.0, c, h)
    np.testing.assert_allclose(c, np.exp(-np.logaddexp(0, -x.astype(float))), rtol=1e-6, atol=1e-37)


@each_instruction_set
@pytest.mark.parametrize("k", [1, 8, 70])
def test_top_k_of_rows_that_rise_fall_tie_or_are_masked(name, k):
    x = 30 * normal(333)
    masked = np.where(np.arange(len(x)) < 200, -np.inf, x)
    logits = np.float32([x, np.sort(x), np.sort(x)[::-1], np.round(x / 30), masked, x - 1000])
    values, indices = native.Kernels(name, 1).log_softmax_top_k(logits, k)
    best = np.argsort(-logits, kind="stable")[:, :k]
    log_probs = logits - np.logaddexp.reduce(logits.astype(float), -1, keepdims=True)
    np.testing.assert_array_equal(indices, best)
    np.testing.assert_allclose(values, np.take_along_axis(log_probs, best, -1), atol=2e-5)


@each_instruction_set
@pytest.mark.parametrize("position", [0, 20, 36])
def test_a_nan_is_never_hidden(name, position):
    kernels, logits = native.Kernels(name, 1), normal(1, 37)
    logits[0, position] = np.nan
    (values, indices), loss = kernels.log_softmax_top_k(logits, 3), empty((1,))
    kernels.cross_entropy(logits, np.int64([5]), loss, 1.0, 0.0, False, 0.0)
    assert np.isnan([*values[0], *loss]).all()
    assert set(indices[0]) <= set(range(37))


@each_instruction_set
def test_denormals_are_flushed_in_kernels_alone(name):
    tiny, out = np.float32([1e-30] * 5), empty((5,))
    native.Kernels(name, 1).add_scaled(np.zeros_like(tiny), tiny, 1e-10, out)
    assert not out.any()
    assert (tiny * np.float32(1e-10)).all()


def attend(kernels, query_spans, key_spans, heads=2, bias=None, gradients=()):
    spans = np.int64(query_spans), np.int64(key_spans)
    rest = (normal(2, 4), *map(empty, gradients)) if gradients else (None, empty((8,)))
    kernels.attend(*normal(3, 2, 4), *spans, heads, 1.0, bias, False, 0, 0, *rest)


@pytest.mark.parametrize(
    "call",
    [
        lambda k: k.pack(0, normal(4, 4), empty((3,))),
        lambda k: Packed(k, normal(4, 4)).multiply(normal(2, 4), empty((7,))),
        lambda k: multiply(k, normal(2, 3), normal(4, 4), compute_type="int8"),
        lambda k: pack_weights(k, normal(4, 4), MatrixUse(True, True), "int8").columns(
            np.int64([0])
        ),
        lambda k: Packed(k, normal(4, 4)).multiply(normal(2, 4), bias=normal(3)),
        lambda k: k.multiply(0, 0, 0, None, normal(2, 4), (0, 4, -1, empty((0,)), None, None, 0)),
        lambda k: k.pointwise("Tanh", normal(2), normal(2)),
        lambda k: k.pointwise("GeluGrad", normal(2), normal(3)),
        lambda k: k.multiply_batches(normal(2, 1, 3), normal(2, 4, 1), empty((2,))),
        lambda k: k.split_outer_sum(normal(4, 2), normal(3, 2), empty((4,))),
        lambda k: k.split_outer_sum(normal(4, 1), normal(4, 513), empty((513,))),
        lambda k: k.lstm(normal(2, 7), normal(2, 2), 1.0, empty((4,)), empty((4,))),
        lambda k: k.dropout(np.zeros(3), None, False, 0, 0.5, 2.0, empty((3,))),
        lambda k: k.dropout(normal(3), None, False, 0, 0.5, 2.0, empty((6,))[::2]),
        lambda k: k.uniform(0, 0.0, 1.0, np.frombuffer(bytes(8), np.float32)),
        lambda k: k.log_softmax_top_k(normal(1, 2), 0),
        lambda k: k.add_rows(normal(2, 2), np.int64([2]), normal(1, 2), 1.0),
        lambda k: k.adam(*normal(3, 2, 2), normal(1, 2), np.int64([-1]), False, 1, 1, 1, 1, 1),
        lambda k: k.to_int8(0, 0, normal(2, 5), normal(2, 5), empty((2, 1)), empty((2,))),
        lambda k: k.to_int8(0, 0, normal(2, 5), normal(5), empty((2, 16)), empty((2,))),
        lambda k: attend(k, [[0, 2]], [[0, 2]], bias=normal(2, 4)),
        lambda k: attend(k, [[0, 2]], [[0, 2]], bias=normal(1, 3)),
        lambda k: attend(k, [[0, 2]], [[0, 2]], gradients=[(2, 8)]),
        lambda k: attend(k, [[0, 2]], [[0, 2]], gradients=[(2, 10), (2, 4)]),
        lambda k: attend(k, [[0, 2]], [[0, 2]], gradients=[(2, 4), (1, 8)]),
        lambda k: attend(k, [[0, 2]], [[0, 2]], bias=normal(2, 3), gradients=[(2, 12)]),
        lambda k: attend(k, [[0, 2]], [[1, 2]]),
        lambda k: attend(k, [[0, 1]], [[0, 2]]),
        lambda k: attend(k, [[0, 1], [0, 2]], [[0, 2], [0, 2]]),
        lambda k: attend(k, [[0, 2]], [[0, 1], [1, 1]]),
        lambda k: attend(k, [[0, 2]], [[0, 2]], heads=3),
        lambda k: k.attend_cache(2, 1.0, False, *normal(3, 1, 4), np.int64([[1]])),
        lambda k: k.attend_cache(2, 1.0, True, *normal(3, 1, 4), np.int32([[1, 1]])),
        lambda k: k.attend_cache(2, 1.0, True, *normal(3, 1, 4), np.int32([[0, 1]] * 2)),
        lambda k: k.multiply_gathered(normal(1, 2, 4), normal(2, 4), normal(2), np.int32([[2]])),
        lambda k: k.multiply_gathered(normal(1, 2, 4), normal(2, 4), normal(3), np.int32([[2]])),
        lambda k: k.multiply_gathered(normal(2, 2, 4), normal(2, 4), normal(2), np.int32([[1]])),
        lambda k: k.copy_rows(normal(2, 3), None, empty((2, 4)), 2),
        lambda k: k.copy_rows(normal(2, 3), None, empty((3, 3)), 0),
        lambda k: k.copy_rows(normal(2, 3), np.int64([2]), empty((1, 3)), 0),
        lambda k: k.layer_norm(0.1, normal(2, 4), normal(3), normal(4)),
        lambda k: k.packed_size(0, 2**62, 100),
        lambda k: k.unpack_columns(
            (0, 4, 4, empty((3,)), None, None, 0), np.int64([0]), empty((1, 4))
        ),
        lambda k: Packed(k, normal(4, 4)).columns(np.int64([4])),
    ],
)
def test_wrong_buffers_are_refused(call):
    with pytest.raises((ValueError, IndexError)):
        call(native.Kernels("portable", 1))


def test_the_pool_aligns_reuses_and_stays_bounded():
    address = empty((100_000,)).ctypes.data
    assert address % 64 == empty((300,)).ctypes.data % 64 == 0
    assert empty((99_999,)).ctypes.data == address
    before = sum(native.memory_in_use())
    for megabytes in (900, 400, 190, 90, 40, 2000):  # Never touched, so they take no real memory.
        held = [empty((megabytes << 20,), np.uint8) for _ in range(max(900 // megabytes, 1))]
        del held
        assert sum(native.memory_in_use()) <= before + (1000 << 20)
    with pytest.raises(MemoryError):
        empty((2**60,))


@pytest.mark.parametrize(("threads", "least", "most"), [(1, 0, 0), (2, 10 << 20, 64 << 20)])
def test_the_pool_gets_bounded_memory_ready_for_weights_on_a_second_thread(threads, least, most):
    backend = CpuBackend("portable", threads, "int8")
    gc.collect()
    backend.trim_memory()
    live, idle = native.memory_in_use()
    with backend.reserving(10**12):
        pass
    assert native.memory_in_use()[0] == live
    assert least <= native.memory_in_use()[1] - idle <= most


def test_buffers_never_overlap_and_their_gaps_join():
    random, held, live = np.random.default_rng(0), {}, native.memory_in_use()[0]
    for turn in range(3000):
        slot = random.integers(60)
        if slot in held:
            array = held.pop(slot)
            assert (array == array[-1]).all()
        held[slot] = empty((random.integers(1, 50_000),), np.int32)
        held[slot][:] = turn
    assert len({x[0] for x in held.values()}) == len(held)
    del array, held
    assert native.memory_in_use()[0] <= live


def _product_sum():
    return multiply(
        native.Kernels("portable", 2),
        np.ones((300, 300), np.float32),
        np.ones((300, 300), np.float32),
    ).sum()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@needs_posix
def test_a_forked_child_gets_threads_of_its_own():
    assert _product_sum() == 300**3
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(_product_sum).get(timeout=60) == 300**3


@each_instruction_set
@pytest.mark.parametrize("depth", [5, 64, 300])
def test_chosen_rows_in_int8_give_the_columns_of_the_whole_product(name, depth):
    kernels, x, bias = native.Kernels(name, 2), 50 * normal(3, 2, depth), normal(90)
    weights = quantized_weights(kernels, np.sign(normal(90, depth)), BY_ROWS)
    ids = np.random.default_rng(0).integers(90, size=(3, 70), dtype=np.int32)
    whole = Packed(kernels, weights).multiply(x, bias=bias)
    rows = weights.values.view(np.float32), weights.scales, weights.channels
    chosen = kernels.multiply_gathered(x, rows, bias, ids)
    np.testing.assert_allclose(chosen, np.take_along_axis(whole, ids[:, None], 2), 1e-6, 1e-6)


@each_instruction_set
@pytest.mark.parametrize("depth", [5, 64, 2100])
def test_an_embedding_in_int8_is_read_back_exactly(name, depth):
    kernels, ids = native.Kernels(name, 2), np.int32([[39, 0], [17, 17]])
    weights = quantized_weights(kernels, normal(40, depth), BY_ROWS)
    np.testing.assert_equal(Packed(kernels, weights).columns(ids), weights.to_floats()[ids])


@each_instruction_set
def test_a_softmax_is_precise_over_the_whole_range_of_floats(name):
    gaps = np.linspace(0, 100, 100_001, dtype=np.float32)
    rows = np.stack([0 * gaps, -gaps, np.full_like(gaps, -np.inf)], 1)
    exact = np.exp(rows.astype(float))
    exact /= exact.sum(1, keepdims=True)
    labels, losses = np.zeros(len(rows), np.int64), empty((len(rows),))
    native.Kernels(name, 1).cross_entropy(rows, labels, losses, 0, 0, True, 1)
    np.testing.assert_allclose(rows, exact, rtol=0, atol=2e-7)
    np.testing.assert_allclose(rows, exact, rtol=1e-5, atol=1e-37)
    assert not rows[:, 2].any()
