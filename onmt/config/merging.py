"""Merges configurations: mappings are merged recursively, and any other value is replaced."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from onmt.config.documents import Settings, read_yaml

# A choice in `params`, and the keys that hold its arguments.
_ARGUMENTS = {
    "optimizer": ["optimizer_params"],
    "decay_type": ["decay_params", "decay_rate", "decay_steps", "staircase"],
}


def merge(base: Mapping[str, Any], update: Mapping[str, Any], is_root: bool = True) -> Settings:
    """A new configuration in which `update` wins. An empty section changes nothing."""
    merged = Settings()
    for mapping in (base, update):
        for key, value in mapping.items():
            if value is None and is_root:
                continue
            if isinstance(value, Mapping):
                older = merged.get(key)
                value = merge(older if isinstance(older, Mapping) else {}, value, is_root=False)
            merged[key] = value
            merged.origins[key] = origin_of(mapping, key)
    return merged


def origin_of(mapping: Mapping[str, Any], key: str) -> str:
    """The "file:line" of a key, or "" if it did not come from a file."""
    return mapping.origins.get(key, "") if isinstance(mapping, Settings) else ""


def merge_over_defaults(defaults: Mapping[str, Any], config: Mapping[str, Any]) -> Settings:
    """Like `merge`, but changing the optimizer or the schedule drops the default's arguments."""
    defaults, chosen = merge({}, defaults), config.get("params")
    for choice, arguments in _ARGUMENTS.items():
        params = defaults.get("params", {})
        default = params.get(choice)
        if isinstance(chosen, Mapping) and chosen.get(choice, default) != default:
            for key in arguments:
                params.pop(key, None)
    if isinstance(infer := config.get("infer"), Mapping) and "n_best" in infer:
        defaults.get("params", {}).pop("num_hypotheses", None)  # It would override n_best.
    return merge(defaults, config)


def load_config(
    config_paths: str | Path | Iterable[str | Path], config: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Reads YAML configuration files and merges them, from left to right.

    Mappings are merged key by key, at every depth. Any other value, such as a list, replaces the
    earlier one. Keys and values are not checked against the schema here: `Runner` does that.

    Args:
        config_paths: One file, or several. Later files override earlier ones.
        config: A configuration that the files override. It is not modified.

    Returns:
        The merged configuration, as nested dicts.

    Raises:
        UserError: If a file cannot be read, is not a YAML mapping, or sets a key twice.
    """
    merged = merge({}, config or {})
    for path in [config_paths] if isinstance(config_paths, str | Path) else config_paths:
        merged = merge(merged, read_yaml(path))
    return merged
