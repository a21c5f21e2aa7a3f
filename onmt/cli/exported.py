"""`onmt-main infer` on an export, which needs no model built and so starts sooner."""

import dataclasses
import secrets
from argparse import Namespace
from pathlib import Path
from typing import Any

from onmt.cli.console import without_garbage_collection
from onmt.cli.decoding_flags import given_options
from onmt.cli.settings import config_of, session_config_of
from onmt.config.checking import check, to_config
from onmt.config.schema import LANGUAGE_KEYS, Infer
from onmt.config.session import advising_on_memory
from onmt.data.corpus import Column
from onmt.errors import UserError
from onmt.inference.engine import InferenceEngine
from onmt.inference.files import open_results, to_translate
from onmt.inference.loading import load_engine
from onmt.inference.preprocessing import call_options
from onmt.inference.printing import print_translations
from onmt.inference.shortlists import lexicon_path
from runtime.saved_model import FILE_NAME


@advising_on_memory("infer.batch_size or params.beam_width")
def infer(args: Namespace, export: Path) -> None:
    paths, session_config = list(map(Path, args.checkpoint_path)), session_config_of(args)
    if args.model or args.model_type:
        raise UserError(f"The export {export} holds its model. Leave --model and --model_type out.")
    with without_garbage_collection():
        engine = load_engine(paths, session_config, args.compute_type, args.device, args.shortlist)
    section = _configure(engine, config_of(args), given_options(args))
    engine.check(engine.settings.options, bool(args.prefix_file))
    sources = [Column(x.tokenizer, [], follows=x.follows) for x in engine.sources.fields]
    if not all(x.tokenizer for x in sources):
        raise UserError("An export cannot infer on records. Give the model's checkpoint.")
    columns = [*sources, Column(engine.sources.target_tokenizer, [])]
    corpora = to_translate(
        engine.settings.task, columns, len(sources), args.features_file, args.prefix_file
    )
    seed = secrets.randbits(32) if args.seed is None else args.seed
    if args.log_prediction_time:
        engine.warm_up(engine.settings.options, bool(section.with_alignments))
    lexicon = args.shortlist and lexicon_path(args.shortlist)
    read = filter(None, [*args.config, args.session_config, args.prefix_file, lexicon])
    protected = [*read, export / FILE_NAME, *export.glob("variables/*"), *export.glob("assets*/*")]
    with open_results(args.predictions_file, args.features_file, protected) as output:
        print_translations(engine, corpora, section, seed, output, args.log_prediction_time)


def _configure(engine: InferenceEngine, config: dict[str, Any], flags: dict[str, Any]) -> Infer:
    """Sets the engine's languages and decoding options, and returns the section `infer`."""
    data = config.get("data")
    languages = (data.get(key) if isinstance(data, dict) else None for key in LANGUAGE_KEYS)
    engine.sources = engine.sources.for_languages(*languages)
    checked = check({key: config[key] for key in ("params", "infer") if key in config}, {})
    section, known = to_config(checked).infer, vars(engine.settings.options)
    if section.with_alignments and not engine.reports_attention:
        raise UserError("infer.with_alignments needs attention, which this model lacks.")
    changes = {"n_best": checked.get("infer", {}).get("n_best")}
    changes |= {key: value for key, value in checked.get("params", {}).items() if key in known}
    if "n_best" in flags:
        changes.pop("num_hypotheses", None)
    changes = {key: value for key, value in (changes | flags).items() if value is not None}
    options = call_options(engine, changes, bool(section.with_alignments))
    engine.settings = dataclasses.replace(engine.settings, options=options)
    return section
