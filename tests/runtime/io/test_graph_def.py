import numpy as np
import pytest

import runtime as rt
from runtime.io.attributes import decode_tensor
from runtime.protos import TensorProto


def test_two_imports_keep_their_own_variables_devices_and_control_inputs():
    with rt.Graph().as_default() as stored, rt.device("/cpu:0"):
        count = rt.Variable(0, name="count")
        with rt.control_dependencies([count.assign_add(1)]):
            rt.identity(count, "next")
    names = [count.initializer.name, "next:0"]
    (start, first), (restart, second) = (
        rt.import_graph_def(stored.as_graph_def(), return_elements=names) for _ in range(2)
    )
    session = rt.Session()
    session.run([start, restart])
    assert [session.run(x) for x in (first, first, second)] == [1, 2, 1]
    assert (second.name, second.device) == ("import_1/next:0", "/device:CPU:0")


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ({"op": "Conv2D"}, "needs 'Conv2D', which is unknown"),
        ({"op": "Neg", "input": ["nowhere"]}, "needs 'nowhere:0'"),
        ({"op": "Concat"}, "needs 'axis'"),
        ({"op": "Add"}, "is not valid here"),
    ],
)
def test_a_node_that_cannot_be_imported_is_named(node, message):
    with pytest.raises(ValueError, match=f"node odd {message}"):
        rt.import_graph_def(rt.GraphDef(node=[{"name": "odd", **node}]))


def test_a_short_list_of_values_repeats_its_last():
    message = TensorProto(dtype="DT_FLOAT", tensor_shape={"dim": [{"size": 3}]}, float_val=[1, 2])
    np.testing.assert_array_equal(decode_tensor(message), np.float32([1, 2, 2]), strict=True)
