"""Validates a merged configuration against the schema."""

import dataclasses
import difflib
import inspect
import logging
from collections.abc import Callable, Collection, Mapping
from typing import Any, get_args

from onmt.config import values
from onmt.config.merging import origin_of
from onmt.config.schema import Config
from onmt.errors import UserError

logger = logging.getLogger(__name__)

_SECTIONS: dict[str, Any] = {
    field.name: field.type
    for field in dataclasses.fields(Config)
    if dataclasses.is_dataclass(field.type)
}


def _fields(section: Any) -> dict[str, dataclasses.Field[Any]]:
    return {field.name: field for field in dataclasses.fields(section)}


def check(settings: Mapping[str, Any], data_keys: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the known keys, with their values converted. Every other key gets a warning.

    `data_keys` are the model's own keys of `data`, with their types.
    """
    checked = _check_keys(
        settings, "", {"model_dir": str, **dict.fromkeys(_SECTIONS, Mapping[str, Any])}
    )
    for name in filter(checked.__contains__, _SECTIONS):
        fields = _fields(_SECTIONS[name])
        kinds: dict[str, Any] = {key: field.type for key, field in fields.items()}
        if name == "data":
            kinds = {**data_keys, **kinds}
        checked[name] = _check_keys(settings[name], f"{name}.", kinds)
        for key, value in checked[name].items():
            if key in fields and "inert" in fields[key].metadata and value != fields[key].default:
                logger.warning(
                    "%s%s.%s %s.",
                    _where(settings[name], key),
                    name,
                    key,
                    fields[key].metadata["inert"],
                )
    return checked


def check_section(
    section: Mapping[str, Any], name: str, schema: Any, more: Mapping[str, Any]
) -> dict[str, Any]:
    """Like `check`, for one section. Its keys are the fields of `schema`, plus those in `more`."""
    kinds = {key: field.type for key, field in _fields(schema).items()}
    return _check_keys(section, f"{name}.", {**more, **kinds})


def _group(kind: Any) -> Any:
    """The dataclass that describes the keys under this one, if there is one."""
    return next(filter(dataclasses.is_dataclass, get_args(kind)), None)


def _where(settings: Mapping[str, Any], key: str) -> str:
    origin = origin_of(settings, key)
    return f"{origin}: " if origin else ""


def _check_keys(
    settings: Mapping[str, Any], prefix: str, kinds: Mapping[str, Any]
) -> dict[str, Any]:
    checked = {}
    for key, value in settings.items():
        name = f"{_where(settings, key)}{prefix}{key}"
        if key not in kinds:
            logger.warning(
                "%s is not a known key, and is ignored.%s", name, _suggestion(str(key), kinds)
            )
            continue
        group = _group(kinds[key])
        try:
            if group and isinstance(value, Mapping):
                inner = {name: field.type for name, field in _fields(group).items()}
                checked[key] = _check_keys(value, f"{prefix}{key}.", inner)
            else:
                checked[key] = values.convert(value, kinds[key])
        except ValueError:
            if value is not None:  # If a key gives null no meaning, null selects the default.
                hint = (
                    " Put it in quotes."
                    if kinds[key] is str and isinstance(value, int | float)
                    else ""
                )
                raise UserError(
                    f"{name} must be {values.describe(kinds[key])}, not {value!r:.80}.{hint}"
                ) from None
    return checked


def _suggestion(key: str, known: Collection[str]) -> str:
    homes = [name for name, section in _SECTIONS.items() if key in _fields(section)]
    if homes:
        return f" It belongs, indented, under {' or '.join(homes)}."
    if key in _fields(Config):
        return " It belongs at the top level, without indentation."
    nearest = difflib.get_close_matches(key.lower(), known, n=1)
    return f" Did you mean {nearest[0]}?" if nearest else ""


def to_config(checked: Mapping[str, Any]) -> Config:
    """The typed form of what `check` returned."""
    sections = {name: _build(kind, checked.get(name, {})) for name, kind in _SECTIONS.items()}
    return Config(checked.get("model_dir"), **sections)


def _build(kind: Any, checked: Mapping[str, Any]) -> Any:
    known = {key: _group(field.type) for key, field in _fields(kind).items() if key in checked}
    return kind(
        **{
            key: _build(group, checked[key]) if group and checked[key] is not None else checked[key]
            for key, group in known.items()
        }
    )


def required(value: Any, key: str) -> Any:
    """Returns `value`, or raises `UserError` if the configuration does not set `key`."""
    if value is None:
        raise UserError(f"{key} is not set. Add it to the configuration.")
    return value


def arguments_for(
    function: Callable[..., Any], skipped: int, given: Mapping[str, Any], key: str
) -> dict[str, Any]:
    """Validates the mapping `given` as a function's arguments, after the first `skipped`."""
    parameters = dict(list(inspect.signature(function).parameters.items())[skipped:])
    arguments = {}
    for name, value in given.items():
        if name not in parameters:
            takes = ", ".join(parameters) or "nothing"
            raise UserError(f"{key} has {name}, but {function.__name__} takes {takes}.")
        try:
            arguments[name] = values.convert(value, kind := parameters[name].annotation)
        except ValueError:
            raise UserError(
                f"{key}.{name} must be {values.describe(kind)}, not {value!r}."
            ) from None
    for name, parameter in parameters.items():
        if parameter.default is parameter.empty and name not in given:
            raise UserError(f"{function.__name__} needs {key}.{name}.")
    return arguments


def require_training_keys(config: Config, automatic: Mapping[str, Any]) -> None:
    """Reports all missing training keys in one error. `automatic` is the model's `auto_config`."""
    keys = [("params", "optimizer"), ("params", "learning_rate")]
    if config.train.batch_type != "tokens":
        keys.append(("train", "batch_size"))
    if missing := [(x, key) for x, key in keys if getattr(getattr(config, x), key) is None]:
        has_defaults = all(key in automatic.get(x, ()) for x, key in missing)
        hint = ", or pass --auto_config" if has_defaults else ""
        first, *others = map(".".join, missing)
        rest = f" (nor {' or '.join(others)})" if others else ""
        raise UserError(f"{first} is not set{rest}. Add it to the configuration{hint}.")
