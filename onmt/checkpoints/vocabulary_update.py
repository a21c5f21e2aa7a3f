"""Updates a checkpoint's vocabularies. Known tokens keep their rows."""

import dataclasses
import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from onmt.checkpoints.checkpoint import AVERAGE_SUFFIX, RECORD_TENSOR, Checkpoint, fingerprints
from onmt.checkpoints.directory import ModelDirectory
from onmt.checkpoints.rewriting import rewrite, tensors_of
from onmt.compat.checkpoints import OPTIMIZER_SCOPE, recorded_vocabularies, token_lists
from onmt.compat.names import stored_tensors
from onmt.errors import UserError
from onmt.inputters.text import Embedder, TextInputter
from onmt.models import Model
from onmt.text.lines import split_words
from onmt.text.tokenizers import WholeLine
from onmt.text.vocabulary import UNKNOWN, ImportedVocabulary, Vocabulary, load_vocabulary

logger = logging.getLogger(__name__)

# These optimizer slots are divisors, so a new token gets the mean of the old ones and not zero.
_DIVISORS = ("/Adagrad", "/RMSProp")

Paths = Sequence[str | None]
# The first source and the target, each with the prefix of its keys.
Sides = dict[str, tuple[str, TextInputter]]


def update_vocabularies(
    checkpoint: Checkpoint, output_dir: str | Path, old: Paths, new: Paths, merges: bool
) -> Path:
    """`old` and `new` have a path for each side. An old one defaults to the directory's own."""
    directory = ModelDirectory(checkpoint.prefix.parent)
    model = directory.load_model()
    sides = _sides(model)
    before = _old_vocabularies(directory, model, _by_key(model, sides, old))
    checkpoint.check_vocabularies(model, {})

    paths = _by_key(model, sides, new)
    for inputter in model.examples.texts:
        key = inputter.vocabulary_file_key
        inputter.use(_updated(before[key], paths.get(key), merges, inputter))
    model.examples.check_vocabularies()
    files = _vocabulary_files(checkpoint, model)
    for side, (prefix, inputter) in sides.items():
        path = paths.get(inputter.vocabulary_file_key)
        if path and directory.tokenizer_file(prefix).exists():
            logger.warning(
                "The %s keeps its old tokenization. If %s comes from another subword model, name "
                "that one in the configuration of every run.",
                side,
                path,
            )
        if merges and path:
            name = f"{side}-merge-{Path(path).name.removesuffix('.gz')}"
            if isinstance(inputter.vocabulary, ImportedVocabulary):
                name = name.removesuffix(suffix := ImportedVocabulary.suffix) + suffix
            files[directory.path / name] = inputter.vocabulary.content.encode()
            logger.info("The vocabulary to use from now on is %s", Path(output_dir, name))
    return rewrite(checkpoint, output_dir, _moved(checkpoint, model, before), files)


def add_tokens(
    checkpoint: Checkpoint,
    model: Model,
    tokens: Sequence[Sequence[str]],
    output_dir: Path,
    changed_files: Mapping[Path, bytes],
) -> Path:
    """Appends tokens to the vocabulary of each of the initialized model's text inputters."""
    before = {x.vocabulary_file_key: x.vocabulary for x in model.examples.texts}
    for inputter, new in zip(model.examples.texts, tokens, strict=True):
        old = inputter.vocabulary
        inputter.use(old.with_tokens([*old.tokens, *new], old.path))
    files = {**changed_files, **_vocabulary_files(checkpoint, model)}
    return rewrite(checkpoint, output_dir, _moved(checkpoint, model, before), files)


def _vocabulary_files(checkpoint: Checkpoint, model: Model) -> dict[Path, bytes]:
    directory = ModelDirectory(checkpoint.prefix.parent)
    files = {
        directory.vocabulary_file(x.vocabulary_file_key, x.vocabulary): x.vocabulary.content
        for x in model.examples.texts
    }
    for inputter, token_list in token_lists(directory.path, model):
        if token_list.exists() or not checkpoint.record:
            files[token_list] = f"{inputter.vocabulary.text}{UNKNOWN}\n"
    return {path: text.encode() for path, text in files.items()}


def _sides(model: Model) -> Sides:
    texts = [(prefix, x) for prefix, x in model.examples.leaves if isinstance(x, TextInputter)]
    _, first_inputter = texts[0]
    has_source = first_inputter in model.examples.source_leaves
    return {"encoder": texts[0], "decoder": texts[-1]} if has_source else {"decoder": texts[-1]}


def _by_key(model: Model, sides: Sides, given: Paths) -> dict[str, str]:
    """Maps vocabulary keys to paths. A side's path also applies to inputters tied to it."""
    paths = {side: x for side, x in zip(("encoder", "decoder"), given, strict=True) if x}
    if paths.keys() - sides.keys():
        raise UserError("The model's source has no vocabulary.")
    own = {sides[side][1]: path for side, path in paths.items()}
    if len(set(own.values())) < len(set(paths.values())):
        raise UserError("The model has one vocabulary. Give it for the source or the target alone.")
    shared = {x.owner: path for x, path in own.items() if isinstance(x, Embedder)}
    sharing = {x: shared[x.owner] for x in model.examples.embedders if x.owner in shared}
    keys = {x.vocabulary_file_key: path for x, path in sharing.items()}
    return keys | {x.vocabulary_file_key: path for x, path in own.items()}


def _old_vocabularies(
    directory: ModelDirectory, model: Model, given: Mapping[str, str]
) -> dict[str, Vocabulary]:
    """Loads the old vocabularies into the model, and returns them by key."""
    recorded = recorded_vocabularies(directory.path, model)
    for inputter in model.examples.texts:
        own = directory.vocabulary_file(key := inputter.vocabulary_file_key)
        if key in given or own.is_file():
            inputter.use(load_vocabulary(given.get(key, own)))
        elif key in recorded:
            inputter.use(recorded[key])
        else:
            flag = "tgt" if inputter is model.target else "src"
            raise UserError(
                f"{directory.path} does not have its vocabularies. Give --{flag}_vocab."
            )
    directory.prefer_own_vocabularies(model)
    return {x.vocabulary_file_key: x.vocabulary for x in model.examples.texts}


def _updated(old: Vocabulary, path: str | None, merges: bool, reader: TextInputter) -> Vocabulary:
    if not path:
        return old
    new = load_vocabulary(path)
    # A few tokens, such as placeholders, have spaces. Most lines of a corpus do.
    phrases = [i for i, token in enumerate(new.tokens, 1) if len(split_words(token)) > 1]
    if 2 * len(phrases) > len(new.tokens) and not isinstance(reader.own_tokenizer, WholeLine):
        raise UserError(
            f"{path}:{phrases[0]}: the entry has a space. Give a vocabulary, with one token on "
            "each line, as onmt-build-vocab writes it."
        )
    if merges:
        return old.with_tokens(list(dict.fromkeys(old.tokens + new.tokens)), path)
    if isinstance(new, ImportedVocabulary) != isinstance(old, ImportedVocabulary):
        raise UserError("An imported vocabulary keeps its ids. Add to it, with --mode merge.")
    return new


def _vocabulary_axes(
    checkpoint: Checkpoint, model: Model
) -> dict[str, tuple[TextInputter, list[int]]]:
    """Maps each weight that is indexed by a vocabulary to its inputter and the indexed axes."""
    target, output = model.target, model.output_layer
    ours: dict[str, tuple[TextInputter, list[int]]] = {
        output.path_of("kernel"): (target, [0]),
        output.path_of("bias"): (target, [0]),
        "crf/transitions": (target, [0, 1]),
    }
    ours |= {x.owner.path_of("embedding"): (x, [0]) for x in model.examples.embedders}
    if checkpoint.record:
        return ours
    stored = [(x, ours[x.parts[0]]) for x in stored_tensors(model) if ours.keys() & x.parts]
    return {x.name: (owner, [-1] if x.transposed else axes) for x, (owner, axes) in stored}


def _moved(
    checkpoint: Checkpoint, model: Model, before: Mapping[str, Vocabulary]
) -> Iterator[tuple[str, np.ndarray]]:
    places, shapes = _vocabulary_axes(checkpoint, model), checkpoint.bundle.shapes
    for name, tensor in tensors_of(checkpoint):
        weight = name if name in places else name.removeprefix(OPTIMIZER_SCOPE).rpartition("/")[0]
        if name == RECORD_TENSOR and checkpoint.record:
            record = dataclasses.replace(checkpoint.record, vocabularies=fingerprints(model))
            tensor = record.as_tensor()
        elif weight in places:
            inputter, axes = places[weight]
            old, new = before[inputter.vocabulary_file_key], inputter.vocabulary
            if shapes[name] != shapes[weight]:  # Adafactor's factored slots have only one axis.
                axes = [0] if name.endswith("_rows") or (len(axes) > 1 and tensor.ndim) else []
            for axis in axes:
                if extra := tensor.shape[axis] - len(old):
                    raise UserError(
                        f"{old.path} is not the vocabulary that {checkpoint.prefix} was trained "
                        f"with: it has {len(old.tokens)} lines, not {len(old.tokens) + extra}."
                    )
                tensor = _move(tensor.swapaxes(0, axis), old, new, name).swapaxes(0, axis)
            if isinstance(old, ImportedVocabulary) and name.removesuffix(AVERAGE_SUFFIX) == weight:
                _start_like_rare_tokens(tensor, old)
        yield name, tensor


def _move(rows: np.ndarray, old: Vocabulary, new: Vocabulary, name: str) -> np.ndarray:
    places = {token: index for index, token in enumerate(old.tokens)}
    sources = np.array([*(places.get(token, -1) for token in new.tokens), old.unknown_id])[
        : len(new)
    ]
    moved: np.ndarray = rows[sources]
    moved[sources < 0] = rows.mean(0) if name.endswith(_DIVISORS) else 0
    return moved


def _start_like_rare_tokens(rows: np.ndarray, old: Vocabulary) -> None:
    """Draws the new rows from the distribution of the rarest single characters' rows.

    Zeros would be far from all else that a public model has seen: T5 would predict nothing but
    them, and a short training could not tell them apart.
    """
    characters = [index for index, token in enumerate(old.tokens) if len(token) == 1][-64:]
    like, count = rows[characters or [old.unknown_id]].astype(np.float32), len(rows) - len(old)
    mixing = np.random.default_rng(len(old)).normal(size=(count, len(like))) / len(like) ** 0.5
    rows[len(old) :] = like.mean(0) + (mixing @ (like - like.mean(0)) if rows.ndim > 1 else 0)
