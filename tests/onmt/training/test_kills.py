"""After a kill before a rename or a deletion, the same command ends with the same files."""

import contextlib
import hashlib
import re
import shutil
import sys
from pathlib import Path

import pytest

import onmt
from onmt.checkpoints.directory import ModelDirectory, open_checkpoint
from onmt.export.exporting import versions
from tests.conftest import needs_posix
from tests.onmt.project import read_lines, write

_listeners = []


@sys.addaudithook
def _tell_listener(event, arguments):
    if event in ("os.rename", "os.remove") and _listeners:
        _listeners[0](event, arguments[event == "os.rename"])


def contents(folder):
    """By path. Exports, which are named by the time, are numbered, and event files left out."""
    found = {}
    for path in sorted(Path(folder).rglob("*")):
        name = str(path.relative_to(folder))
        if match := re.match(r"(export/\w+)/(\d+)(/|$)", name):
            place = list(versions(Path(folder, match[1]))).index(int(match[2]))
            name = name.replace(match[2], str(place), 1)
        if "tfevents" not in name:
            found[name] = path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest()
    return found


@contextlib.contextmanager
def keeping_each_state(folder):
    """Yields a dict that gains a copy of the folder as each kill would leave it, with the call."""
    copies, seen = {}, []

    def copy(event, path):
        if Path(folder).exists() and (state := contents(folder)) not in seen:
            seen.append(state)
            copies[shutil.copytree(folder, f"state-{len(copies)}")] = event, Path(path)

    _listeners.append(copy)
    try:
        yield copies
    finally:
        _listeners.clear()


def put_back(copy, folder):
    shutil.rmtree(folder)
    Path(copy).rename(folder)


def assert_whole(folder):
    """All that a reader could find."""
    for directory in map(ModelDirectory, (folder, f"{folder}/best", f"{folder}/avg")):
        for prefix in directory.checkpoints():
            open_checkpoint(prefix).verify()
            assert directory.architecture and directory.settings()
    for base in Path(folder).glob("export/*"):
        for export in versions(base).values():
            assert len([x for x in export.rglob("*") if x.is_file()]) == 7


@pytest.mark.slow
@pytest.mark.parametrize("schedule", [{"steps": 2}, {}, {"eval_delay": 0}])
def test_training(project, monkeypatch, schedule):
    monkeypatch.setattr("onmt.export.exporters.KEPT", 1)
    for name in ("src-test.txt", "tgt-test.txt"):
        write(name, "\n".join(read_lines(name)[:2]))
    evaluation = {"early_stopping": {"metric": "loss"}, "save_eval_predictions": True}
    evaluation |= {"exporters": ["last", "best", "final"] if "steps" in schedule else None}
    train = {"save_checkpoints_steps": 2, "keep_checkpoint_max": 1, "average_last_checkpoints": 2}

    def run():
        sections = {"train": train, "eval": evaluation | schedule}
        project.train(steps=4 if "steps" in schedule else 6, run_type="train_and_eval", **sections)

    with keeping_each_state("run") as copies:
        run()
    expected = contents("run")
    assert len(copies) > 50 and {"avg/checkpoint", "best/checkpoint"} <= expected.keys()
    assert not [name for name in expected if "partial" in name]
    for copy in copies:
        assert_whole(copy)
    # The last rename to each place, but for those in a folder that is itself still unfinished; and
    # a sample of the rest. The other schedules differ only in when.
    renames = {
        re.sub(r"\d+", "", str(path)): copy
        for copy, (event, path) in copies.items()
        if event == "os.rename" and "steps" in schedule and "partial" not in str(path.parent)
    }
    for copy in sorted({*renames.values(), *list(copies)[::12]}):
        put_back(copy, "run")
        run()
        assert contents("run") == expected, copy


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("average-checkpoints --max_count 1", "average-checkpoints --max_count 2"),
        ("convert-checkpoint --target_dtype float64", "convert-checkpoint --target_dtype float16"),
    ],
)
@needs_posix
def test_a_result_that_is_written_over_is_always_whole(trained, first, second):
    Path("parent").mkdir()
    where = "--model_dir", "run", "--output_dir", "parent/out"
    trained.tool(first, *where)
    write("parent/out/notes.txt", "the user's own")
    before = contents("parent/out")
    with keeping_each_state("parent") as copies:
        trained.tool(second, *where)
    after = contents("parent/out")
    assert before != after and "notes.txt" in after and len(copies) > 3
    for copy in copies:
        put_back(copy, "parent")
        assert contents("parent/out") in (before, after)
        trained.tool(second, *where)
        assert contents("parent/out") == after and [*Path("parent").iterdir()] == [
            Path("parent/out")
        ]


def test_a_folder_that_cannot_move_is_written_in_place(trained, monkeypatch):
    Path("out").mkdir()
    monkeypatch.chdir("out")
    for count in (1, 2):
        trained.tool("average-checkpoints --model_dir ../run --output_dir . --max_count", count)
        assert onmt.Translator(".").translate("a b").text == "B A"
    assert not [*Path("..").rglob("*.partial")]


def test_a_dead_export_is_cleared_and_the_users_files_are_not(trained):
    Path("out/123.partial/assets").mkdir(parents=True)
    kept = [write("out/film.partial", ""), write("run/film.partial", "")]
    shutil.copy("run/model.ckpt-0.index", unlisted := "run/model.ckpt-999.index")
    trained.run("export", "--export_dir_base", "out")
    trained.train(steps=401)
    assert not Path("out/123.partial").exists() and all(Path(x).exists() for x in [*kept, unlisted])
