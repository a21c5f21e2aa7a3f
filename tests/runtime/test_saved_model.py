import math
import subprocess
import sys

import pytest

import runtime as rt
from runtime.protos import SavedModel

LOAD = """
import sys, runtime as rt
with rt.Session() as session:
    ends = rt.saved_model.load(session, ["serve"], sys.argv[1]).signature_def["serving_default"]
    print(session.run(ends.outputs["y"].name, {ends.inputs["x"].name: ["b", "z", "a"]}))
assert "onmt" not in sys.modules
"""


@pytest.fixture
def saved(tmp_path):
    x, words, scale = (
        rt.placeholder(rt.string, [None]),
        rt.Variable(["", ""]),
        rt.Variable(0, name="scale"),
    )
    signature = rt.saved_model.Signature({"x": x}, {"y": words.index_of(x) * scale})
    assets = {words: ("words.txt", b"a\nb\n")}
    rt.saved_model.save(
        tmp_path, {"serving_default": signature}, [("scale", rt.int32.as_numpy_dtype(10))], assets
    )
    return tmp_path


def load(path):
    return rt.saved_model.load(rt.Session(graph=rt.Graph()), ["serve"], path)


def test_it_runs_without_the_toolkit(saved):
    assert subprocess.check_output([sys.executable, "-c", LOAD, saved], text=True) == "[10 20  0]\n"


def test_an_asset_must_fit(saved):
    (saved / "assets/words.txt").write_text("a\n")
    with pytest.raises(rt.errors.DataLossError, match=r"words\.txt does not fit"):
        load(saved)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: setattr(x.meta_info_def, "meta_graph_version", ""), "holds TensorFlow's ops"),
        (
            lambda x: setattr(x.meta_info_def, "meta_graph_version", "onmt-runtime-999"),
            "newer version",
        ),
        (lambda x: setattr(x.asset_file_def[0], "filename", "../saved_model.pb"), "no asset named"),
        (lambda x: setattr(x.graph_def.node[0], "op", "PyFunc"), "needs 'PyFunc'"),
        (lambda x: x.meta_info_def.ClearField("tags"), "no graph with the tags serve"),
    ],
)
def test_what_is_refused(saved, change, message):
    path = saved / "saved_model.pb"
    change((model := SavedModel.FromString(path.read_bytes())).meta_graphs[0])
    path.write_bytes(model.SerializeToString())
    with pytest.raises(rt.errors.OpError, match=message):
        load(saved)


def test_repeated_work_is_stored_once_but_every_end_is_kept(tmp_path):
    x = rt.placeholder(rt.float32, [None])
    first, second = (rt.placeholder_with_default(x, [None]) for _ in range(2))
    looped = rt.while_loop(lambda y: y[0] < 9, lambda y: rt.exp(y) + rt.exp(y), [x])
    outputs = {
        "sum": rt.sin(x) + rt.sin(x),
        "gap": first - second,
        "noise": rt.random_uniform([]) - rt.random_uniform([]),
        "looped": looped,
        "cos": rt.cos(x),
        "the same cos": rt.cos(x),
    }
    signature = rt.saved_model.Signature({"x": x, "second": second}, outputs)
    rt.saved_model.save(tmp_path, {"serving_default": signature}, [])

    session = rt.Session(graph=rt.Graph())
    rt.saved_model.load(session, ["serve"], tmp_path)
    (loop,) = (op for op in session.graph.operations if op.type == "While")
    kinds = [op.type for op in session.graph.operations + loop.definition.body.operations]
    assert (kinds.count("Sin"), kinds.count("Exp")) == (1, 1)
    found = session.run({k: y.name for k, y in outputs.items()}, {x.name: [2], second.name: [5]})
    assert found.pop("noise") != 0
    cos = math.cos(2)
    assert [y[0] for y in found.values()] == pytest.approx(
        [{"sum": 2 * math.sin(2), "gap": -3, "looped": 2 * math.exp(2)}.get(k, cos) for k in found]
    )
