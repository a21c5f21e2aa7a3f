"""Reads a YAML file into mappings that remember the line of each key."""

import os
import re
from pathlib import Path
from typing import Any

import yaml

from onmt.errors import UserError
from onmt.text.lines import read_lines


class Settings(dict[Any, Any]):
    """A mapping, with the "file:line" that each key came from, where that is known."""

    def __init__(self) -> None:
        super().__init__()
        self.origins: dict[Any, str] = {}


class _Loader(yaml.SafeLoader):
    path = ""

    def construct_settings(self, node: yaml.MappingNode) -> Settings:
        own: dict[str, yaml.Node] = {}
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and own.setdefault(key.value, key) is not key:
                raise UserError(
                    f"{self.path}:{key.start_mark.line + 1}: {key.value} is already set on line "
                    f"{own[key.value].start_mark.line + 1}. Keep one, or join the two."
                )
        settings = Settings()
        settings.update(self.construct_mapping(node, deep=True))
        for key, _ in node.value:
            settings.origins[self.construct_object(key)] = f"{self.path}:{key.start_mark.line + 1}"
        return settings

    def construct_text(self, node: yaml.ScalarNode) -> str:
        """Expands a leading `~/`, as a shell does."""
        text = self.construct_yaml_str(node)
        return os.path.expanduser(text) if text.startswith("~/") else text


_Loader.add_constructor("tag:yaml.org,2002:map", _Loader.construct_settings)
_Loader.add_constructor("tag:yaml.org,2002:str", _Loader.construct_text)
# No key takes a date, but a folder may be named like one.
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def read_yaml(path: str | Path) -> Settings:
    """Reads a YAML mapping with the safe loader. An empty file gives an empty mapping."""
    # YAML rejects even a trailing tab, which is harmless, so lines are stripped.
    lines = [line.rstrip() for line in read_lines(path)]
    try:
        loader = _Loader("\n".join(lines))
        loader.path = str(path)
        document = loader.get_single_data()
    except yaml.MarkedYAMLError as error:
        raise UserError(_describe(error, path, lines)) from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid YAML: {str(error).splitlines()[0]}.") from None
    if document is not None and not isinstance(document, Settings):
        raise UserError(
            f"{path}:1: expected lines of the form `key: value`, with a space after the colon."
        )
    return document or Settings()


def _describe(error: yaml.MarkedYAMLError, path: str | Path, lines: list[str]) -> str:
    number = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
    problem = f"{error.problem}."
    if "'\\t'" in problem:
        problem = "it has a tab. Use spaces instead."
    elif blank := next((i for i, line in enumerate(lines, 1) if "\u00a0" in line), None):
        problem += f" Line {blank} has a no-break space, which YAML does not take for a space."
    elif isinstance(error, yaml.constructor.ConstructorError) and "tag" in problem:
        tag = re.search(r"!\S+", lines[number])
        problem = f"the tag {tag.group() if tag else ''} is not allowed. Give a plain value."
    elif error.context_mark and error.context_mark.line != number:
        problem = f"{error.problem}, {error.context} from line {error.context_mark.line + 1}."
    return f"{path}:{number + 1}: cannot read `{lines[number].strip()[:80]}`: {problem}"


def to_yaml(mapping: Any) -> str:
    """Block style, with sorted keys."""
    return yaml.safe_dump(_plain(mapping), default_flow_style=False, allow_unicode=True)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value
