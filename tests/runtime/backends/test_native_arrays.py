"""Plain array ops at the sizes from which the C kernels take them."""

import numpy as np
import pytest

import runtime as rt

SHAPE = (67, 9, 131)


@pytest.mark.parametrize("other", [(), (131,), (9, 131), SHAPE, (1, 131), (9, 1), (67, 1, 1)])
@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray])
def test_broadcasting_gives_numpys_result_to_the_bit(kernels, other, layout):
    random = np.random.default_rng(0)
    a, b = (layout(random.normal(size=x).astype(np.float32)).reshape(x) for x in (SHAPE, other))
    x, y = (rt.placeholder(rt.float32, [None] * z.ndim) for z in (a, b))
    with rt.Session() as session:
        results = session.run([x + y, y + x, x * y, y * x, rt.broadcast_to(y, SHAPE)], {x: a, y: b})
    np.testing.assert_array_equal(results, [a + b, a + b, a * b, a * b, np.broadcast_to(b, SHAPE)])
