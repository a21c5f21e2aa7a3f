"""Adapts a model to a translation memory: import, prepare, fine-tune and compare."""

import logging
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from onmt.adaptation.characters import add_missing_characters
from onmt.adaptation.comparison import Comparison, compare, page
from onmt.adaptation.preparation import corpus_settings, prepare_data
from onmt.checkpoints.architecture import stored_section
from onmt.checkpoints.averaging import interpolate
from onmt.checkpoints.binding import load_model, trained_model
from onmt.checkpoints.directory import BEST, ModelDirectory, open_checkpoint
from onmt.config.documents import read_yaml, to_yaml
from onmt.config.merging import load_config
from onmt.converters.importing import import_model, is_own_model
from onmt.errors import UserError
from onmt.runner import Runner
from onmt.tasks import Task
from onmt.text.lines import read_lines, require_empty
from onmt.translator import Translator
from runtime.backends import available_kernels, has_fast_bfloat16
from runtime.io.files import write_file

logger = logging.getLogger(__name__)

MIN_PAIRS = 40
_MOST_HELD_OUT = 100, 200  # For validation and for the test. Both take time from training.
_VALIDATIONS = 3
_EMBEDDINGS = "inputter/embedding", "output_layer/kernel"


def adapt(
    model: str | Path,
    memory: Sequence[str | Path],
    output_dir: str | Path,
    *,
    minutes: float = 10,
    source_language: str | None = None,
    target_language: str | None = None,
    test: Sequence[str | Path] = (),
    original_weight: float = 0,
    config: Sequence[str | Path] = (),
) -> Comparison:
    """Fine-tunes a model on translation memories, as `onmt-adapt` does. The same call resumes.

    Args:
        model: A model directory, or anything that `import_model` takes.
        memory: TMX, XLIFF, PO, MO, CSV or TSV files, folders of them, or pairs of text files.
        output_dir: The model directory to write. Its folder `work` has the data and the training.
        minutes: The time to train for.
        source_language: A code such as `en`. By default, the model's.
        target_language: Likewise.
        test: Files like those of `memory`, to compare on. By default, pairs are held out of it.
        original_weight: From 0 to 1, the share of the original weights in the result.
        config: YAML files that override the settings of the training.

    Returns:
        The scores before and after.

    Raises:
        UserError: If a file or an argument is at fault.
    """
    if not (0 < minutes < 1e6 and 0 <= original_weight <= 1):
        raise UserError("minutes must be above 0, and original_weight from 0 to 1.")
    output, work = Path(output_dir), Path(output_dir).absolute() / "work"
    _claim(
        output,
        work,
        {"model": model, "memory": memory, "test": test},
        source_language,
        target_language,
    )
    original = Path(model)
    if not is_own_model(original) and not (original := work / "original").exists():
        import_model(
            model, original, source_language=source_language, target_language=target_language
        )
    languages = _languages(original, source_language, target_language)
    _prepare(memory, test, work, languages)
    write_file(work / "job.yml", (work / "job.new").read_bytes())
    (work / "job.new").unlink()

    start, files = work / "widened", [work / f"data/train.{x}" for x in languages]
    if not start.exists() and (
        new := add_missing_characters(open_checkpoint(original), files, start)
    ):
        logger.info("New tokens for characters of the memory: %s", " ".join(new[:50]))
    start = start if start.exists() else original
    settings = load_config(config, _recipe(start, work, languages, minutes))
    write_file(work / "train.yml", to_yaml(settings).encode())
    network = load_model(open_checkpoint(start).prefix.parent, section=settings.get("model"))
    compute_type = "bfloat16" if has_fast_bfloat16() else "float32"
    Runner(network, settings, seed=1, compute_type=compute_type).train_and_evaluate(start)
    best = work / "run" / BEST if ModelDirectory(work / "run" / BEST).latest() else work / "run"
    interpolate(open_checkpoint(best), open_checkpoint(start), original_weight, output)
    return _compare(original, output, work / ("test/train" if test else "data/test"), languages)


def _claim(output: Path, work: Path, inputs: Mapping[str, Any], *languages: str | None) -> None:
    """Refuses a folder that holds anything but this same job."""
    job: dict[str, Any] = {
        key: str(x) if key == "model" else [_state(Path(y)) for y in x] for key, x in inputs.items()
    }
    job["languages"] = list(languages)
    if (work / "job.yml").is_file():
        if read_yaml(work / "job.yml") != job:
            raise UserError(
                f"{output} holds an adaptation with another model or memory. Write elsewhere."
            )
    elif (work / "job.new").is_file():  # An earlier try failed on its inputs, before any training.
        shutil.rmtree(work)
    else:
        require_empty(output)
    work.mkdir(parents=True, exist_ok=True)
    write_file(work / "job.new", to_yaml(job).encode())


def _state(path: Path) -> str:
    files = [x for x in path.rglob("*") if x.is_file()] if path.is_dir() else [path]
    return f"{path.name}, {sum(x.stat().st_size for x in files)} bytes"


def _languages(original: Path, source: str | None, target: str | None) -> tuple[str, str]:
    given = {"source_language": source, "target_language": target}
    model = trained_model(open_checkpoint(original), {k: x for k, x in given.items() if x})
    if model.task is not Task.TRANSLATION or len(model.examples.leaves) != 2:
        raise UserError(f"{original} is not a translation model of one source.")
    source, target = model.examples.languages
    if not (source and target):
        raise UserError("Give --source_language and --target_language: the model has no default.")
    return source, target


def _prepare(
    memory: Sequence[str | Path], test: Sequence[str | Path], work: Path, languages: tuple[str, str]
) -> None:
    if test and not (work / "test").exists():
        prepare_data(test, work / "test", *languages, valid_size=0, test_size=0, clean=False)
    if not (data := work / "data").exists():
        excluded = read_lines(work / f"test/train.{languages[0]}") if test else ()
        report = prepare_data(
            memory,
            data,
            *languages,
            test_size=0 if test else None,
            most_held_out=_MOST_HELD_OUT,
            excluded=excluded,
        )
        logger.info("%s", report)
        if (count := sum(report.kept.values())) < MIN_PAIRS:
            raise UserError(
                f"The memory has {count} usable pairs. Adapting needs at least {MIN_PAIRS}."
            )


def _recipe(start: Path, work: Path, languages: Sequence[str], minutes: float) -> dict[str, Any]:
    """The moving average does what a decay of the learning rate would, with no known last step."""
    directory = ModelDirectory((checkpoint := open_checkpoint(start)).prefix.parent)
    section = stored_section(directory.architecture) if directory.architecture else None
    is_transformer = bool(section and str(section.get("type")).startswith("Transformer"))
    # T5's weights are larger than other models', and so take larger steps.
    is_t5 = bool(section and section.get("scale_attention") is False)
    # They would hardly move in minutes, unless they have new tokens. T5's would not even then.
    embeddings = [x for x in checkpoint.bundle.shapes if x.endswith(_EMBEDDINGS)]
    has_new_tokens = start == work / "widened"
    recipe: dict[str, Any] = {
        "model_dir": str(work / "run"),
        "data": corpus_settings(work / "data", languages, has_valid=True),
        "params": {
            "optimizer": "AdamOptimizer",
            "optimizer_params": {"beta2": 0.98},
            "learning_rate": 1.5e-3 if is_t5 else 1e-4,
            "freeze_layers": [] if has_new_tokens and not is_t5 else embeddings,
            "decay_type": "cosine_annealing",
            "decay_params": {"warmup_steps": 10},
            "average_loss_in_time": True,
            "clip_gradients": 1.0,
        },
        "train": {
            "batch_type": "tokens",
            "batch_size": 1024,
            "bucket_width": None,
            "maximum_features_length": 256,
            "maximum_labels_length": 256,
            "max_minutes": minutes,
            "moving_average_decay": 0.99,
            "save_checkpoints_secs": 60 * max(minutes / _VALIDATIONS, 1),
            "keep_checkpoint_max": 1,
        },
        "eval": {"eval_delay": 0, "exporters": None, "early_stopping": {"steps": 2}},
    }
    if is_transformer:
        recipe["model"] = dict.fromkeys(["dropout", "attention_dropout", "relu_dropout"], 0)
    return recipe


def _compare(original: Path, adapted: Path, test: Path, languages: Sequence[str]) -> Comparison:
    sources, references = (list(read_lines(f"{test}.{x}")) for x in languages)
    compute_type = None if available_kernels() == ["numpy"] else "int8"
    options = dict(zip(("source_language", "target_language"), languages, strict=True))
    logger.info("Translating %d held-out pairs, before and after.", len(sources))
    before, after = (
        [x.text for x in Translator(path, compute_type=compute_type).translate(sources, **options)]
        for path in (original, adapted)
    )
    comparison = compare(before, after, references, languages[1])
    rows = list(zip(sources, before, after, references, strict=True))
    write_file(adapted / "comparison.html", page(comparison, rows).encode())
    return comparison
