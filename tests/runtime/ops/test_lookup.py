"""The index of a list of strings."""

from hypothesis import given
from hypothesis import strategies as st

from runtime.ops.lookup import StringIndex

STRINGS = st.lists(st.binary(max_size=1), max_size=20)


@given(STRINGS, st.lists(STRINGS, min_size=3, max_size=3))
def test_the_first_lookup_and_the_later_ones_find_the_last_position(strings, lookups):
    index, expected = StringIndex(strings), {x: i for i, x in enumerate(strings)}
    for keys in lookups:
        found = index.covering(iter(keys))
        assert [found.get(x) for x in keys] == [expected.get(x) for x in keys]
    assert (index.as_dict(), len(index)) == (expected, len(strings))
