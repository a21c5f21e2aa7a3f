import logging
import shutil

import pytest

from tests.onmt.project import TRANSFORMER, Project, write


@pytest.fixture
def project(tmp_path, monkeypatch, capsys, caplog):
    """A folder with a corpus, vocabularies, a model file and data.yml, as the working directory."""
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO)
    project = Project(capsys, caplog)
    project.create()
    return project


@pytest.fixture(scope="session")
def trained_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("trained") / "run"


@pytest.fixture
def trained(project, trained_directory):
    """The same, with a model in run/ that has learnt its task."""
    if not trained_directory.exists():
        project.train(steps=250, train={"batch_size": 100})
        project.train(
            steps=400,
            params={"learning_rate": 0.003},
            train={"batch_size": 100, "bucket_width": None},
        )
        shutil.copytree("run", trained_directory)
    shutil.copytree(trained_directory, "run", dirs_exist_ok=True)
    return project


@pytest.fixture(params=["recurrent", "transformer", "average attention"])
def each_model(request, project):
    """A model of each family in run/, trained only far enough to end its sentences."""
    if request.param != "recurrent":
        kind = "scaled_dot" if request.param == "transformer" else "average"
        write("model.py", TRANSFORMER.replace("64,", f"64, decoder_self_attention_type='{kind}'"))
    project.train(steps=60)
    return project
