import dataclasses
import pickle

import pytest

from runtime.graph.frozen import frozen


@frozen
class Base:
    axis: int
    scaled: bool = dataclasses.field(default=True, kw_only=True)


class Alias(Base):
    pass


@frozen
class Wider(Base):
    rate: float = 0.0


def test_instances_are_equal_by_class_and_fields():
    distinct = [Base(1), Base(2), Base(1, scaled=False), Alias(1), Wider(1), Wider(1, 0.5)]
    copies = pickle.loads(pickle.dumps(distinct))
    assert [distinct.index(x) for x in copies] == list(range(len(distinct)))
    assert len({*distinct, *copies}) == len(distinct)


def test_a_change_needs_a_copy():
    original = Wider(1)
    for name in ("axis", "rate", "other"):
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(original, name, 2)
    assert repr(dataclasses.replace(original, rate=0.5)) == "Wider(axis=1, scaled=True, rate=0.5)"


@pytest.mark.parametrize(
    ("values", "named"), [((), {}), ((1, 0.5, False), {}), ((1,), {"axis": 2}), ((1,), {"size": 2})]
)
def test_missing_surplus_repeated_and_unknown_arguments_are_refused(values, named):
    with pytest.raises(TypeError, match="Wider takes axis, scaled, rate"):
        Wider(*values, **named)


def test_each_instance_gets_its_own_default_from_a_factory():
    @frozen
    class Listing:
        items: list = dataclasses.field(default_factory=list)

    Listing().items.append(1)
    assert (Listing().items, Listing([2]).items) == ([], [2])
