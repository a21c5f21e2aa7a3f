"""The schedules and the optimizers, against their formulas and the numbers of OpenNMT-tf."""

import json
import statistics
from pathlib import Path

import numpy as np
import pytest

import runtime as rt
from onmt.config.schema import Params
from onmt.training.objective import read_probability
from onmt.training.schedules import SCHEDULES, LearningRate
from onmt.training.update import OPTIMIZERS

INPUTS, *RECORDS = json.loads(Path(__file__).with_name("original_numbers.json").read_text())


def recorded(kind):
    records = [x for x in RECORDS if kind in x]
    return pytest.mark.parametrize("record", records, ids=[x[kind] for x in records])


def schedule(name, **arguments):
    return LearningRate(Params(learning_rate=0.5, decay_type=name, decay_params=arguments))


def test_every_one_is_covered():
    assert {x.get("schedule") for x in RECORDS} == {*SCHEDULES, None} - {"piecewise_constant"}
    assert {f"{x['optimizer']}Optimizer" for x in RECORDS if "optimizer" in x} == set(OPTIMIZERS)


@recorded("schedule")
def test_rates(record):
    rate = schedule(record["schedule"], **record["arguments"])
    assert list(map(rate, INPUTS["steps"])) == pytest.approx(record["rates"], rel=1e-4, abs=1e-6)


def test_a_piecewise_schedule_holds_through_its_boundaries():
    rate = schedule("piecewise_constant", boundaries=[2, 5], values=[3, 2, 1])
    assert list(map(rate, range(7))) == [3, 3, 3, 2, 2, 2, 1]


def test_the_noisy_schedule_has_its_variance_and_repeats_itself():
    shape = {"decay_steps": 1e9, "num_periods": 0}
    noisy = schedule("noisy_linear_cosine_decay", initial_variance=0.01, variance_decay=0, **shape)
    noise = [noisy(t) - schedule("linear_cosine_decay", **shape)(t) for t in range(1000)]
    assert statistics.stdev(noise) == pytest.approx(0.5 * 0.1, rel=0.1)
    assert noisy(5) == noisy(5)


def test_the_legacy_keys_make_stairs():
    legacy = {"decay_type": "exponential_decay", "decay_rate": 0.5, "decay_steps": 10}
    assert LearningRate(Params(learning_rate=1, **legacy))(19) == 0.5
    assert LearningRate(Params(learning_rate=1, staircase=False, **legacy))(5) == 0.5**0.5


@recorded("optimizer")
def test_steps(record):
    table, rows = rt.Variable(np.float32(INPUTS["start"])), rt.placeholder(rt.int32, [3])
    looked_up = rt.gather(table if record["sparse"] else table * 1, rows)
    optimizer = OPTIMIZERS[record["optimizer"] + "Optimizer"](0.1, **record["arguments"])
    update, session = optimizer.minimize(looked_up * looked_up), rt.Session()
    session.run(rt.global_variables_initializer())
    for indices in INPUTS["rows"]:
        session.run(update, {rows: indices})
    np.testing.assert_allclose(session.run(table), record["weights"], atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "first", "k", "expected"),
    [
        (None, None, None, [None, None]),
        ("constant", 0.9, None, [0.9, 0.9]),
        ("linear", 2, 0.01, [1, 0.9]),
        ("linear", 0.5, 0.1, [0.5, 0]),
        ("exponential", None, 0.9, [1, 0.9**10]),
        ("inverse_sigmoid", None, 5, [5 / 6, 5 / (5 + np.e**2)]),
    ],
)
def test_scheduled_sampling(kind, first, k, expected):
    params = Params(
        scheduled_sampling_type=kind,
        scheduled_sampling_read_probability=first,
        scheduled_sampling_k=k,
    )
    assert [read_probability(params, t) for t in (0, 10)] == pytest.approx(expected)
