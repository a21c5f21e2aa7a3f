"""Each form of a stored int8 matrix keeps its meaning.

`write_sample` wrote the folder `int8-version-2`. Once a release has that format, it must never
be written again.
"""

from pathlib import Path

import numpy as np
import pytest

import runtime as rt
from runtime.io.bundle import BundleReader

SAMPLE, SIZE = Path(__file__).parent / "int8-version-2", 256
NAMES, IDS = ("embedding", "inner", "outer"), [0, 100, 255]


def weights():
    """By a formula, since a random generator may change. No channel's mean is zero."""
    numbers = np.arange(3.0 * SIZE**2).reshape(3, SIZE, SIZE)
    return (np.sin(numbers**2 % 1009) + 0.3).astype(np.float32) / 16


def write_sample(folder):
    ids = rt.placeholder(rt.int32, [None])
    embedding, inner, outer = (rt.Variable(rt.zeros([SIZE, SIZE]), name=x) for x in NAMES)
    hidden = rt.nn.linear(rt.gather(embedding, ids) - 0.02, inner, relu=True)
    signature = rt.saved_model.Signature({"ids": ids}, {"y": rt.nn.linear(hidden, outer)})
    values = zip(NAMES, weights(), strict=True)
    rt.saved_model.save(folder, {"serving_default": signature}, values, quantize=True)


@pytest.mark.parametrize("compute_type", ["float32", "int8"])
@pytest.mark.parametrize("is_new", [False, True])
def test_the_weights_give_their_product(tmp_path, kernels, compute_type, is_new):
    if kernels == "numpy" and (is_new or compute_type == "int8"):
        pytest.skip("the NumPy path has no int8")
    if is_new:
        write_sample(tmp_path)
    folder = tmp_path if is_new else SAMPLE
    shapes = BundleReader(folder / "variables/variables").shapes
    forms = {name.rpartition("/")[0] for name in shapes}
    assert forms == {"embedding/int8_rows", "inner/int8_columns", "outer/int8_rectified_columns"}
    with rt.Session(graph=rt.Graph(), compute_type=compute_type) as session:
        ends = rt.saved_model.load(session, ["serve"], folder).signature_def["serving_default"]
        found = session.run(ends.outputs["y"].name, {ends.inputs["ids"].name: IDS})
    embedding, inner, outer = weights()
    exact = np.maximum((embedding[IDS] - 0.02) @ inner, 0) @ outer
    assert abs(found - exact).max() < 0.1 * exact.std()
