"""The models of one server, and which of them serves a name or a pair of languages."""

from collections.abc import Sequence
from pathlib import Path

from google.protobuf import text_format

from onmt.errors import UserError
from onmt.inference.engine import InferenceEngine
from onmt.serving.limits import Code, Refusal
from onmt.serving.service import Service
from onmt.text.languages import closest_language
from onmt.text.lines import read_lines
from runtime.protos import ModelServerConfig


def read_model_config(path: str) -> dict[str, Path]:
    """Each model's base path by its name, from TensorFlow Serving's --model_config_file."""
    try:
        config = text_format.Parse("\n".join(read_lines(path)), ModelServerConfig())
    except text_format.ParseError as error:
        raise UserError(f"{path}:{error}") from None
    entries = config.model_config_list.config
    models = {x.name: Path(path).parent / x.base_path for x in entries if x.base_path}
    if not entries or len(models) < len(entries) or not all(map(is_model_name, models)):
        raise UserError(
            f"{path} must list models, each with a base_path and its own name, without / or :."
        )
    return models


def is_model_name(name: str) -> bool:
    return bool(name) and not set(name) & set("/:")


def languages_of(engine: InferenceEngine) -> tuple[list[str], list[str]]:
    """The codes of a model's source and target languages. None are known of some models."""
    tokenizer, defaults = engine.settings.sources[0].tokenizer, engine.settings.languages
    source, target = (
        (tokenizer.languages(side)[1] if tokenizer else []) or list(filter(None, [default]))
        for side, default in zip(("source", "target"), defaults, strict=True)
    )
    return source, target


class Models:
    """All share the limits, the token and the metrics of the first, which is the default."""

    def __init__(self, services: Sequence[Service]) -> None:
        self.services, self.first = services, services[0]
        metrics = self.first.metrics
        metrics.version.set_function(lambda: self.first.versions.current.version)
        metrics.queued.set_function(
            lambda: sum(x.versions.current.scheduler.count_waiting() for x in services)
        )

    def named(self, name: object) -> Service:
        """Another name gets the first service, whose methods then refuse it in their own words."""
        return next((x for x in self.services if x.name == name), self.first)

    def chosen(self, name: object) -> Service:
        if name is not None and self.named(name).name != name:
            raise Refusal(f"There is no model {name!r:.60}.", Code.NOT_FOUND)
        return self.named(name)

    def between(self, source: str, target: str) -> Service:
        """The first that has both languages; or else the first whose languages are unknown."""
        for may_be_unknown in (False, True):
            for service in self.services:
                sides = zip(
                    (source, target), languages_of(service.versions.current.engine), strict=True
                )
                if all(
                    closest_language(x, codes) if codes else may_be_unknown for x, codes in sides
                ):
                    return service
        raise Refusal(f"{target[:40]} is not available as a target language from {source[:40]}")
