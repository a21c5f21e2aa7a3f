"""Every name, argument, flag, key and route of a release still works as it was written."""

import json
from pathlib import Path

import pytest

from tests.surface.record import surface

RELEASES = sorted(Path(__file__).parent.glob("release-*.json"))


@pytest.fixture(scope="module")
def current():
    pytest.importorskip("aiohttp")
    return surface()


def positional(parameters):
    names = [x.partition("=")[0] for x in parameters]
    return names[: next((i for i, x in enumerate(names) if x.startswith("*")), None)]


def accepts_old_calls(old, new):
    """Old parameters keep their names, places and defaults, and new ones are optional."""
    if old is None or new is None:
        return old is None
    if old[:2] == ["value", "names=None"]:  # An enum's are Python's own, and vary with its version.
        return True
    names = {x.partition("=")[0] for x in new}
    are_kept = all(x in new or x in names or x == "*" for x in old)
    are_optional = all(x in old or "=" in x or x.startswith("*") for x in new)
    return are_kept and are_optional and positional(new)[: len(positional(old))] == positional(old)


@pytest.mark.parametrize("release", RELEASES, ids=lambda x: x.stem)
@pytest.mark.parametrize("section", ["names", "flags", "keys", "routes"])
def test_nothing_that_was_released_is_lost(current, release, section):
    released, now = json.loads(release.read_text("utf-8"))[section], current[section]
    holds = accepts_old_calls if section == "names" else lambda old, new: set(old) <= set(new)
    assert released
    assert [name for name in released if name not in now] == []
    assert {k: (old, now[k]) for k, old in released.items() if not holds(old, now[k])} == {}


@pytest.mark.parametrize(
    ("new", "is_compatible"),
    [
        ("a b=1 * c=2", True),
        ("a=0 b=1 d=3 * c=2 e=4", True),
        ("a b=1 c=2", True),
        ("b=1 a * c=2", False),
        ("a b=2 * c=2", False),
        ("a * b=1 c=2", False),
        ("a b=1", False),
        ("a b=1 * c=2 d", False),
    ],
)
def test_the_comparison_of_signatures(new, is_compatible):
    assert accepts_old_calls(["a", "b=1", "*", "c=2"], new.split()) == is_compatible
