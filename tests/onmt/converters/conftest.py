import json
import shutil
from pathlib import Path

import pytest

import onmt

HERE = Path(__file__).parent
MODELS = HERE / "models"
ENDE = {"source_language": "en", "target_language": "de"}


def copy_of(name, **changes):
    """A recorded model in the working directory, with changes to its config.json."""
    folder = Path(shutil.copytree(MODELS / name, name))
    if changes:
        edit(folder / "config.json", **changes)
    return folder


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.fixture(scope="session")
def imported(tmp_path_factory):
    """Imports a recorded model, or one from the hub, once. Tests must leave the result as it is."""
    base = tmp_path_factory.mktemp("imported")

    def directory(name):
        if not (base / name).exists():
            onmt.import_model(name if "/" in name else MODELS / name, base / name, **ENDE)
        return base / name

    yield directory
    shutil.rmtree(base)
